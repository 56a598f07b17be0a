"""Scores of a model's outputs on one member's rows, each with what its standard error needs.

Precision, recall and F1 are means over the classes among the member's own rows, and so is AUC, one class
against the rest. Every score is a function of row weights, so a bootstrap is a product of matrices.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.mechanism.simplex import Vector
from alphatune.protocol.messages import LARGEST_SCORE, Assessment

_RESAMPLES = 200
_FEWER_RESAMPLES, _FROM_ROWS = 50, 10_000
_CELLS_AT_ONCE = 2**22

Statistic = Callable[[Vector], Vector]
"""From a matrix with one weight for each row in each sample, to each sample's score."""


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
    """Scaled so that the length of any weighted sum of these is the paired standard error of that sum."""


def contrast(terms: Iterable[tuple[float, Measurement]]) -> tuple[float, float]:
    """Σ weight · score over measurements on the same rows, and its paired standard error."""
    weighted = list(terms)
    spread = sum(weight * measurement.spread for weight, measurement in weighted)
    return math.fsum(weight * m.value for weight, m in weighted), math.sqrt(np.square(spread).sum())


def assessment(measured: Mapping[str, Mapping[str, Measurement | None]]) -> Assessment:
    """Tabulate measurements by model and metric. Gaps are to the last model."""
    *_, last = measured.values()

    def error(ours: Measurement | None, *theirs: Measurement | None) -> float | None:
        if not ours or None in theirs:
            return None
        return contrast([(1.0, ours), *((-1.0, other) for other in theirs if other)])[1]

    return Assessment(
        scores={
            model: {k: m.value if m else None for k, m in row.items()} for model, row in measured.items()
        },
        errors={model: {k: error(m) for k, m in row.items()} for model, row in measured.items()},
        gap_errors={model: {k: error(m, last[k]) for k, m in row.items()} for model, row in measured.items()},
    )


def of_rows(values: Vector) -> Measurement:
    """A mean over rows, whose standard error needs no bootstrap."""
    n, mean = len(values), float(values.mean())
    return Measurement(mean, (values - mean) / math.sqrt(n * max(n - 1, 1)))


def measure(
    metric: str | Callable[..., Any], predictions: Predictions, seed: int | None = None
) -> Measurement | None:
    """None where the metric is undefined. `seed` fixes the bootstrap; without one there is no error."""
    outputs, targets = predictions.outputs, predictions.targets
    if not np.isfinite(outputs).all():
        return None
    with np.errstate(all="ignore"):
        if metric == "loss":
            measured = of_rows(predictions.losses)
        elif metric == "accuracy":
            measured = of_rows((outputs.argmax(axis=1) == targets).astype(np.float64))
        elif metric == "mae":
            measured = of_rows(np.abs(outputs - targets))
        else:
            measured = _bootstrap(_statistic(metric, outputs, targets), predictions, seed)
    finite = abs(measured.value) <= LARGEST_SCORE and np.isfinite(measured.spread).all()
    return measured if finite else None


def _bootstrap(statistic: Statistic, predictions: Predictions, seed: int | None) -> Measurement:
    targets = predictions.targets
    value = float(statistic(np.ones((1, len(targets))))[0])
    if seed is None or not math.isfinite(value):
        return Measurement(value, np.zeros(0))
    strata = targets if predictions.outputs.ndim == 2 else np.zeros(len(targets))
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


def _statistic(metric: str | Callable[..., Any], outputs: Vector, targets: NDArray[Any]) -> Statistic:
    if not isinstance(metric, str):
        return lambda weights: _custom(metric, outputs, targets, weights)
    if metric == "auc":
        return _auc(outputs, targets)
    if metric == "rmse":
        return lambda weights: np.sqrt(_mean(weights, (outputs - targets) ** 2))
    if metric == "r2":
        return lambda weights: _r2(outputs, targets, weights)
    return _by_class(metric, outputs.argmax(axis=1), targets)


def _mean(weights: Vector, values: Vector) -> Vector:
    mean: Vector = (weights * values).sum(axis=1) / len(values)
    return mean


def _r2(outputs: Vector, targets: Vector, weights: Vector) -> Vector:
    centred = targets - targets[0]
    variance = _mean(weights, centred**2) - _mean(weights, centred) ** 2
    return np.where(
        variance > 1e-12 * centred.var(), 1 - _mean(weights, (outputs - targets) ** 2) / variance, np.nan
    )


def _by_class(metric: str, predicted: NDArray[Any], targets: NDArray[Any]) -> Statistic:
    present = np.unique(targets)
    truly, said = targets[:, None] == present, predicted[:, None] == present

    def statistic(weights: Vector) -> Vector:
        # These are sums of whole numbers, so BLAS gives them exactly on any number of threads.
        hits, actual, claimed = weights @ (truly & said), weights @ truly, weights @ said
        whole = {"precision": claimed, "recall": actual, "f1": (actual + claimed) / 2}[metric]
        score: Vector = (hits / np.maximum(whole, 0.5)).mean(axis=1)
        return score

    return statistic


def _auc(logits: Vector, targets: NDArray[Any]) -> Statistic:
    log_probabilities = torch.from_numpy(logits).log_softmax(dim=1).numpy()

    def against_the_rest(by_row: Vector, label: int) -> Vector:
        scores, is_positive = log_probabilities[:, label], targets == label
        others = np.flatnonzero(~is_positive)
        others = others[np.argsort(scores[others], kind="stable")]
        lowest = np.zeros((len(others) + 1, by_row.shape[1]))
        np.cumsum(by_row[others], axis=0, out=lowest[1:])
        # A positive outranks the others below it, and half of those that it ties with.
        below = np.searchsorted(scores[others], scores[is_positive], side="left")
        up_to = np.searchsorted(scores[others], scores[is_positive], side="right")
        positives = by_row[is_positive]
        outranked = (positives * (lowest[below] + lowest[up_to])).sum(axis=0) / 2
        area: Vector = outranked / (positives.sum(axis=0) * lowest[-1])
        return area

    def statistic(weights: Vector) -> Vector:
        by_row = np.ascontiguousarray(weights.T)
        area: Vector = np.mean([against_the_rest(by_row, label) for label in np.unique(targets)], axis=0)
        return area

    return statistic


def _custom(metric: Callable[..., Any], outputs: Vector, targets: NDArray[Any], weights: Vector) -> Vector:
    samples = (np.repeat(np.arange(len(targets)), counts.astype(int)) for counts in weights)
    return np.array(
        [float(metric(torch.from_numpy(outputs[s]), torch.from_numpy(targets[s]))) for s in samples]
    )
