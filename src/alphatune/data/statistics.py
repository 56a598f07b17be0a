"""A column's outliers, and what may be said about the column without giving a row away."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, Cells
from alphatune.schema import COMMON, Moments

GAP = 5.0
"""An outlier is this many times as far from the median as the farthest other cell."""


def find_outliers(values: NDArray[Any]) -> NDArray[Any]:
    """A mask of the outliers. NaN is never one.

    The test is for a gap and not for a distance, because a long tail has no gap and is real data.
    At most one value in fifty is an outlier, or three in a short column.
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


def clip_outliers(values: NDArray[Any], outliers: NDArray[Any] | None = None) -> NDArray[Any]:
    """The values, with each outlier moved to the nearest end of the others' range."""
    outliers = find_outliers(values) if outliers is None else outliers
    if not np.count_nonzero(outliers):
        return values
    rest = values[~outliers & ~np.isnan(values)]
    return np.asarray(np.clip(values, rest.min(), rest.max()))


def moments(values: NDArray[Any]) -> Moments | None:
    """The moments, without NaN and without a few exceptions to a constant, which they would give away."""
    if math.isnan(total := np.add.reduce(values)):
        total = np.add.reduce(values := values[~np.isnan(values)])
    if len(values) < COMMON:
        return None
    if len(set(values[: 8 * COMMON].tolist())) <= COMMON:  # Otherwise no value has so few exceptions.
        distinct, counts = np.unique(values, return_counts=True)
        most = int(counts.max())
        if most > 1 and len(values) - most < COMMON:
            return (
                Moments(count=most, mean=distinct[counts.argmax()], variance=0.0) if most >= COMMON else None
            )
    mean = float(total) / len(values)
    return Moments(
        count=len(values), mean=mean, variance=float(np.add.reduce(np.square(values - mean))) / len(values)
    )


def common_values(cells: Cells, rows: NDArray[Any], groups: NDArray[Any] | None) -> tuple[list[str], float]:
    """The values that enough rows share, or enough groups, and the share of the cells that they cover."""
    rows = rows[~cells.missing[rows]]
    codes, texts = cells.categories()
    codes = codes[rows]
    witnesses = codes if groups is None else np.unique(np.stack([codes, groups[rows]]), axis=1)[0]
    common = np.bincount(witnesses, minlength=len(texts)) >= COMMON
    values = sorted(texts[code] for code in np.flatnonzero(common) if texts[code] not in MISSING)
    return values, float(common[codes].mean()) if len(codes) else 1.0
