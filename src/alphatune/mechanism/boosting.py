"""The arithmetic of boosted trees, which shared trees and a member's own have in common.

With G and H for the sums of the rows' gradients and Hessians, a leaf adds −RATE · G / (H + λ) to an output,
and a split is worth the rise in Σ G² / (H + λ) (Chen and Guestrin 2016, Eq. 5 and 7). Here λ and the least H
of a leaf are multiples of an average row's Hessian, so that they suit any loss.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.vectors import Vector

RATE = 0.2
LEAF_ROWS = 5
"""A leaf weighs at least as much as so many average rows."""
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
"""The shares of a model's outputs that may come from its trees."""
EVEN = 0.5
"""The share for which trees are grown beside a network, so that they make up for its errors."""

_COLUMN_SHARE = 0.6
"""The share of the inputs among which a split is chosen."""
_PENALTY_ROWS = 5
_LEAST_HESSIAN = 0.05
"""An average row counts as having this Hessian even once nearly all rows are fitted."""
_LONGEST_STEP = 3.0

_GRADIENT_LEVELS, _HESSIAN_LEVELS, _LARGEST = 16, 32, 128.0
HEAVIEST = 2.0
"""The most that one row may weigh in a sum."""
_ROWS_IN_A_SUM = 2**18
"""So many rows of the greatest weight, gradient and Hessian still add up to less than 2³¹."""


class Layout:
    """The layout of a histogram, which has a bin for each cut and a last one for all the rows."""

    def __init__(self, inputs: NDArray[Any]) -> None:
        """`inputs` holds the input of each cut, in rising order."""
        _, self._of_cut, counts = np.unique(inputs, return_inverse=True, return_counts=True)
        self._last = (counts.cumsum() - 1)[self._of_cut]
        self._is_drawn = np.arange(len(counts)) < _COLUMN_SHARE * len(counts)

    def above(self, bins: NDArray[Any]) -> NDArray[Any]:
        """From the sums in each bin, on the last axis, to those over all the rows above each cut."""
        totals = bins[..., :-1].cumsum(axis=-1, dtype=np.result_type(bins, np.int64))
        return np.asarray(totals.take(self._last, axis=-1) - totals + bins[..., :-1])

    def drawn(self, times: int, rng: np.random.Generator) -> NDArray[Any]:
        """One row for each of `times` random draws of 60% of the inputs, which marks those inputs' cuts."""
        return rng.permuted(np.tile(self._is_drawn, (times, 1)), axis=1).take(self._of_cut, axis=1)


def depth_for(rows: int) -> int:
    return 3 + sum(rows >= least for least in (400, 2_000, 15_000))


def average_hessian(total: Vector, rows: float) -> float:
    """`total` has the sum over all rows for each output."""
    return max(float(total.mean()) / rows, _LEAST_HESSIAN)


def newton_step(gradients: Vector, hessians: Vector, average: float) -> Vector:
    return np.clip(-gradients / (hessians + _PENALTY_ROWS * average), -_LONGEST_STEP, _LONGEST_STEP)


def worth(gradients: Vector, hessians: Vector, average: float) -> Vector:
    """Twice the fall in loss that a leaf's step would bring, over the outputs on the first axis."""
    return np.asarray((gradients**2 / (hessians + _PENALTY_ROWS * average)).sum(axis=0))


def coarseness_for(rows: int) -> int:
    """By how much the units must grow so that no sum over these rows overflows."""
    return 1 + rows // _ROWS_IN_A_SUM


def units(coarseness: int) -> Vector:
    """What a whole number stands for in a gradient and in a Hessian, as a column."""
    return np.array([[coarseness / _GRADIENT_LEVELS], [coarseness / _HESSIAN_LEVELS]])


def in_whole_units(derivatives: Vector, weight: float, coarseness: int, rng: np.random.Generator) -> Vector:
    """Each row's gradients and Hessians, rounded at random so that they are right on average.

    The shape is (rows, 2, outputs). Coarse units also keep a gradient from serving as its row's name.
    """
    exact = derivatives.clip(-_LARGEST, _LARGEST) * (weight / units(coarseness))
    return np.asarray(np.floor(exact + rng.random(exact.shape)).astype(np.int32))
