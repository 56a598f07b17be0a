"""Targets of any shape, such as masks or tokens, which reach the user's own loss as they are."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.identity import digests_of
from alphatune.schema import Schema, TensorProfile
from alphatune.tasks.labels import LabelKind, Labels
from alphatune.tasks.regression.labels import Numbers
from alphatune.terms import TaskTerms


class CustomLabels:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        return columns[0].cells.missing

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        (column,) = columns
        numbers = Numbers.read(column, robust=False).values
        if column.tables[0].target_arrays is None:
            return Arrays(numbers if (numbers % 1).any() else numbers.astype(np.int64))
        places = np.split(numbers.astype(int), np.cumsum([len(table) for table in column.tables])[:-1])
        parts = [table.target_arrays[rows] for table, rows in zip(column.tables, places, strict=True)]
        return Arrays(np.concatenate(parts))


@dataclass(frozen=True, eq=False)
class Arrays:
    values: NDArray[Any]
    """The rows' targets, stacked. The loss gets integers as int64, and all else as float32."""

    @property
    def strata(self) -> NDArray[Any]:
        return np.zeros(len(self.values), int)

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return [digests_of(row.tobytes() for row in self.values)]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(str(self.values.shape).encode() + self.values.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        dtype = "int64" if np.issubdtype(self.values.dtype, np.integer) else "float32"
        return {"target_array": TensorProfile(shape=self.values.shape[1:], dtype=dtype)}

    def warnings(self) -> list[str]:
        return []

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.values[rows].astype(np.int64 if schema.has_whole_targets else np.float32))


LABELS: LabelKind = CustomLabels()
