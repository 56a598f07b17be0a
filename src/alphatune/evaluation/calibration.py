"""Whether what a model predicts is what happens, over all rows and in bands from its lowest prediction up."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from alphatune.records.flags import MEASURABLE
from alphatune.tasks.evidence import Outcome
from alphatune.tasks.measurement import of_rows

_MOST_BANDS, _ROWS_IN_A_BAND = 10, 30


class Band(NamedTuple):
    outcome: str
    band: int
    """Bands are numbered from 1, and 0 stands for all the rows."""
    rows: int
    predicted: float
    observed: float
    low: float
    high: float
    is_off: bool
    """Whether the prediction misses by more than chance explains, given how many bands were looked at."""


def errors_among(count: int, rows: int) -> float:
    """The standard errors that any of so many gaps must exceed, for the usual confidence in all of them."""
    return float(stats.t.isf(stats.norm.sf(MEASURABLE) / max(count, 1), max(rows - 1, 1)))


def band(outcome: Outcome, number: int, rows: NDArray[Any], looked_at: int, widening: float) -> Band:
    """One of so many bands or subgroups that are `looked_at`."""
    weights, reach = outcome.weights[rows], _chance_interval if outcome.is_chance else _mean_interval
    said, truly = (
        float(np.average(each[rows], weights=weights)) for each in (outcome.predicted, outcome.observed)
    )
    low, high = reach(outcome, rows, truly, widening * errors_among(looked_at, len(rows)))
    is_off = len(rows) >= _ROWS_IN_A_BAND and not low <= said <= high
    return Band(
        outcome.title,
        number,
        len(rows),
        said,
        truly,
        *reach(outcome, rows, truly, widening * MEASURABLE),
        is_off,
    )


def bands(outcome: Outcome, outcomes: int, widening: float) -> list[Band]:
    """The bands of one of so many `outcomes`."""
    known = np.flatnonzero(outcome.weights > 0)
    count, predicted = min(_MOST_BANDS, len(known) // _ROWS_IN_A_BAND), outcome.predicted[known]
    band_of = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    parts = [known[band_of == each] for each in np.unique(band_of)]
    parts = [known, *parts] if len(parts) > 1 else [known]
    return [band(outcome, number, rows, outcomes * len(parts), widening) for number, rows in enumerate(parts)]


def _chance_interval(
    outcome: Outcome, rows: NDArray[Any], share: float, errors: float
) -> tuple[float, float]:
    """Clopper and Pearson's interval, on Kish's effective number of rows. It holds for a rare event too."""
    weights, tail = outcome.weights[rows], stats.norm.sf(errors)
    count = weights.sum() ** 2 / np.square(weights).sum()
    hits, misses = share * count, (1 - share) * count
    low = stats.beta.ppf(tail, hits, misses + 1) if hits > 0 else 0.0
    return float(low), float(stats.beta.isf(tail, hits + 1, misses) if misses > 0 else 1.0)


def _mean_interval(outcome: Outcome, rows: NDArray[Any], mean: float, errors: float) -> tuple[float, float]:
    """A band in which a count is always 0 shows no spread, so it is given at least that of all the rows.

    The variance of a count or an amount is taken to grow with its mean.
    """
    weights, predicted = outcome.weights, outcome.predicted
    is_count = outcome.observed.min() == 0 and predicted.min() > 0
    sizes = predicted if is_count else np.ones(len(predicted))
    dispersion = (weights * np.square(outcome.observed - predicted)).sum() / sizes[weights > 0].sum()
    usual = math.sqrt(dispersion * (weights * sizes)[rows].sum()) / weights[rows].sum()
    own = np.linalg.norm(of_rows((outcome.observed - predicted)[rows], weights[rows]).spread)
    reach = errors * max(float(own), usual)
    return max(mean - reach, 0.0) if outcome.observed.min() >= 0 else mean - reach, mean + reach
