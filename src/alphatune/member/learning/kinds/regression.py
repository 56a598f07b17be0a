"""Regression: one output, trained by squared error on the standardised label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.simplex import Vector
from alphatune.member.learning.kinds.base import BuiltInMetric, Reduction
from alphatune.member.learning.measurement import Statistic, by_bootstrap, by_row
from alphatune.schema import Schema


class Regression:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "rmse": BuiltInMetric(by_bootstrap(_rmse), _squared_error),
            "mae": BuiltInMetric(by_row(lambda outputs, targets: np.abs(outputs - targets)), _absolute_error),
            "r2": BuiltInMetric(by_bootstrap(_r2), _squared_error),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        losses = (outputs[:, 0] - targets) ** 2
        return losses.mean() if reduction == "mean" else losses

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        return _unscaled(outputs[:, 0], schema), _unscaled(targets, schema)

    def columns(self, outputs: Tensor, schema: Schema) -> dict[str, NDArray[Any]]:
        return {"prediction": _unscaled(outputs[:, 0], schema)}


def _unscaled(values: Tensor, schema: Schema) -> Vector:
    return (values.double() * schema.target_scale + schema.target_mean).cpu().numpy()


def _mean(weights: Vector, values: Vector) -> Vector:
    mean: Vector = (weights * values).sum(axis=1) / len(values)
    return mean


def _rmse(outputs: Vector, targets: Vector) -> Statistic:
    return lambda weights: np.sqrt(_mean(weights, (outputs - targets) ** 2))


def _r2(outputs: Vector, targets: Vector) -> Statistic:
    centred, squared_errors = targets - targets[0], (outputs - targets) ** 2

    def statistic(weights: Vector) -> Vector:
        variance = _mean(weights, centred**2) - _mean(weights, centred) ** 2
        return np.where(
            variance > 1e-12 * centred.var(), 1 - _mean(weights, squared_errors) / variance, np.nan
        )

    return statistic


def _squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs[:, 0] - targets).square().mean()


def _absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs[:, 0] - targets).abs().mean()
