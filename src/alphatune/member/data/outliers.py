"""Finding the few cells that lie far from all the others, such as 999999 among ages."""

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
    present = values[~np.isnan(values)]
    median = np.median(present) if len(present) else 0.0
    distances = np.sort(np.abs(present - median))[::-1]
    most = min(max(3, len(present) // 50), int(np.count_nonzero(distances)) // 4)
    gaps = np.flatnonzero(distances[:most] > GAP * distances[1 : most + 1])
    return np.asarray(np.abs(values - median) >= (distances[gaps[-1]] if len(gaps) else np.inf))


def tamed(values: NDArray[Any]) -> NDArray[Any]:
    """The values, with each wild one moved to the nearest end of the others' range."""
    rest = values[~wild_cells(values) & ~np.isnan(values)]
    return np.clip(values, rest.min(), rest.max()) if len(rest) else values
