"""Regression: one output for each label, trained by squared error on the standardised labels.

With several labels, a score is the mean of the labels' scores.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks.measurement import (
    Measurement,
    Predictions,
    Statistic,
    by_bootstrap,
    by_row,
    over_labels,
    weighted_mean,
)
from alphatune.tasks.scores import (
    Batch,
    BuiltInMetric,
    Reduction,
    ScoreKind,
    Thresholds,
    as_arrays,
    mean_over_labels,
    reduced,
)


class Regression:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "rmse": BuiltInMetric(by_bootstrap(over_labels(_rmse)), partial(_mean_error, torch.square)),
            "mae": BuiltInMetric(_mae, partial(_mean_error, torch.abs)),
            "r2": BuiltInMetric(by_bootstrap(over_labels(_r2)), partial(_mean_error, torch.square)),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        return reduced(_errors(lambda error: error**2, outputs, targets), reduction)

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        said, truly = (_unscaled(each.double(), schema) for each in (outputs.reshape(targets.shape), targets))
        return said.cpu().numpy(), truly.cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        names = [f"prediction_{label.name}" for label in schema.labels] or ["prediction"]
        unscaled = _unscaled(outputs, schema)
        return {name: unscaled[:, i] for i, name in enumerate(names)}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        return as_arrays(self.values(outputs.double(), schema))


def _unscaled(values: Tensor, schema: Schema) -> Tensor:
    """The constants are tensors, since the exporter to ONNX rounds a Python float to single precision."""
    pairs = [(label.scale, label.mean) for label in schema.labels]
    scales, means = values.new_tensor(pairs or [(schema.target_scale, schema.target_mean)]).T
    return torch.add(values * scales, means)


def _errors(size: Callable[[Tensor], Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
    if targets.ndim == 1:
        return size(outputs[:, 0] - targets)
    return mean_over_labels(lambda said, truly: size(said - truly), outputs, targets)


def _mean_error(size: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
    return (_errors(size, batch.outputs, batch.targets) * batch.weights).mean()


def _mae(predictions: Predictions, seed: int | None) -> Measurement:
    """One label's is a mean over rows. Several labels may each have rows of their own."""

    def errors(one: Predictions) -> Vector:
        return np.asarray(np.abs(one.outputs - one.targets))

    if predictions.targets.ndim == 1:
        return by_row(errors)(predictions, seed)
    return by_bootstrap(over_labels(lambda one: partial(weighted_mean, values=errors(one))))(
        predictions, seed
    )


def _rmse(one: Predictions) -> Statistic:
    return lambda weights: np.sqrt(weighted_mean(weights, (one.outputs - one.targets) ** 2))


def _r2(one: Predictions) -> Statistic:
    centred, squared_errors = one.targets - one.targets[0], (one.outputs - one.targets) ** 2

    def statistic(weights: Vector) -> Vector:
        variance = weighted_mean(weights, centred**2) - weighted_mean(weights, centred) ** 2
        return np.where(
            variance > 1e-12 * centred.var(), 1 - weighted_mean(weights, squared_errors) / variance, np.nan
        )

    return statistic


SCORES: ScoreKind = Regression()
