"""The period in which each row of a private member lies, judged from that row and the terms alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.splits import Split
from alphatune.data.table import cell_at
from alphatune.errors import InputError
from alphatune.market_file.privacy import day_of, held_out_starts
from alphatune.privacy.parts import Layout
from alphatune.terms import TaskTerms

_NEVER = day_of("9000-01-01") or 0.0
"""A later date stands for no date."""


def row_times(column: Column, task: TaskTerms) -> NDArray[Any]:
    """Each row's time on the scale of `task.held_out_from`, or NaN for a row that has none.

    Only a date that begins with its year is read, since the order of day and month follows from other rows.
    """
    cells, are_dates = column.cells, day_of(task.held_out_from[0]) is not None
    times = cells.numbers
    if are_dates:
        days = np.array([*map(day_of, cells.words), None], float)
        times = np.where(cells.worded, days[cells.codes], np.nan)
    for row in np.flatnonzero(np.isnan(times) & ~cells.missing)[:1]:
        form = "a date that begins with its year" if are_dates else "a number"
        raise InputError(
            f"{cell_at(column.tables, int(row), column.name)}. Under [privacy] each time is read alone, so "
            f"write it as {form}, like {task.held_out_from[0]} in `task.held_out_from`."
        )
    return np.where(cells.missing | (are_dates & (times >= _NEVER)), np.nan, times)


def hold_out_latest(
    dealt: NDArray[Any], times: NDArray[Any], units: NDArray[Any], layout: Layout, task: TaskTerms
) -> NDArray[Any]:
    """Each row's part, which is the one it was `dealt` unless its unit reaches into a held-out period."""
    unit_of = np.unique(units, return_inverse=True)[1]
    latest = np.full(len(units), -np.inf)
    np.fmax.at(latest, unit_of, times)
    starts: Mapping[Split, float] = dict(zip(("validation", "test"), held_out_starts(task), strict=True))
    for split, start in starts.items():
        if split not in layout.given:
            dealt = np.where(latest[unit_of] >= start, layout.of_split(split)[0], dealt)
    return dealt
