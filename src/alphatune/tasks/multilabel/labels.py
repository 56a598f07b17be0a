"""Several labels, each of which is a yes or a no."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import statistics
from alphatune.data.columns import Column
from alphatune.data.table import cell_at
from alphatune.problems import Problems, each
from alphatune.schema import NO, YES, Schema, fold
from alphatune.tasks.labels import LabelKind, Labels, no_label_message, without_labels
from alphatune.terms import TaskTerms

_REMEDY = 'neither a yes nor a no. Write 1 or 0, or set `task.kind = "regression"` for quantities.'


class MultiLabelLabels:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        return without_labels(columns, task)

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        gaps = task.missing_labels == "skip"
        values = each(lambda column: read_flags(column, YES, NO, _REMEDY, gaps), columns)
        return Flags(task.label_columns, np.stack(values, axis=1))


def read_flags(
    column: Column, yes: Collection[str], no: Collection[str], remedy: str, gaps: bool = False
) -> NDArray[Any]:
    """Each cell as 1 or 0. With `gaps`, a missing cell is NaN and not an error."""
    codes, texts = column.cells.categories()
    values = np.array([1.0 if text in yes else 0.0 if text in no else np.nan for text in texts])[codes]
    problems = Problems()
    if not gaps:
        problems.add_rows(np.flatnonzero(column.cells.missing), lambda row: no_label_message(column, row))
    problems.add_rows(
        np.flatnonzero(np.isnan(values) & ~column.cells.missing),
        lambda row: f"{cell_at(column.tables, row, column.name)}, which is {remedy}",
    )
    problems.refuse()
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class Flags:
    names: tuple[str, ...]
    values: NDArray[Any]
    """A column for each name, with NaN where a row lacks that label."""

    @property
    def strata(self) -> NDArray[Any]:
        """Each row's rarest label, so that every split gets its share of the rare ones."""
        held = self.values == 1
        rarest = np.where(held, held.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(held.any(axis=1), rarest + 1, 0)

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return list(np.nan_to_num(self.values.T, nan=2).astype(np.uint64, order="C"))

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.values.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        return {"targets": dict(zip(self.names, map(statistics.moments, self.values[train].T), strict=True))}

    def warnings(self) -> list[str]:
        return []

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        place = {fold(name): position for position, name in enumerate(self.names)}
        order = [place[fold(label.name)] for label in schema.labels]
        return np.asarray(self.values[rows][:, order], np.float32, order="C")


LABELS: LabelKind = MultiLabelLabels()
