"""A score with what its standard error needs, and the two ways to get one: by row, or by bootstrap.

A score that is no mean over rows is written as a function of row weights, so that a bootstrap is a
product of matrices.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.vectors import Vector

_RESAMPLES = 200
_FEWER_RESAMPLES, _FROM_ROWS = 50, 10_000
_CELLS_AT_ONCE = 2**22
_MOST_ROWS_KEPT = 2_000
_GRID = 2.0**24

Statistic = Callable[[Vector], Vector]
"""A function from a matrix, with one weight for each row in each sample, to each sample's score."""


@dataclass(frozen=True)
class Predictions:
    outputs: Vector
    """Logits of shape (rows, classes), or for a regression its values in the labels' own units."""
    targets: NDArray[Any]
    losses: Vector
    weights: Vector | None = None
    """How much each row counts, under `task.weight`."""
    positive: int | None = None
    """The class that is flagged, where there are two."""
    thresholds: tuple[float, ...] | None = None
    """The probability from which the positive class, or each label, is predicted, if it is not a half."""


@dataclass(frozen=True)
class Measurement:
    value: float
    spread: Vector
    """Deviations, scaled so that the length of a weighted sum of spreads is that sum's standard error."""


Measure = Callable[[Predictions, int | None], Measurement]
"""A function from predictions, and a bootstrap's seed if an error is wanted, to their score."""


def contrast(terms: Iterable[tuple[float, Measurement]]) -> tuple[float, float]:
    """Σ weight · score over measurements on the same rows, and its paired standard error."""
    weighted = list(terms)
    spread = sum(weight * measurement.spread for weight, measurement in weighted)
    return math.fsum(weight * m.value for weight, m in weighted), math.sqrt(np.square(spread).sum())


def of_rows(values: Vector, weights: Vector | None = None) -> Measurement:
    """A mean over rows, whose standard error needs no bootstrap."""
    n, mean = len(values), float(np.average(values, weights=weights))
    deviations = values - mean if weights is None else (values - mean) * weights / weights.mean()
    return Measurement(mean, deviations / math.sqrt(n * max(n - 1, 1)))


def by_row(values: Callable[[Predictions], Vector]) -> Measure:
    """The score that is the mean of each row's value."""
    return lambda predictions, _: of_rows(values(predictions), predictions.weights)


def by_bootstrap(statistic: Callable[[Predictions], Statistic]) -> Measure:
    """The score that the statistic gives when every row counts once, or as much as its weight says."""

    def measure(predictions: Predictions, seed: int | None) -> Measurement:
        of_counts = statistic(predictions)
        if predictions.weights is None:
            return _bootstrap(of_counts, predictions, seed)
        # On this grid every sum is exact, so that BLAS gives the same on any number of threads.
        weights = np.round(predictions.weights * _GRID) / _GRID
        return _bootstrap(lambda counts: of_counts(counts * weights), predictions, seed)

    return measure


def over_labels(statistic: Callable[[Predictions], Statistic]) -> Callable[[Predictions], Statistic]:
    """The statistic's mean over the labels for which it is defined, each on the rows that have that label."""

    def for_each(predictions: Predictions) -> Statistic:
        if predictions.targets.ndim == 1:
            return statistic(predictions)
        parts = [(rows, statistic(one)) for rows, one in _by_label(predictions) if len(rows)]

        def mean(weights: Vector) -> Vector:
            scores = np.ma.masked_invalid([part(weights[:, rows]) for rows, part in parts])
            return np.asarray(scores.mean(axis=0).filled(np.nan))

        return mean

    return for_each


def weighted_mean(weights: Vector, values: Vector) -> Vector:
    mean: Vector = (weights * values).sum(axis=1) / weights.sum(axis=1)
    return mean


def _by_label(predictions: Predictions) -> Iterator[tuple[NDArray[Any], Predictions]]:
    for label, targets in enumerate(predictions.targets.T):
        rows, thresholds = np.flatnonzero(~np.isnan(targets)), predictions.thresholds
        own = predictions.outputs[rows, label], targets[rows], predictions.losses[rows]
        yield rows, Predictions(*own, thresholds=thresholds and thresholds[label : label + 1])


def _bootstrap(statistic: Statistic, predictions: Predictions, seed: int | None) -> Measurement:
    targets = predictions.targets
    value = float(statistic(np.ones((1, len(targets))))[0])
    if seed is None or not math.isfinite(value):
        return Measurement(value, np.zeros(0))
    are_classes = targets.ndim == 1 and np.issubdtype(targets.dtype, np.integer)
    strata = targets if are_classes else np.zeros(len(targets))
    is_small = len(strata) <= _MOST_ROWS_KEPT
    resamples = _kept_resamples(tuple(strata.tolist()), seed) if is_small else _resamples(strata, seed)
    samples = np.concatenate([statistic(weights) for weights in resamples])
    # A resample of a few rows can make a defined score undefined, as when R² draws one label throughout.
    defined = np.isfinite(samples)
    deviations = np.where(defined, samples - samples[defined].mean(), 0.0) if defined.any() else samples
    return Measurement(value, deviations / math.sqrt(max(defined.sum() - 1, 1)))


@lru_cache(maxsize=1)
def _kept_resamples(strata: tuple[float, ...], seed: int) -> list[Vector]:
    """Every model and metric of a member has the same resamples, so they are drawn once."""
    resamples = list(_resamples(np.array(strata), seed))
    for weights in resamples:
        weights.flags.writeable = False
    return resamples


def _resamples(strata: NDArray[Any], seed: int) -> Iterator[Vector]:
    """How often each row is drawn. Drawing within each class keeps every class in every sample."""
    rng, n, order = np.random.default_rng(seed), len(strata), np.argsort(strata, kind="stable")
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    wanted, at_once = _RESAMPLES if n < _FROM_ROWS else _FEWER_RESAMPLES, max(1, _CELLS_AT_ONCE // n)
    for done in range(0, wanted, at_once):
        count = min(at_once, wanted - done)
        places = np.repeat(starts, sizes) + (rng.random((count, n)) * np.repeat(sizes, sizes)).astype(int)
        cells = order[places] + n * np.arange(count)[:, None]
        yield np.bincount(cells.ravel(), minlength=count * n).reshape(count, n).astype(np.float64)
