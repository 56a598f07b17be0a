"""A label that is a number."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.member.data import disclosure
from alphatune.member.data.columns import CLIP, Column
from alphatune.member.data.kinds.base import Labels, no_label_message
from alphatune.member.data.outliers import tamed
from alphatune.member.data.table import cell_at
from alphatune.problems import Problems
from alphatune.schema import COMMON, Schema
from alphatune.terms import TaskTerms


class Regression:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        return columns[0].cells.missing

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        return Numbers.read(columns[0], task.tames_outliers)


@dataclass(frozen=True, eq=False)
class Numbers:
    values: NDArray[Any]
    learnt: NDArray[Any]
    """The labels that training and validation use. Under robust scaling, none of them is wild."""
    limit: float
    """The largest standardised label that training and validation use."""
    wild: list[str]
    """The warnings about wild labels."""

    @staticmethod
    def read(column: Column, robust: bool) -> "Numbers":
        problems = Problems()
        problems.add_rows(np.flatnonzero(column.cells.missing), lambda row: no_label_message(column, row))
        problems.add_rows(
            np.flatnonzero(column.cells.worded),
            lambda row: (
                f"{cell_at(column.tables, row, column.name)}, which is not a usable number. "
                'Correct it, or set `task.kind = "classification"`.'
            ),
        )
        problems.refuse()
        values = column.values("number")
        warnings = column.wild_cell_warnings("number", robust)
        if not robust:
            return Numbers(values, values, np.inf, warnings)
        # A few exceptions to a constant are not disclosed, so the agreed scale makes no room for them.
        has_few_exceptions = np.count_nonzero(values != np.median(values)) < COMMON
        return Numbers(values, tamed(values), CLIP if has_few_exceptions else np.inf, warnings)

    @property
    def strata(self) -> NDArray[Any]:
        """Bands of the label, at most ten, so that each split sees its whole range."""
        bands = min(10, 1 + len(self.values) // 20)
        return np.searchsorted(np.quantile(self.values, np.arange(1, bands) / bands), self.values)

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.values.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        return {"target": disclosure.moments(self.learnt[train])}

    def warnings(self) -> list[str]:
        return self.wild

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> torch.Tensor:
        """A test row keeps its label as written, so that no reported score is flattered."""
        written, learnt = (
            (values[rows] - schema.target_mean) / schema.target_scale for values in (self.values, self.learnt)
        )
        return torch.from_numpy(np.where(tested, written, learnt.clip(-self.limit, self.limit))).float()
