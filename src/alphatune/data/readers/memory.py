"""Reading frames and arrays as tables."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.schema import fold
from alphatune.wording import gist, listed, quoted


def read_object(origin: str, source: Any, reading: Reading) -> Table:
    if _is_frame(source):
        return from_frame(origin, source, reading)
    if _is_pair(source):
        return from_arrays(origin, source[0], source[1], reading)
    if reading.weight and isinstance(source, tuple) and len(source) == 3:
        return _with_weights(from_arrays(origin, source[0], source[1], reading), source[2], reading.weight)
    if isinstance(source, np.ndarray) or is_tensor(source) or hasattr(source, "toarray"):
        return from_arrays(origin, source, None, reading)
    if hasattr(source, "__getitem__") and hasattr(source, "__len__") and not isinstance(source, dict):
        from alphatune.data.readers.tensors import read_items

        frame, labels, inputs = read_items(origin, source, reading)
        return _with_labels(origin, frame, labels, reading, inputs)
    if hasattr(source, "dataset") and hasattr(source, "batch_sampler"):
        raise InputError(f"{origin}: a DataLoader cannot be split or replayed. Give its `.dataset`.")
    raise InputError(
        f"{origin}: a {type(source).__name__} cannot be read. Give a path, a pandas or Polars frame, "
        "a tuple (inputs, labels), or a torch data set that has a length."
    )


def from_frame(origin: str, source: Any, reading: Reading) -> Table:
    frame = _named(_as_pandas(source), reading)
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    # Predictions must line up with the caller's rows, the empty ones included.
    return Table.of(origin, frame.dropna(how="all") if reading.labelled else frame)


def from_arrays(origin: str, inputs: Any, labels: Any, reading: Reading) -> Table:
    """A NumPy matrix is a table and a stack of bytes is images. Anything else is ready for the model."""
    if _is_frame(inputs):
        return _with_labels(origin, _named(_as_pandas(inputs), reading), labels, reading)
    array: Any = inputs if is_tensor(inputs) else _as_array(origin, inputs)
    if array.ndim == 0:
        raise InputError(f"{origin}: the inputs are one value. Give an array with a row for each example.")
    if isinstance(array, np.ndarray) and array.ndim <= 2:
        return _with_labels(origin, _named(pd.DataFrame(array), reading), labels, reading)
    if isinstance(array, np.ndarray) and (images := _as_images(array)) is not None:
        return _with_labels(origin, pd.DataFrame({"image array": pd.Series(list(images))}), labels, reading)
    from alphatune.data.readers.tensors import Stacked

    frame = pd.DataFrame(index=range(len(array)))
    return _with_labels(origin, frame, labels, reading, Stacked.of(origin, array))


def inputs_of(source: Any) -> Any:
    """The inputs of a pair of inputs and labels, or else the source itself."""
    return source[0] if _is_pair(source) else source


def as_one_column(source: Any, name: str) -> Any:
    """A series, or a list that is not of records, as a frame's one column. Other sources are left alone."""
    is_column = isinstance(source, list | pd.Series) and not any(isinstance(cell, Mapping) for cell in source)
    return pd.DataFrame({name: list(source)}) if is_column else source


def without_torch(source: Any) -> Any:
    """The source, with a torch tensor as a NumPy array, so that it is not taken as ready for the model."""
    array = inputs_of(source)
    if not is_tensor(array):
        return source
    return (array.float() if str(array.dtype) == "torch.bfloat16" else array).numpy(force=True)


def is_tensor(value: object) -> bool:
    """Whether it is a torch tensor. Files are read without torch, which takes seconds to import."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_pair(source: Any) -> bool:
    return isinstance(source, tuple) and len(source) == 2


def _is_frame(source: Any) -> bool:
    return isinstance(source, pd.DataFrame) or (hasattr(source, "to_pandas") and hasattr(source, "columns"))


def _as_pandas(source: Any) -> pd.DataFrame:
    frame: pd.DataFrame = source if isinstance(source, pd.DataFrame) else source.to_pandas()
    arrow = source.to_arrow() if hasattr(type(source), "to_arrow") else source
    if isinstance(arrow, pa.Table):
        # Pandas makes floats of integers with a gap, and long ones would lose their last digits.
        for name, column in zip(arrow.column_names, arrow.columns, strict=True):
            if pa.types.is_integer(column.type) and column.null_count and list(frame).count(name) == 1:
                frame[name] = pd.array(column, pd.ArrowDtype(column.type))
    return frame.reset_index() if any(name and name not in frame for name in frame.index.names) else frame


def _named(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Columns that have only positions take their names from `task.columns`, with or without the label."""
    if reading.columns and frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        features = [name for name in reading.columns if fold(name) not in map(fold, reading.labels)]
        for names in (list(reading.columns), features):
            if len(names) == frame.shape[1]:
                return frame.set_axis(names, axis=1)
    return frame


def _as_array(origin: str, values: Any) -> NDArray[Any]:
    if hasattr(values, "toarray"):  # A sparse matrix of SciPy's, as scikit-learn's encoders give.
        values = values.toarray()
    try:
        array = values.numpy(force=True) if is_tensor(values) else np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{origin}: the values do not form an array ({gist(error)}).") from None
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _as_images(array: NDArray[Any]) -> NDArray[Any] | None:
    if array.dtype != np.uint8:
        return None
    if array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3, 4)):
        return array
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 and array.shape[1] in (1, 3) else None


def _with_labels(
    origin: str, frame: pd.DataFrame, labels: Any, reading: Reading, tensors: Any = None
) -> Table:
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    if labels is not None:
        columns = _label_columns(origin, labels, len(frame), reading)
        frame = pd.concat([frame, columns.set_axis(frame.index)], axis=1)
    return Table.of(origin, frame, tensors=tensors)


def _label_columns(origin: str, labels: Any, rows: int, reading: Reading) -> pd.DataFrame:
    """One column for each label that the task names, or else one column whose cells are arrays."""
    if reading.other_labels and _is_frame(labels) and len(labels) == rows:
        named = _as_pandas(labels)
        if {fold(str(name)) for name in named} == set(map(fold, reading.labels)):
            return named
    values = _as_array(origin, labels)
    if values.shape[:1] != (rows,):
        raise InputError(
            f"{origin}: {rows} inputs have labels of shape {values.shape}. Give one target for each input."
        )
    if values.shape[1:] in ((), (1,)):
        return pd.DataFrame({reading.label: values.ravel()})
    if not reading.labelled:
        return pd.DataFrame(index=range(rows))
    if not reading.other_labels:
        return pd.DataFrame({reading.label: pd.Series(list(values), dtype=object)})
    if values.shape[1:] != (len(reading.labels),):
        raise InputError(
            f"{origin}: the labels have the shape {values.shape}, and the task names {len(reading.labels)} "
            f"for each row: {listed(map(quoted, reading.labels))}. Give them in that order."
        )
    return pd.DataFrame(values, columns=list(reading.labels))


def _with_weights(table: Table, weights: Any, name: str) -> Table:
    values = _as_array(table.origin, weights)
    if values.shape not in ((len(table),), (len(table), 1)):
        raise InputError(
            f"{table.origin}: {len(table)} inputs have weights of shape {values.shape}. Give one for each."
        )
    frame = table.frame.rename(columns=table.titles).assign(**{name: values.ravel()})
    return Table.of(table.origin, frame, tensors=table.tensors)
