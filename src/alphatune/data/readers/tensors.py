"""Inputs that their owner has prepared already: one tensor, or the items of a map-style data set."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from alphatune.data.table import Reading
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import TensorProfile, fold
from alphatune.torch_runtime import seeded
from alphatune.wording import gist, listed, quoted

_ARRAYS = (torch.Tensor, np.ndarray, list, tuple)


@dataclass(frozen=True, eq=False)
class Stacked:
    """One tensor with a row for each example."""

    values: torch.Tensor
    profile: TensorProfile
    digest: bytes
    is_lazy = False

    @staticmethod
    def of(origin: str, array: Any) -> "Stacked":
        try:
            values = as_input(array)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{origin}: the inputs are not numbers ({gist(error)}).") from None
        values = values[:, None] if values.ndim == 1 else values
        problems = Problems()
        problems.add_rows(
            np.flatnonzero(~values.isfinite().flatten(1).all(dim=1).numpy()),
            lambda row: f"{origin}, row {row + 1}: the input holds NaN or infinity. Replace it.",
        )
        problems.refuse()
        digest = hashlib.sha256(values.numpy().tobytes()).digest()
        return Stacked(values, tensor_profile(values.shape[1:], values.dtype), digest)

    def fetch(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self.values.numpy().take(rows, axis=0)


def as_input(value: Any) -> torch.Tensor:
    tensor = value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))
    return tensor.float() if tensor.is_floating_point() or tensor.dtype == torch.bool else tensor


def tensor_profile(shape: Sequence[int], dtype: torch.dtype) -> TensorProfile:
    return TensorProfile(shape=tuple(shape), dtype=str(dtype).removeprefix("torch."))


@dataclass(frozen=True)
class _Item:
    input: torch.Tensor | None
    """It is None for an item of plain values or with an image, which are then among the cells."""
    label: Any = None
    cells: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Lazy:
    """A data set of tensors. No input is kept: each is fetched when a batch needs it."""

    dataset: Any
    reading: Reading
    profile: TensorProfile
    digest: bytes
    is_lazy = True

    def fetch(self, rows: NDArray[Any]) -> NDArray[Any]:
        inputs: list[Any] = [_understand(self.dataset[int(row)], self.reading).input for row in rows]
        return torch.stack(inputs).numpy()


def read_items(
    origin: str, dataset: Any, reading: Reading
) -> tuple[pd.DataFrame, list[Any] | None, Lazy | None]:
    """The items' plain values, labels and tensors, in one pass that finds a bad item before training does."""
    if not len(dataset):
        raise InputError(f"{origin}: there are no rows of data.")
    digest, labels, cells = hashlib.sha256(), [], []
    with seeded(0):  # Random transforms would otherwise change the fingerprint each time.
        for index in range(len(dataset)):
            try:
                with seeded(index) if reading.rows_apart else nullcontext():
                    item = _understand(dataset[index], reading)
                if index == 0:
                    first = item.input
                _check_input(item.input, first)
            except InputError as error:
                raise InputError(f"{origin}, item {index}: {error}") from None
            except Exception as error:  # The data set is the user's code, and may raise anything.
                cause = f"{type(error).__name__}: {gist(error)}"
                raise InputError(f"{origin}, item {index}: the data set raised {cause}.") from error
            digest.update(b"" if item.input is None else item.input.numpy().tobytes())
            labels.append(item.label)
            cells.append(item.cells)
    inputs = (
        None
        if first is None
        else Lazy(dataset, reading, tensor_profile(first.shape, first.dtype), digest.digest())
    )
    if len(shapes := {np.shape(label) for label in labels}) > 1:
        raise InputError(
            f"{origin}: its labels have the shapes {listed(map(str, sorted(shapes)))}. Pad them to one."
        )
    frame = pd.DataFrame(cells, index=range(len(cells)), dtype=object)
    return frame, None if all(label is None for label in labels) else labels, inputs


def _check_input(value: torch.Tensor | None, first: torch.Tensor | None) -> None:
    if value is None and first is None:
        return
    if value is None or first is None or value.dtype != first.dtype:
        raise InputError("its input is not of the same type as item 0's. Convert every input to one type.")
    if value.shape != first.shape:
        raise InputError(
            f"its input has the shape {tuple(value.shape)}, and item 0's has {tuple(first.shape)}. "
            "Pad sequences to one length, or resize images to one size."
        )
    if not value.isfinite().all():
        raise InputError("its input holds NaN or infinity. Replace those values.")


def _understand(item: Any, reading: Reading) -> _Item:
    if isinstance(item, Mapping):
        return _from_mapping(item, reading)
    if reading.weight and isinstance(item, tuple | list) and len(item) == 3:
        pair = _from_pair(item[0], item[1], reading)
        return _Item(pair.input, pair.label, pair.cells | {reading.weight: _plain(item[2])})
    if not isinstance(item, tuple | list) or (len(item) > 2 and _are_alike(item)):
        return _from_pair(item, None, reading)
    if len(item) > 2:
        raise InputError(
            f"it has {len(item)} parts, and an item is an input and a label. "
            "Set `task.weight` if the third is a weight, leave out any length or index, and join several "
            "inputs into one tensor."
        )
    return _from_pair(item[0], item[1] if item[1:] else None, reading)


def _from_mapping(item: Mapping[Any, Any], reading: Reading) -> _Item:
    """The one array is the input. Plain values are columns, such as the label or the group."""
    names = {fold(str(key)) for key in item}
    # Hugging Face's models take `labels`, where its data sets and this package say `label`.
    label = "labels" if fold(reading.label) == "label" and "label" not in names else fold(reading.label)
    cells, arrays, found = {}, {}, None
    for key, value in item.items():
        if fold(str(key)) == label:
            found = _label(value)
        elif fold(str(key)) in reading.ignored:
            cells[key] = None if _is_array(value) else _plain(value)
        elif _is_array(value):
            arrays[key] = value
        else:
            cells[key] = _plain(value)
    if len(arrays) > 1:
        raise InputError(
            f"{listed(map(quoted, arrays))} all hold arrays, and a model is given one. Check `task.label`, "
            "list all but one in `task.ignore`, or join them into one tensor."
        )
    return _Item(_tensor(*arrays.values()) if arrays else None, found, cells)


def _from_pair(value: Any, label: Any, reading: Reading) -> _Item:
    if isinstance(value, Mapping):
        named = _from_mapping(value, reading)
        return _Item(named.input, _label(label), named.cells)
    if isinstance(value, Image.Image):
        return _Item(None, _label(label), {"image": value})
    return _Item(_tensor(value), _label(label))


def _tensor(value: Any) -> torch.Tensor:
    if isinstance(value, tuple | list) and value and _is_array(value[0]) and not _are_alike(value):
        raise InputError(
            f"its input has {len(value)} parts of different shapes, and a model is given one tensor. "
            "Join them into one, and let the model take them apart."
        )
    try:
        tensor = as_input(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"its input, a {type(value).__name__}, is not numbers. Make it a tensor.") from None
    return tensor.reshape(tensor.shape or (1,))


def _label(value: Any) -> Any:
    if _is_array(value) and np.prod(np.shape(value)) != 1:
        return value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)
    return _plain(value)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


def _is_array(value: Any) -> bool:
    return isinstance(value, _ARRAYS) and getattr(value, "ndim", 1) > 0


def _are_alike(parts: Any) -> bool:
    """Whether the parts could be the rows of one array."""
    return len({len(part) if _is_array(part) else None for part in parts}) == 1
