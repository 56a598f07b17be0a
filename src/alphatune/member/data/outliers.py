"""Finding the few cells that lie far from all the others, such as 999999 among ages."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

GAP = 5.0
"""A wild cell is this many times as far from the median as the farthest cell that is not wild."""


def wild_cells(values: NDArray[Any]) -> NDArray[Any]:
    """A mask of the wild values. NaN is never wild.

    The test is for a gap and not for a distance, because a long tail has no gap and is real data.
    At most one value in fifty is wild, or three in a short column.
    """
    present = np.sort(values)
    if len(present) and math.isnan(present[-1]):
        present = present[: np.searchsorted(present, np.nan)]
    if len(present) <= 3:
        return np.zeros(len(values), bool)
    median, most = (
        (present[(len(present) - 1) // 2] + present[len(present) // 2]) / 2,
        max(3, len(present) // 50),
    )
    # The cells beyond either `most` are at least this far out, which usually leaves no room for a gap.
    if max(median - present[0], present[-1] - median) <= GAP * max(
        median - present[most], present[-1 - most] - median
    ):
        return np.zeros(len(values), bool)
    distances = np.sort(np.abs(present - median))[::-1]
    most = min(most, int(np.count_nonzero(distances)) // 4)
    gaps = np.flatnonzero(distances[:most] > GAP * distances[1 : most + 1])
    return np.asarray(np.abs(values - median) >= (distances[gaps[-1]] if len(gaps) else np.inf))


def tamed(values: NDArray[Any], wild: NDArray[Any] | None = None) -> NDArray[Any]:
    """The values, with each wild one moved to the nearest end of the others' range."""
    wild = wild_cells(values) if wild is None else wild
    if not np.count_nonzero(wild):
        return values
    rest = values[~wild & ~np.isnan(values)]
    return np.asarray(np.clip(values, rest.min(), rest.max()))
