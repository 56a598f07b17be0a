"""A score with what its standard error needs, and the two ways to get one: by row, or by bootstrap.

A score that is no mean over rows is written as a function of row weights, so that a bootstrap is a
product of matrices.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.simplex import Vector

_RESAMPLES = 200
_FEWER_RESAMPLES, _FROM_ROWS = 50, 10_000
_CELLS_AT_ONCE = 2**22

Statistic = Callable[[Vector], Vector]
"""A function from a matrix, with one weight for each row in each sample, to each sample's score."""


@dataclass(frozen=True)
class Predictions:
    outputs: Vector
    """Logits of shape (rows, classes), or for a regression one value a row in the label's own units."""
    targets: NDArray[Any]
    losses: Vector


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


def of_rows(values: Vector) -> Measurement:
    """A mean over rows, whose standard error needs no bootstrap."""
    n, mean = len(values), float(values.mean())
    return Measurement(mean, (values - mean) / math.sqrt(n * max(n - 1, 1)))


def by_row(values: Callable[[Vector, NDArray[Any]], Vector]) -> Measure:
    """The score that is the mean of `values(outputs, targets)`."""
    return lambda predictions, _: of_rows(values(predictions.outputs, predictions.targets))


def by_bootstrap(statistic: Callable[[Vector, NDArray[Any]], Statistic]) -> Measure:
    """The score that `statistic(outputs, targets)` gives when every row counts once."""
    return lambda predictions, seed: _bootstrap(
        statistic(predictions.outputs, predictions.targets), predictions, seed
    )


def _bootstrap(statistic: Statistic, predictions: Predictions, seed: int | None) -> Measurement:
    targets = predictions.targets
    value = float(statistic(np.ones((1, len(targets))))[0])
    if seed is None or not math.isfinite(value):
        return Measurement(value, np.zeros(0))
    are_classes = targets.ndim == 1 and np.issubdtype(targets.dtype, np.integer)
    strata = targets if are_classes else np.zeros(len(targets))
    samples = np.concatenate([statistic(weights) for weights in _resamples(strata, seed)])
    # A resample of a few rows can make a defined score undefined, as when R² draws one label throughout.
    defined = np.isfinite(samples)
    deviations = np.where(defined, samples - samples[defined].mean(), 0.0) if defined.any() else samples
    return Measurement(value, deviations / math.sqrt(max(defined.sum() - 1, 1)))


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
