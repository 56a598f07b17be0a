"""A column's outliers, and what may be said about the column without giving a row away."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.schema import COMMON, DATE_CYCLES, Moments

GAP = 5.0
"""An outlier is this many times as far from the median as the farthest other cell."""
_FIXED = 0.9999
"""Dates keep to one point of a cycle if their mean on the unit circle is at least this long."""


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


def witnesses(
    codes: NDArray[Any], size: int, rows: NDArray[Any], groups: NDArray[Any] | None
) -> NDArray[Any]:
    """For each code below `size`, the number of these rows that hold it, or of their groups."""
    held = (
        codes[rows]
        if groups is None
        else pd.unique(groups[rows].astype(np.int64) * size + codes[rows]) % size
    )
    return np.bincount(held, minlength=size)


def enough_witnesses(groups: NDArray[Any]) -> int:
    """How many of these groups must stand behind a class or a mean. Of a few groups, a fifth will do."""
    return min(COMMON, max(2, len(pd.unique(groups)) // COMMON))


def without_few_groups(values: NDArray[Any], groups: NDArray[Any] | None) -> NDArray[Any]:
    """The values, with NaN for those that moments would give away, since only a few groups have any."""
    if groups is None or not (known := ~np.isnan(values)).any():
        return values
    needed = enough_witnesses(groups)
    for shown in (known, known & (values != np.median(values[known]))):
        if len(pd.unique(groups[shown])) < needed:
            return np.where(shown, np.nan, values)
    return values


def period(days: NDArray[Any], groups: NDArray[Any] | None) -> tuple[float, float]:
    """The first and the last day. Each is the mean of several rows or groups, so that it is nobody's date."""
    known = ~np.isnan(days)
    firsts, lasts, count = days[known], days[known], COMMON
    if groups is not None:
        by_group, count = pd.Series(firsts).groupby(groups[known]), enough_witnesses(groups)
        firsts, lasts = by_group.min().to_numpy(), by_group.max().to_numpy()
    return float(np.sort(firsts)[:count].mean()), float(np.sort(lasts)[-count:].mean())


def cycles(days: NDArray[Any]) -> tuple[float, ...]:
    """The cycles within which the dates vary. Dates without a time, for one, do not vary within the day."""
    turns = np.exp(2j * np.pi * (days[~np.isnan(days), None] / DATE_CYCLES % 1))
    return tuple(np.compress(np.abs(turns.mean(axis=0)) < _FIXED, DATE_CYCLES).tolist())
