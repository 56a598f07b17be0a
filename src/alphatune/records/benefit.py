"""The benefit that a ledger records, and the one matrix of it that money is settled on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from alphatune.mechanism.money import as_whole_numbers
from alphatune.mechanism.simplex import Vector

Matrix = list[list[float]]


@dataclass(frozen=True)
class Appraisal:
    """Benefit and its standard error at each round that measured them, in name order."""

    benefit_by_round: Mapping[int, Matrix]
    error_by_round: Mapping[int, Matrix]
    settled_rounds: range
    pilots: Vector = field(default_factory=lambda: np.zeros(0), compare=False)
    """Each pilot's own benefit matrix, under in-run appraisal."""

    @staticmethod
    def of_pilots(matrices: ArrayLike, t: int) -> "Appraisal":
        """Benefit is the pilots' mean, and its error their standard error, which is 0 for a lone pilot."""
        pilots = np.asarray(matrices, float)
        count = len(pilots)
        benefit = _sum_rounded_once(pilots) / count
        error = np.sqrt(_sum_rounded_once(np.square(pilots - benefit)) / (count * max(count - 1, 1)))
        return Appraisal({t: benefit.tolist()}, {t: error.tolist()}, range(t, t + 1), pilots)

    @cached_property
    def benefit(self) -> Matrix:
        return exact_mean([self.benefit_by_round[t] for t in self.settled_rounds])

    @cached_property
    def error(self) -> Matrix:
        return exact_mean([self.error_by_round[t] for t in self.settled_rounds])

    @cached_property
    def by_member_helped(self) -> tuple[Vector, Vector]:
        """Benefit and its error as arrays, in which row k is the help that member k gets."""
        return np.array(self.benefit, float).T.copy(), np.array(self.error, float).T.copy()


def exact_mean(matrices: Sequence[Matrix]) -> Matrix:
    """The mean of the numbers as the ledger writes them, taken exactly and rounded to the nearest float."""
    if len(matrices) == 1:
        # Adding zero turns −0.0 into 0.0. A row without a zero is shared, since a market may have a million.
        return [[cell + 0.0 for cell in row] if 0 in row else row for row in matrices[0]]

    def mean(rows: Sequence[Sequence[float]]) -> list[float]:
        n, (cells, unit) = len(rows[0]), as_whole_numbers([cell for row in rows for cell in row])
        return [sum(cells[k::n]) / (unit * len(rows)) for k in range(n)]

    return [*map(mean, zip(*matrices, strict=True))]


def _sum_rounded_once(matrices: Vector) -> Vector:
    rows = (zip(*row.tolist(), strict=True) for row in matrices.swapaxes(0, 1))
    return np.array([np.fromiter(map(math.fsum, cells), float) for cells in rows])
