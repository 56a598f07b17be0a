"""A label whose cells are arrays: several labels side by side, or targets for the user's own loss."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.readers.memory import is_tensor
from alphatune.data.splits import Split
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import fold
from alphatune.tasks import KINDS
from alphatune.terms import TaskTerms

_ARRAYS = (np.ndarray, list, tuple)


def unpack_array_labels(
    given: Mapping[Split, Table], task: TaskTerms
) -> tuple[dict[Split, Table], TaskTerms]:
    """The tables with plain cells in place of arrays of labels, and the task that reads those cells."""
    title = task.label_columns[0]
    name = fold(title)
    if not all(_holds_arrays(table, name) for table in given.values()):
        return dict(given), task
    first = given["train"]
    shape = _as_array(first.frame[name].dropna().iloc[0]).shape
    stacks = {split: _stacked(table, name, shape) for split, table in given.items()}
    if KINDS[task.kind].several_labels and len(shape) == 1:
        titles = tuple(f"{title}_{number}" for number in range(shape[0]))
        tables = {split: _spread(given[split], name, titles, stack) for split, stack in stacks.items()}
        return tables, task.model_copy(update={"label": titles})
    if not task.loss:
        raise InputError(
            f"{first.origin}: each row's label has the shape {shape}. Give one class or number for each "
            'row, set `task.kind` to "multilabel" or "regression" for a list of labels, or name your own '
            "`task.loss` for targets of any shape."
        )
    tables = {split: _set_aside(given[split], name, stack) for split, stack in stacks.items()}
    return tables, task.model_copy(update={"kind": task.kind_for(has_arrays=True)})


def _holds_arrays(table: Table, name: str) -> bool:
    if name not in table.titles or table.frame[name].dtype.kind != "O":
        return False
    return any(isinstance(cell, _ARRAYS) or is_tensor(cell) for cell in table.frame[name].dropna().iloc[:1])


def _as_array(cell: Any) -> NDArray[Any]:
    """Parquet gives a nested list as an array of arrays. What is ragged gets the shape of one object."""
    if is_tensor(cell):
        return np.asarray(cell.numpy(force=True))
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return cell
    if not isinstance(cell, _ARRAYS):
        return np.asarray(cell)
    parts = [_as_array(part) for part in cell]
    return np.array(parts) if len({part.shape for part in parts}) == 1 else np.array(None)


def _stacked(table: Table, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    arrays, problems = [_as_array(cell) for cell in table.frame[name]], Problems()
    problems.add_rows(
        np.flatnonzero([array.shape != shape or not shape for array in arrays]),
        lambda row: (
            f"{table.place(row)}: the label is not an array of the first one's shape, {shape}. "
            "Pad or resize the targets to one shape."
        ),
    )
    problems.refuse()
    return np.stack(arrays)


def _spread(table: Table, name: str, titles: tuple[str, ...], stack: NDArray[Any]) -> Table:
    labels = pd.DataFrame(stack, table.frame.index, list(titles))
    frame = pd.concat([table.frame.drop(columns=name).rename(columns=table.titles), labels], axis=1)
    named = Table.of(table.origin, frame)
    return replace(table, frame=named.frame, titles=named.titles)


def _set_aside(table: Table, name: str, stack: NDArray[Any]) -> Table:
    if stack.dtype.kind not in "biuf":
        raise InputError(f"{table.origin}: the targets are not all numbers. Give arrays of numbers.")
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(~np.isfinite(stack).reshape(len(stack), -1).all(axis=1)),
        lambda row: (
            f"{table.place(row)}: the target holds NaN or infinity. Replace it with a value that your loss "
            "leaves out, as -100 is for cross-entropy."
        ),
    )
    problems.refuse()
    return replace(table, frame=table.frame.assign(**{name: np.arange(len(table))}), target_arrays=stack)
