"""Scoring a model's predictions by a metric's name, or by the user's own function."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from alphatune.mechanism.simplex import Vector
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.kinds.base import Kind
from alphatune.member.learning.measurement import (
    Measure,
    Measurement,
    Predictions,
    Statistic,
    by_bootstrap,
    by_row,
    contrast,
    of_rows,
)
from alphatune.protocol.messages import LARGEST_SCORE, Assessment

__all__ = ["Measurement", "Predictions", "assessment", "contrast", "measure", "of_rows"]


def measure(
    metric: str | Callable[..., Any],
    predictions: Predictions,
    seed: int | None = None,
    kind: Kind | None = None,
) -> Measurement | None:
    """The score, or None where it is undefined. `seed` fixes the bootstrap; without one there is no error.

    Without a `kind`, a name means the metric of the first kind that has one so named.
    """
    if not np.isfinite(predictions.outputs).all():
        return None
    if isinstance(metric, str):
        method = _built_in(metric, [kind] if kind else KINDS.values())
    else:  # The user's own metric has no argument for row weights.
        method, predictions = by_bootstrap(partial(_custom, metric)), replace(predictions, weights=None)
    if method is None:
        return None
    with np.errstate(all="ignore"):
        measured = method(predictions, seed)
    finite = abs(measured.value) <= LARGEST_SCORE and np.isfinite(measured.spread).all()
    return measured if finite else None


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


def _built_in(name: str, kinds: Iterable[Kind]) -> Measure | None:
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
