"""Telling a count from a few numbered classes, and finding the column that holds its exposure."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.roles import title_of
from alphatune.tasks.regression import titles

_FEWEST_VALUES = 4
_THIN = 0.01
"""A count has no ceiling, so its largest value is rare. The last grade of a scale has more of the rows."""
_NEARLY_ALL = 0.9
"""The share of an exposure's cells that must be above 0. The others are refused by row."""
_SURE = 3.0
_LEAST_ELASTICITY = 0.25
_ABOUT_ONE = (0.6, 1.4)


def is_quantity(label: Column, inputs: Sequence[Column]) -> bool:
    """Whether a label of a few whole numbers counts or measures something, and does not name classes."""
    title, numbers = title_of(label), label.without_codes().cells.numbers
    values, rows = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < 2 or values[0] < 0 or label.cells.worded.sum() > rows.sum() or titles.names_class(title):
        return False
    if titles.names_count(title) or (len(values) > 2 and titles.names_events(title)):
        return True
    if len(values) == 2 or values[0] > 0:
        return False
    if titles.names_amount(title) and 2 * rows[0] > rows.sum():
        return True
    is_long = len(values) >= _FEWEST_VALUES and rows[-1] <= _THIN * rows.sum()
    return _tails_off(values, rows) and (is_long or find_exposure(label, inputs) is not None)


def _tails_off(values: NDArray[Any], rows: NDArray[Any]) -> bool:
    """Whether the values run up from 0, peak early, and then grow rarer as far as chance allows."""
    peak = int(rows.argmax())
    rises = np.diff(rows[peak:]) > _SURE * np.sqrt(rows[peak:-1] + rows[peak + 1 :])
    return bool(values[-1] < 3 * len(values) and 2 * peak < len(values) - 1 and not rises.any())


def find_exposure(label: Column, inputs: Sequence[Column]) -> Column | None:
    """The column that is named as an exposure, or else a length or a size to which the label is proportional.

    A name suffices unless the label plainly does not grow with the column, as a rate does not.
    """
    if titles.names_rate(title_of(label)):
        return None
    totals, found = label.without_codes().cells.numbers, []
    for column in inputs:
        title, sizes = title_of(column), column.cells.numbers
        is_named = titles.names_exposure(title)
        if not (is_named or titles.names_extent(title)) or np.mean(sizes > 0) < (
            _NEARLY_ALL if is_named else 1
        ):
            continue
        elasticity, error = _elasticity(totals, sizes)
        low, high = elasticity - _SURE * error, elasticity + _SURE * error
        is_proportional = low > _ABOUT_ONE[0] and high < _ABOUT_ONE[1] and low < 1 < high
        if high > _LEAST_ELASTICITY if is_named else is_proportional:
            found.append((not is_named, abs(elasticity - 1), column.name, column))
    return min(found, key=lambda entry: entry[:3])[3] if found else None


def _elasticity(totals: NDArray[Any], sizes: NDArray[Any]) -> tuple[float, float]:
    """The power of the size with which the totals grow from its lower half to its upper, and its error."""
    known = np.isfinite(totals) & np.isfinite(sizes) & (sizes > 0)
    totals, sizes = totals[known], sizes[known]
    middle = np.median(sizes) if len(sizes) else 0.0
    upper = sizes > middle if (sizes > middle).any() else sizes >= middle
    halves = totals[~upper], totals[upper]
    if not all(half.sum() > 0 for half in halves):
        return 1.0, math.inf
    span = math.log(sizes[upper].mean() / sizes[~upper].mean())
    error = math.sqrt(sum(half.var() / len(half) / half.mean() ** 2 for half in halves))
    return math.log(halves[1].mean() / halves[0].mean()) / span, error / span
