"""Row weights, which `task.weight` names.

A row's weight rides as the last column of its target, so whatever picks, stacks or batches rows keeps it.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.errors import InputError
from alphatune.member.data.columns import Column
from alphatune.member.data.kinds.base import Labels
from alphatune.member.data.table import cell_at
from alphatune.problems import Problems
from alphatune.schema import Schema

_FEWEST_EFFECTIVE = 0.1


def attach(targets: Tensor, weights: Tensor) -> Tensor:
    """Single precision holds every class and token exactly, up to 2²⁴."""
    return torch.cat([targets.reshape(len(targets), -1).float(), weights.float()[:, None]], dim=1)


def detach(weighted: Tensor, schema: Schema) -> tuple[Tensor, Tensor]:
    """The targets and the weights that `attach` joined."""
    targets = weighted[:, :-1].reshape(-1, *schema.target_shape)
    return targets.long() if schema.has_whole_targets else targets, weighted[:, -1]


def read_weights(column: Column) -> NDArray[Any]:
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(~(column.cells.numbers >= 0)),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, which is not a weight. "
            "Give every row a number that is not negative."
        ),
    )
    problems.refuse()
    return column.cells.numbers


@dataclass(frozen=True, eq=False)
class WeightedLabels:
    """Only the ratios of a member's weights count, so large ones raise neither its updates nor its pay."""

    labels: Labels
    weights: NDArray[Any]
    about: str

    @staticmethod
    def read(labels: Labels, column: Column) -> "WeightedLabels":
        return WeightedLabels(labels, read_weights(column), column.about)

    @property
    def strata(self) -> NDArray[Any]:
        return self.labels.strata

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.labels.digest + self.weights.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        return self.labels.disclose(train)

    def warnings(self) -> list[str]:
        """The effective number of rows is Kish's, (Σw)² / Σw²."""
        effective = self.weights.sum() ** 2 / (np.square(self.weights).sum() or 1)
        uneven = (
            f"{self.about} is so uneven that its {len(self.weights):,} rows count as about {effective:,.0f}, "
            "which makes training and benefit noisy. Consider capping the largest weights."
        )
        return self.labels.warnings() + [uneven] * bool(effective < _FEWEST_EFFECTIVE * len(self.weights))

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> Tensor:
        weights = self.weights[rows]
        if not weights.any():
            raise InputError(
                f"{self.about} is 0 in every row of one split. Remove the rows that weigh nothing."
            )
        return attach(self.labels.targets(schema, rows, tested), torch.from_numpy(weights / weights.mean()))
