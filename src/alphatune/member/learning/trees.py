"""Boosted trees trained on one member's rows alone, which is what it would most likely do without a market.

The number of trees is chosen on a fifth of the training rows, and that many are then fitted to all of them.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.randomness import stream
from alphatune.member.data import Rows
from alphatune.schema import Schema

_MOST_TREES = 150
_FEWEST_ROWS = 10
_CHEAP_CELLS = 5_000_000
_CHEAP_HISTOGRAMS = 2_000

Array = NDArray[Any]


def is_cheap(schema: Schema, rows: int) -> bool:
    """Whether the trees take a few seconds at most. Each output has its own, and each reads every input."""
    histograms = math.prod(schema.input_shape) * schema.outputs
    small = histograms <= _CHEAP_HISTOGRAMS and rows * histograms <= _CHEAP_CELLS
    return bool(schema.features) and small


def tree_outputs(schema: Schema, train: Rows, rows: Rows, seed: int) -> Tensor | None:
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

    with threadpool_limits(1):
        outputs = fit(
            schema, inputs[:, varying], targets, rows.take(slice(None)).cpu().numpy()[:, varying], seed
        )
    return torch.from_numpy(outputs).float().to(rows.targets.device)


def _logits(schema: Schema, inputs: Array, targets: Array, asked: Array, seed: int) -> Array:
    from sklearn.ensemble import HistGradientBoostingClassifier

    def smoothed(seen: Array, probabilities: Array) -> Array:
        """Half a row is added to each class, so that one the member has never seen has a finite loss."""
        counts = np.full((len(probabilities), schema.outputs), 0.5)
        counts[:, seen] += len(targets) * probabilities
        logits: Array = np.log(counts / counts.sum(axis=1, keepdims=True))
        return logits

    kept, held = _hold_out(len(targets), seed)
    if len(np.unique(targets[kept])) < 2:
        shares = np.bincount(targets, minlength=schema.outputs) / len(targets)
        return smoothed(np.arange(schema.outputs), np.tile(shares, (len(asked), 1)))
    trial = HistGradientBoostingClassifier(**_settings(seed)).fit(inputs[kept], targets[kept])
    losses = [
        -smoothed(trial.classes_, stage)[np.arange(len(held)), targets[held]].mean()
        for stage in trial.staged_predict_proba(inputs[held])
    ]
    model = trial.set_params(max_iter=int(np.argmin(losses)) + 1).fit(inputs, targets)
    return smoothed(model.classes_, model.predict_proba(asked))


def _numbers(schema: Schema, inputs: Array, targets: Array, asked: Array, seed: int) -> Array:
    from sklearn.ensemble import HistGradientBoostingRegressor

    def predicted(label: Array) -> Array:
        kept, held = _hold_out(len(label), seed)
        trial = HistGradientBoostingRegressor(**_settings(seed)).fit(inputs[kept], label[kept])
        losses = [np.square(stage - label[held]).mean() for stage in trial.staged_predict(inputs[held])]
        model = trial.set_params(max_iter=int(np.argmin(losses)) + 1).fit(inputs, label)
        return np.asarray(model.predict(asked))

    return np.stack([predicted(label) for label in targets.reshape(len(targets), -1).T], axis=1)


def _hold_out(rows: int, seed: int) -> tuple[Array, Array]:
    order = stream(seed, "trees").permutation(rows)
    return order[rows // 5 :], order[: rows // 5]


def _settings(seed: int) -> dict[str, Any]:
    return {
        "max_iter": _MOST_TREES,
        "max_leaf_nodes": 6,
        "min_samples_leaf": 8,
        "l2_regularization": 1.0,
        "max_features": 0.5,
        "early_stopping": False,
        "random_state": seed % 2**32,
    }


_FITS = {"classification": _logits, "regression": _numbers}
