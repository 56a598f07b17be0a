"""Scoring a model's predictions by a metric's name, or by the user's own function."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from alphatune.mechanism.vectors import Vector
from alphatune.schema.limits import LARGEST_SCORE
from alphatune.tasks import KINDS
from alphatune.tasks.measurement import (
    Measure,
    Measurement,
    Predictions,
    Statistic,
    by_bootstrap,
    by_row,
    contrast,
    of_rows,
)
from alphatune.tasks.scores import ScoreKind, scores_for

__all__ = ["Measurement", "Predictions", "contrast", "measure", "of_rows"]


def measure(
    metric: str | Callable[..., Any],
    predictions: Predictions,
    seed: int | None = None,
    kind: ScoreKind | None = None,
) -> Measurement | None:
    """The score, or None where it is undefined. `seed` fixes the bootstrap; without one there is no error.

    Without a `kind`, a name means the metric of the first kind that has one so named.
    """
    if not np.isfinite(predictions.outputs).all():
        return None
    if isinstance(metric, str):
        method = _built_in(metric, [kind] if kind else map(scores_for, KINDS))
    else:  # The user's own metric has no argument for row weights.
        method, predictions = by_bootstrap(partial(_custom, metric)), replace(predictions, weights=None)
    if method is None:
        return None
    with np.errstate(all="ignore"):
        measured = method(predictions, seed)
    finite = abs(measured.value) <= LARGEST_SCORE and np.isfinite(measured.spread).all()
    return measured if finite else None


def _built_in(name: str, kinds: Iterable[ScoreKind]) -> Measure | None:
    if name == "loss":
        return by_row(lambda predictions: predictions.losses)
    return next((kind.metrics[name].measure for kind in kinds if name in kind.metrics), None)


def _custom(metric: Callable[..., Any], predictions: Predictions) -> Statistic:
    outputs, targets = predictions.outputs, predictions.targets

    def statistic(weights: Vector) -> Vector:
        samples = (np.repeat(np.arange(len(targets)), counts.astype(int)) for counts in weights)
        return np.array(
            [float(metric(torch.from_numpy(outputs[s]), torch.from_numpy(targets[s]))) for s in samples]
        )

    return statistic
