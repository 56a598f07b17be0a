"""Scoring a model's predictions by a metric's name, or by the user's own function."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.mechanism.simplex import Vector
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.measurement import (
    Measure,
    Measurement,
    Predictions,
    Statistic,
    by_bootstrap,
    contrast,
    of_rows,
)
from alphatune.protocol.messages import LARGEST_SCORE, Assessment

__all__ = ["METRICS", "Measurement", "Predictions", "assessment", "contrast", "measure", "of_rows"]

METRICS: dict[str, Measure] = {
    "loss": lambda predictions, _: of_rows(predictions.losses),
    **{name: metric.measure for kind in KINDS.values() for name, metric in kind.metrics.items()},
}
"""Every built-in metric. Kinds that share a metric's name must share its definition."""


def measure(
    metric: str | Callable[..., Any], predictions: Predictions, seed: int | None = None
) -> Measurement | None:
    """The score, or None where it is undefined. `seed` fixes the bootstrap; without one there is no error."""
    if not np.isfinite(predictions.outputs).all():
        return None
    method = METRICS[metric] if isinstance(metric, str) else by_bootstrap(partial(_custom, metric))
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


def _custom(metric: Callable[..., Any], outputs: Vector, targets: NDArray[Any]) -> Statistic:
    def statistic(weights: Vector) -> Vector:
        samples = (np.repeat(np.arange(len(targets)), counts.astype(int)) for counts in weights)
        return np.array(
            [float(metric(torch.from_numpy(outputs[s]), torch.from_numpy(targets[s]))) for s in samples]
        )

    return statistic
