"""Multi-label: one logit for each label, trained by binary cross-entropy.

Every score is that of a label's yes, averaged over the labels for which the member's rows define it.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks import binary
from alphatune.tasks.binary import DENOMINATORS, Denominator, Mask
from alphatune.tasks.measurement import Predictions, Statistic, by_bootstrap, over_labels, weighted_mean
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

_Soft = Callable[[Tensor, Tensor, Tensor], Tensor]
"""A function from one label's logits, truths and row weights to its smooth score. Lower is better."""


class MultiLabel:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "accuracy": _metric(_accuracy, _soft_error_rate),
            **{name: _share_of_hits(denominator) for name, denominator in DENOMINATORS.items()},
            "auc": _ranking(binary.auc, binary.soft_auc),
            "average_precision": _ranking(binary.average_precision, binary.soft_average_precision),
            "calibration_error": _metric(
                lambda one: binary.calibration_error(binary.sigmoid(one.outputs), one.targets == 1),
                lambda logits, *rest: binary.soft_calibration_error(logits.sigmoid(), *rest),
            ),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        losses = mean_over_labels(
            lambda logits, yes: functional.softplus(logits) - yes * logits, outputs, targets
        )
        return reduced(losses, reduction)

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        return shared_among_labels(binary.sigmoid(outputs) - targets, targets)

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, Vector]:
        return outputs.double().cpu().numpy(), targets.double().cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {f"probability_{label.name}": outputs[:, i].sigmoid() for i, label in enumerate(schema.labels)}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        said = _decided(outputs.double().cpu().numpy(), thresholds).astype(int)
        decisions = {f"prediction_{label.name}": said[:, i] for i, label in enumerate(schema.labels)}
        return decisions | as_arrays(self.values(outputs.double(), schema))


def _decided(logits: Vector, thresholds: Thresholds) -> Mask:
    """The labels that `predict` gives and that the scores count."""
    return binary.sigmoid(logits) >= np.array(thresholds or 0.5)


def _metric(statistic: Callable[[Predictions], Statistic], soft: _Soft) -> BuiltInMetric:
    def surrogate(batch: Batch) -> Tensor:
        return torch.stack(
            [soft(one.outputs, one.targets == 1, one.weights) for one in batch.by_label()]
        ).mean()

    return BuiltInMetric(by_bootstrap(over_labels(statistic)), surrogate)


def _ranking(score: Callable[[Vector, Mask], Statistic], soft: _Soft) -> BuiltInMetric:
    def lower_is_better(logits: Tensor, truly: Tensor, weights: Tensor) -> Tensor:
        return -soft(logits, truly, weights) if truly.any() and not truly.all() else 0 * logits.sum()

    return _metric(lambda one: score(one.outputs, one.targets == 1), lower_is_better)


def _share_of_hits(denominator: Denominator) -> BuiltInMetric:
    return _metric(
        lambda one: binary.share_of_hits(
            denominator, _decided(one.outputs, one.thresholds), one.targets == 1
        ),
        lambda logits, *rest: -binary.soft_share_of_hits(denominator, logits.sigmoid(), *rest),
    )


def _accuracy(one: Predictions) -> Statistic:
    return partial(weighted_mean, values=_decided(one.outputs, one.thresholds) == one.targets)


def _soft_error_rate(logits: Tensor, truly: Tensor, weights: Tensor) -> Tensor:
    return (torch.where(truly, -logits, logits).sigmoid() * weights).mean()


SCORES: ScoreKind = MultiLabel()
