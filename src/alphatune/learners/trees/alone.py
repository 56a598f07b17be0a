"""Boosted trees trained on one member's rows alone, which is what it would most likely do without a market.

The number of trees is chosen on a fifth of the training rows, and that many are then fitted to all of them.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.randomness import stream
from alphatune.rows.batches import Rows
from alphatune.schema import Schema
from alphatune.tasks.regression.links import link_of

_MOST_TREES = 150
_TREES_AT_ONCE = 30
_PATIENCE = 20
"""The search for the number of trees ends once so many more have not lowered the held-out loss."""
_FEWEST_ROWS = 10
_CHEAP_CELLS = 5_000_000
_CHEAP_HISTOGRAMS = 2_000

Array = NDArray[Any]


def is_cheap(schema: Schema, rows: int) -> bool:
    """Whether the trees take a few seconds at most. Each output has its own, and each reads every input."""
    histograms = math.prod(schema.input_shape) * schema.outputs
    small = histograms <= _CHEAP_HISTOGRAMS and rows * histograms <= _CHEAP_CELLS
    return bool(schema.features) and small


def tree_outputs(
    schema: Schema, train: Rows, rows: Rows, seed: int, weights: Tensor | None = None
) -> Tensor | None:
    """The trees' outputs for `rows`, shaped like the network's. None where trees do not suit the task."""
    fit = _FITS.get(schema.kind)
    if fit is None or not schema.features or len(train) < _FEWEST_ROWS:
        return None
    from threadpoolctl import threadpool_limits

    inputs, targets = train.take(slice(None)).cpu().numpy(), train.targets.cpu().numpy()
    varying = np.ptp(inputs, axis=0) > 0
    if not varying.any():
        return None
    import sklearn.ensemble  # noqa: F401  # A thread limit binds only the libraries already loaded.

    known = _Known(inputs[:, varying], targets, None if weights is None else weights.double().cpu().numpy())
    with threadpool_limits(1):
        outputs = fit(schema, known, rows.take(slice(None)).cpu().numpy()[:, varying], seed)
    return torch.from_numpy(outputs).float().to(rows.targets.device)


@dataclass(frozen=True)
class _Known:
    """The rows that trees are fitted to."""

    inputs: Array
    targets: Array
    weights: Array | None

    def at(self, rows: Array) -> "_Known":
        return _Known(
            self.inputs[rows], self.targets[rows], None if self.weights is None else self.weights[rows]
        )

    def by_label(self) -> Iterator["_Known"]:
        """Each label with the rows that have it."""
        for label in self.targets.reshape(len(self.targets), -1).T:
            yield replace(self, targets=label).at(~np.isnan(label))

    def fitted(self, model: Any) -> Any:
        return model.fit(self.inputs, self.targets, self.weights)

    def mean(self, values: Array) -> float:
        return float((values if self.weights is None else values * self.weights).mean())


def _logits(classes: int, known: _Known, asked: Array, seed: int) -> Array:
    from sklearn.ensemble import HistGradientBoostingClassifier

    targets = known.targets

    def smoothed(seen: Array, probabilities: Array) -> Array:
        """Half a row is added to each class, so that one the member has never seen has a finite loss."""
        counts = np.full((len(probabilities), classes), 0.5)
        counts[:, seen] += len(targets) * probabilities
        logits: Array = np.log(counts / counts.sum(axis=1, keepdims=True))
        return logits

    kept, held = map(known.at, _hold_out(len(targets), seed))
    if len(np.unique(kept.targets)) < 2 or len(targets) < _FEWEST_ROWS:
        shares = np.bincount(targets, minlength=classes) / max(len(targets), 1)
        return smoothed(np.arange(classes), np.tile(shares, (len(asked), 1)))

    def losses(model: Any) -> Iterator[float]:
        for stage in model.staged_predict_proba(held.inputs):
            yield -held.mean(smoothed(model.classes_, stage)[np.arange(len(stage)), held.targets])

    model = known.fitted(_with_best_count(HistGradientBoostingClassifier(**_settings(seed)), kept, losses))
    return smoothed(model.classes_, model.predict_proba(asked))


def _regressed(
    known: _Known, asked: Array, seed: int, loss: str, errors: Callable[[Array, Array], Array]
) -> Array:
    from sklearn.ensemble import HistGradientBoostingRegressor

    kept, held = map(known.at, _hold_out(len(known.targets), seed))
    if len(known.targets) < _FEWEST_ROWS or not kept.targets.any():
        return np.zeros(len(asked))

    def losses(model: Any) -> Iterator[float]:
        return (held.mean(errors(stage, held.targets)) for stage in model.staged_predict(held.inputs))

    model = _with_best_count(HistGradientBoostingRegressor(loss=loss, **_settings(seed)), kept, losses)
    return np.asarray(known.fitted(model).predict(asked))


def _with_best_count(model: Any, kept: _Known, losses: Callable[[Any], Iterable[float]]) -> Any:
    """The model, set to the number of trees that has the lowest held-out loss when it is fitted to `kept`."""
    for count in range(_TREES_AT_ONCE, _MOST_TREES + 1, _TREES_AT_ONCE):
        grown = kept.fitted(model.set_params(max_iter=count, warm_start=True))
        best = int(np.argmin(list(losses(grown)))) + 1
        if count - best >= _PATIENCE:
            break
    return model.set_params(max_iter=best, warm_start=False)


def _classes(schema: Schema, known: _Known, asked: Array, seed: int) -> Array:
    return _logits(schema.outputs, known, asked, seed)


def _flags(schema: Schema, known: _Known, asked: Array, seed: int) -> Array:
    labels = (replace(label, targets=label.targets.astype(int)) for label in known.by_label())
    return np.hstack([np.diff(_logits(2, label, asked, seed)) for label in labels])


def _numbers(schema: Schema, known: _Known, asked: Array, seed: int) -> Array:
    if schema.has_log_link:
        link = link_of(schema)

        def errors(said: Array, truly: Array) -> Array:
            return link.losses(torch.from_numpy(link.outputs_for(said)), torch.from_numpy(truly)).numpy()

        means = _regressed(known, asked, seed, "poisson", errors)
        return link.outputs_for(means)[:, None] if means.any() else np.zeros((len(asked), 1))
    squared = partial(_regressed, loss="squared_error", errors=lambda said, truly: np.square(said - truly))
    return np.stack([squared(label, asked, seed) for label in known.by_label()], axis=1)


def _times(schema: Schema, known: _Known, asked: Array, seed: int) -> Array:
    """Poisson trees for a constant hazard, as the log-logistic time with the same risk at the time scale."""
    times, seen = known.targets.astype(float).T
    times = times.clip(min=1e-3)
    rates = _Known(known.inputs, seen / times, times if known.weights is None else times * known.weights)
    hazards = _regressed(rates, asked, seed, "poisson", lambda said, truly: said - truly * np.log(said))
    hazards = hazards + 0.5 / times.sum()
    return np.stack([hazards + np.log(-np.expm1(-hazards)), np.zeros(len(asked))], axis=1)


def _hold_out(rows: int, seed: int) -> tuple[Array, Array]:
    order = stream(seed, "trees").permutation(rows)
    return order[rows // 5 :], order[: rows // 5]


def _settings(seed: int) -> dict[str, Any]:
    return {
        "max_leaf_nodes": 6,
        "min_samples_leaf": 8,
        "l2_regularization": 1.0,
        "max_features": 0.5,
        "early_stopping": False,
        "random_state": seed % 2**32,
    }


_FITS = {"classification": _classes, "regression": _numbers, "multilabel": _flags, "survival": _times}
