"""Scores on parts of the rows: by the values of a column, and by period."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.roles import read_times
from alphatune.errors import InputError
from alphatune.evaluation.calibration import band, errors_among
from alphatune.evaluation.comparison import Comparison, Verdict
from alphatune.evaluation.labelled_rows import LabelledRows
from alphatune.mechanism.vectors import Vector
from alphatune.records.state import BASELINE
from alphatune.report.models import FINAL, OWN
from alphatune.rows.division import holds_plain_cells
from alphatune.schema import fold, natural

Parts = dict[str, NDArray[Any]]
"""The indices of the rows in each part, by its name."""

MOST_PARTS = 12
_MOST_COLUMNS, _MOST_NUMBERS, _MOST_SEARCHED = 8, 2, 200
_EMPTY, _OTHERS = "(empty)", "(all others)"
_PERIODS = ("D", "M", "Q", "Y")


class Subgroup(NamedTuple):
    column: str
    value: str
    rows: int
    observed: float | None
    predicted: float | None
    """The mean outcome and the final model's mean prediction, where the model predicts one thing."""
    is_off: bool
    """Whether those two differ by more than chance explains."""
    final_model: float | None
    low: float | None
    high: float | None
    own_model: float | None
    baseline: float | None
    """Each model's score, with the interval of the final model's."""
    against_own_model: Verdict | None
    against_baseline: Verdict | None
    """The verdicts go by loss, and allow for how many parts were looked at."""


def compare(comparison: Comparison, metric: str, by_column: Mapping[str, Parts]) -> list[Subgroup]:
    """A part in which no row has any weight is left out."""
    count, weights = sum(map(len, by_column.values())), comparison.final.predictions.weights
    return [
        _subgroup(column, value, comparison, rows, metric, count)
        for column, parts in by_column.items()
        for value, rows in parts.items()
        if weights is None or weights[rows].any()
    ]


def _subgroup(
    column: str, value: str, whole: Comparison, rows: NDArray[Any], metric: str, count: int
) -> Subgroup:
    part, outcomes, means = whole.on(rows), whole.final.outcomes, None
    if len(outcomes) == 1 and len(known := rows[outcomes[0].weights[rows] > 0]):
        means = band(outcomes[0], 0, known, count, whole.widening)
    measured, loss = part.measure(FINAL, metric), part.measure(FINAL, "loss")
    score = part.score(FINAL, metric, measured) if measured else None
    errors = errors_among(count * (len(part.models) - 1), len(rows))

    def score_of(rival: str) -> float | None:
        found = part.measure(rival, metric, has_error=False) if rival in part.models else None
        return found.value if found else None

    def against(rival: str) -> Verdict | None:
        theirs = part.measure(rival, "loss") if rival in part.models else None
        return part.gap(rival, "loss", loss, theirs, errors).verdict if loss and theirs else None

    return Subgroup(
        column,
        value,
        len(rows),
        observed=means.observed if means else None,
        predicted=means.predicted if means else None,
        is_off=bool(means and means.is_off),
        final_model=score.value if score else None,
        low=score.low if score and part.has_enough_rows else None,
        high=score.high if score and part.has_enough_rows else None,
        own_model=score_of(OWN),
        baseline=score_of(BASELINE),
        against_own_model=against(OWN),
        against_baseline=against(BASELINE),
    )


def usual_columns(
    rows: LabelledRows, chosen: NDArray[Any], ranked: Sequence[str], taken: Collection[str]
) -> Iterator[Column]:
    """The columns of few values, and then the numbers that matter most. `ranked` are the model's, by title.

    Those that the model does not read come first, since a protected trait is often left out on purpose.
    """
    table, task = rows.table, rows.task
    apart = {*map(fold, (*task.set_apart, *task.text, *taken, rows.schema.id or ""))}
    unread = [rows.title_of(name) for name in table.titles if rows.title_of(name) not in ranked]
    names = {rows.title_of(name): name for name in table.titles}
    few, numbers = [], []
    for title in (*unread[:_MOST_SEARCHED], *ranked[:_MOST_SEARCHED]):
        if {names[title], fold(title)}.isdisjoint(apart) and holds_plain_cells(table, names[title]):
            with suppress(InputError):
                column = rows.column(names[title], "")
                if 1 < len(np.unique(column.cells.categories()[0][chosen])) <= MOST_PARTS:
                    few.append(column)
                elif title in ranked and column.kind() == "number":
                    numbers.append(column)
    yield from (*few[:_MOST_COLUMNS], *numbers[:_MOST_NUMBERS])


def by_value(column: Column, chosen: NDArray[Any]) -> Parts:
    """A number of many values is cut into quarters. Of many categories, the commonest are kept."""
    codes, texts = column.cells.categories()
    codes, is_empty = codes[chosen], column.missing[chosen]
    if column.kind() == "date":
        return by_period(column, chosen)
    if column.kind() == "number" and len(np.unique(codes[~is_empty])) > MOST_PARTS:
        return _in_bands(np.where(is_empty, np.nan, column.quantities("number")[chosen]), 4)
    present, firsts, counts = np.unique(codes[~is_empty], return_index=True, return_counts=True)
    written = column.tables[0].frame[column.name].iloc[chosen[~is_empty][firsts]].tolist()
    names = np.full(len(texts), _OTHERS, object)
    for index in np.argsort(-counts, kind="stable")[:MOST_PARTS]:
        is_word = present[index] < len(column.cells.words)
        names[present[index]] = str(written[index]).strip() if is_word else texts[present[index]]
    return _named(np.where(is_empty, _EMPTY, names[codes]))


def by_period(column: Column, chosen: NDArray[Any]) -> Parts:
    """Days, months, quarters or years: the shortest of which there are few, each with enough rows."""
    times = read_times(column)[chosen]
    most = min(MOST_PARTS, max(2, len(chosen) // 50))
    if column.kind() != "date":
        return _in_bands(times, most)
    dates = pd.Series(pd.to_datetime(times.clip(-100_000, 100_000), unit="D"))
    for unit in _PERIODS:
        if (periods := dates.dt.to_period(unit)).nunique() <= most:
            return _named(np.where(dates.isna(), _EMPTY, periods.astype(str)))
    return _in_bands(np.asarray(dates.dt.year, float), most)


def _in_bands(values: Vector, count: int) -> Parts:
    """So many equally full bands, or each value by itself if there are no more than that."""
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if len(edges) > count:
        edges = np.unique(np.quantile(known, np.arange(1, count) / count, method="lower"))
    band_of, parts = np.searchsorted(edges, values), {}
    for each in np.unique(band_of[~np.isnan(values)]):
        rows = np.flatnonzero((band_of == each) & ~np.isnan(values))
        parts[
            " to ".join(dict.fromkeys(f"{end:.8g}" for end in (values[rows].min(), values[rows].max())))
        ] = rows
    return parts | ({_EMPTY: np.flatnonzero(np.isnan(values))} if len(known) < len(values) else {})


def _named(names: NDArray[Any]) -> Parts:
    order = sorted(set(names), key=lambda name: (name in (_EMPTY, _OTHERS), natural(fold(name))))
    return {str(name): np.flatnonzero(names == name) for name in order}
