"""Regression: one output for each label, trained by the loss of the distribution in `links`.

With several labels, a score is the mean of the labels' scores. With an exposure, it is a score of rates.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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
from alphatune.tasks.regression.links import POWERS, Identity, Link, Logarithm, deviances, link_of
from alphatune.tasks.scores import (
    Batch,
    BuiltInMetric,
    Reduction,
    ScoreKind,
    Thresholds,
    as_arrays,
    mean_over_labels,
    reduced,
    shared_among_labels,
)


@dataclass(frozen=True)
class Regression:
    link: Link = field(default_factory=Identity)

    def under(self, schema: Schema) -> "Regression":
        return Regression(link_of(schema))

    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "deviance": BuiltInMetric(partial(_mean_over_rows, self._deviances), self._mean_loss),
            "rmse": BuiltInMetric(by_bootstrap(over_labels(_rmse)), partial(self._mean_error, torch.square)),
            "mae": BuiltInMetric(
                partial(_mean_over_rows, _absolute_errors), partial(self._mean_error, torch.abs)
            ),
            "r2": BuiltInMetric(by_bootstrap(over_labels(_r2)), partial(self._mean_error, torch.square)),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        return reduced(_by_row(self.link.losses, outputs, targets), reduction)

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        if targets.ndim == 1:
            return self.link.gradients(outputs, targets[:, None])
        return shared_among_labels(self.link.gradients(outputs, targets), targets)

    def balancing_shift(self, predictions: Predictions) -> Vector | None:
        """The normal and Poisson losses balance the totals themselves. Tweedie's leaves them low."""
        if not isinstance(self.link, Logarithm) or self.link.power == POWERS["poisson"]:
            return None
        weights = np.ones(len(predictions.targets)) if predictions.weights is None else predictions.weights
        truly, said = weights @ predictions.targets, weights @ predictions.outputs
        return np.atleast_1d(np.log(truly / said) / self.link.step) if np.all(truly > 0) else None

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        said = _predicted(outputs.reshape(targets.shape).double(), schema)
        return said.cpu().numpy(), _unscaled(targets.double(), schema).cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        names = [f"prediction_{label.name}" for label in schema.labels] or ["prediction"]
        predicted = _predicted(outputs, schema)
        return {name: predicted[:, i] for i, name in enumerate(names)}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        return as_arrays(self.values(outputs.double(), schema))

    def _mean_loss(self, batch: Batch) -> Tensor:
        return (self.loss(batch.outputs, batch.targets, "none") * batch.weights).mean()

    def _mean_error(self, size: Callable[[Tensor], Tensor], batch: Batch) -> Tensor:
        errors = _by_row(
            lambda said, truly: size(said - truly), self.link.means(batch.outputs), batch.targets
        )
        return (errors * batch.weights).mean()

    def _deviances(self, one: Predictions) -> Vector:
        if not self.link.power:
            return np.asarray(np.square(one.outputs - one.targets))
        said, truly = (torch.tensor(each, dtype=torch.float64) for each in (one.outputs, one.targets))
        return deviances(said.log(), truly, self.link.power).numpy()


def _predicted(outputs: Tensor, schema: Schema) -> Tensor:
    """The expected labels in their own units. One that no member has below 0 is not predicted below it."""
    values = _unscaled(link_of(schema).means(outputs), schema)
    floors = [label.never_negative for label in schema.labels] or [schema.never_negative]
    return (
        values.maximum(values.new_tensor([0 if f else -torch.inf for f in floors])) if any(floors) else values
    )


def _unscaled(values: Tensor, schema: Schema) -> Tensor:
    """The constants are tensors, since the exporter to ONNX rounds a Python float to single precision."""
    pairs = [(label.scale, label.mean) for label in schema.labels]
    scales, means = values.new_tensor(pairs or [(schema.target_scale, schema.target_origin)]).T
    return torch.add(values * scales, means)


def _by_row(loss: Callable[[Tensor, Tensor], Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
    return loss(outputs[:, 0], targets) if targets.ndim == 1 else mean_over_labels(loss, outputs, targets)


def _mean_over_rows(
    values: Callable[[Predictions], Vector], predictions: Predictions, seed: int | None
) -> Measurement:
    """One label needs no bootstrap. Several labels may each have rows of their own."""
    if predictions.targets.ndim == 1:
        return by_row(values)(predictions, seed)
    return by_bootstrap(over_labels(lambda one: partial(weighted_mean, values=values(one))))(
        predictions, seed
    )


def _absolute_errors(one: Predictions) -> Vector:
    return np.asarray(np.abs(one.outputs - one.targets))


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
