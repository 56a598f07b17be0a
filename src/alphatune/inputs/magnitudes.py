"""How large a member's inputs usually are, in terms too coarse to give a row away."""

import math
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from alphatune.schema import COMMON

_EXTREME, _MOST_LEFT_OUT = 0.01, 0.03
_STEPS_PER_DECADE = 10
_SMALLEST = 1e-60
_ROWS_SAMPLED = 256
_FEWEST_ROUNDED, _FEWEST_STEPS = 20, 4


def usual_magnitudes(values: NDArray[Any], groups: NDArray[Any] | None = None) -> tuple[float, float] | None:
    """Bounds that are rounded outwards, from values that several rows and several groups reach."""
    counts = np.isfinite(values) & (np.abs(values) > _SMALLEST)
    sizes = np.abs(values[counts])
    extreme = max(COMMON, int(_EXTREME * len(sizes)))
    if len(sizes) < 2 * extreme:
        return None
    if groups is None:
        low, high = np.sort(sizes)[[extreme - 1, -extreme]]
    else:
        order = np.argsort(sizes)
        sizes, groups = sizes[order], groups[counts][order]
        below, above = (np.sort(np.unique(each, return_index=True)[1]) for each in (groups, groups[::-1]))
        if len(below) < 2 * COMMON:
            return None
        low, high = sizes[max(extreme - 1, below[COMMON - 1])], sizes[-max(extreme, above[COMMON - 1] + 1)]
    # A few values leave out a large share at each end, so their bounds are stretched as a log-normal's are.
    left_out = min(max(extreme / len(sizes), _MOST_LEFT_OUT), 0.25)
    stretch = NormalDist().inv_cdf(_MOST_LEFT_OUT) / NormalDist().inv_cdf(left_out)
    middle, reach = (_step(low) + _step(high)) / 2, stretch * (_step(high) - _step(low)) / 2
    first, last = math.floor(middle - reach + 1e-9), math.ceil(middle + reach - 1e-9)
    return _value_at(first), _value_at(last)


def rounded_share(values: NDArray[Any], step: int) -> float | None:
    """The share of multiples of the step among many values. Small ones are seldom rounded."""
    sizes = np.abs(values[np.isfinite(values)])
    sizes = sizes[sizes >= _FEWEST_STEPS * step]
    return float(np.mean(sizes % step == 0)) if len(sizes) >= _FEWEST_ROUNDED else None


def usual_step(values: NDArray[Any]) -> Literal[0, 1, 5] | None:
    """What nine tenths of the values are rounded to. Too few values show nothing."""
    if (whole := rounded_share(values, 1)) is None:
        return None
    return 0 if whole < 0.9 else 5 if (rounded_share(values, 5) or 0) >= 0.9 else 1


def _step(size: float) -> float:
    return _STEPS_PER_DECADE * math.log10(size)


def _value_at(step: int) -> float:
    return float(f"{10 ** (step / _STEPS_PER_DECADE):.3g}")


def sampled(count: int) -> NDArray[Any]:
    """The indices of evenly spaced rows, which stand for all where each row is costly to fetch."""
    return np.linspace(0, count - 1, min(count, _ROWS_SAMPLED)).round().astype(np.int64)


def row_magnitudes(batch: NDArray[Any]) -> NDArray[Any]:
    """The root mean square of each row of an array."""
    return np.asarray(np.sqrt(np.square(batch.reshape(len(batch), -1), dtype=np.float64).mean(axis=1)))
