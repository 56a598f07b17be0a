"""Classification: one logit for each class, trained by cross-entropy.

Precision, recall and F1 are means over the classes among the member's own rows, and so is AUC, one class
against the rest. With two classes, average precision and calibration are those of the positive class. With
more, average precision is a mean like AUC, and calibration is that of each row's most probable class.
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
from alphatune.tasks.measurement import Predictions, Statistic, by_bootstrap, by_row
from alphatune.tasks.scores import Batch, BuiltInMetric, Reduction, ScoreKind, Thresholds, as_arrays


class Classification:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "accuracy": BuiltInMetric(by_row(_is_right), _soft_accuracy),
            **{name: _mean_of_classes(denominator) for name, denominator in DENOMINATORS.items()},
            "auc": BuiltInMetric(by_bootstrap(_auc), _soft_auc),
            "average_precision": BuiltInMetric(by_bootstrap(_average_precision), _soft_average_precision),
            "positive_recall": _of_positive_class(DENOMINATORS["recall"]),
            "positive_precision": _of_positive_class(DENOMINATORS["precision"]),
            "calibration_error": BuiltInMetric(by_bootstrap(_calibration_error), _soft_calibration_error),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        return functional.cross_entropy(outputs, targets, reduction=reduction)

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        # NumPy reduces a short first axis much faster than a short last one.
        by_class: NDArray[Any] = outputs.T.copy()
        by_class -= np.maximum.reduce(by_class)
        np.exp(by_class, out=by_class)
        by_class /= np.add.reduce(by_class)
        by_class[targets, np.arange(len(targets))] -= 1
        return by_class.T

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, NDArray[Any]]:
        return outputs.double().cpu().numpy(), targets.cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        probabilities = outputs.softmax(dim=1)
        return {f"probability_{name}": probabilities[:, i] for i, name in enumerate(schema.written_classes)}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        said = _decided(outputs.double().cpu().numpy(), schema.positive, thresholds)
        return {
            "prediction": np.array(schema.written_classes)[said],
            **as_arrays(self.values(outputs.double(), schema)),
        }


def probabilities_of(logits: Vector) -> Vector:
    return torch.from_numpy(logits).softmax(dim=1).numpy()


def _decided(logits: Vector, positive: int | None, thresholds: Thresholds) -> NDArray[Any]:
    """The class that `predict` gives and that the scores count."""
    if positive is None or not thresholds:
        return np.asarray(logits.argmax(axis=1))
    return np.where(probabilities_of(logits)[:, positive] >= thresholds[0], positive, 1 - positive)


def _said(predictions: Predictions) -> NDArray[Any]:
    return _decided(predictions.outputs, predictions.positive, predictions.thresholds)


def _is_right(predictions: Predictions) -> Vector:
    right: Vector = (_said(predictions) == predictions.targets).astype(np.float64)
    return right


def _mean_of_classes(denominator: Denominator) -> BuiltInMetric:
    def statistic(predictions: Predictions) -> Statistic:
        present = np.unique(predictions.targets)
        said, truly = _said(predictions)[:, None] == present, predictions.targets[:, None] == present
        by_class = binary.share_of_hits(denominator, said, truly)
        return lambda weights: np.nan_to_num(by_class(weights)).mean(axis=1)

    def surrogate(batch: Batch) -> Tensor:
        truly = _one_hot(batch)
        return -_soft_by_class(denominator, batch)[truly.sum(dim=0) > 0].mean()

    return BuiltInMetric(by_bootstrap(statistic), surrogate)


def _of_positive_class(denominator: Denominator) -> BuiltInMetric:
    """It is undefined with more than two classes, as no row is then positive."""

    def statistic(predictions: Predictions) -> Statistic:
        positive = predictions.positive
        return binary.share_of_hits(
            denominator, _said(predictions) == positive, predictions.targets == positive
        )

    return BuiltInMetric(
        by_bootstrap(statistic), lambda batch: -_soft_by_class(denominator, batch)[batch.positive]
    )


def _against_the_rest(
    score: Callable[[Vector, Mask], Statistic], predictions: Predictions, only: int | None = None
) -> Statistic:
    logs, targets = torch.from_numpy(predictions.outputs).log_softmax(dim=1).numpy(), predictions.targets
    parts = [
        score(logs[:, label], targets == label) for label in (np.unique(targets) if only is None else [only])
    ]
    return lambda weights: np.mean([part(weights) for part in parts], axis=0)


_auc = partial(_against_the_rest, binary.auc)


def _average_precision(predictions: Predictions) -> Statistic:
    return _against_the_rest(binary.average_precision, predictions, predictions.positive)


def _calibration_error(predictions: Predictions) -> Statistic:
    outputs, targets = torch.from_numpy(predictions.outputs), torch.from_numpy(predictions.targets)
    claimed, truly = _claims(outputs, targets, predictions.positive)
    return binary.calibration_error(claimed.numpy(), truly.numpy())


def _claims(logits: Tensor, targets: Tensor, positive: int | None) -> tuple[Tensor, Tensor]:
    """Each row's probability of the positive class, or else of its likeliest, and whether that is right."""
    if positive is None:
        highest, classes = logits.softmax(dim=1).max(dim=1)
        return highest, targets == classes
    return logits.softmax(dim=1)[:, positive], targets == positive


def _one_hot(batch: Batch) -> Tensor:
    return functional.one_hot(batch.targets, batch.outputs.shape[1]).to(batch.outputs.dtype)


def _soft_accuracy(batch: Batch) -> Tensor:
    hits = batch.outputs.softmax(dim=1) * _one_hot(batch) * batch.weights[:, None]
    return -hits.sum(dim=0).sum() / len(hits)


def _soft_by_class(denominator: Denominator, batch: Batch) -> Tensor:
    probabilities = batch.outputs.softmax(dim=1)
    return binary.soft_share_of_hits(denominator, probabilities, _one_hot(batch), batch.weights[:, None])


def _soft_against_the_rest(
    score: Callable[[Tensor, Tensor, Tensor], Tensor], batch: Batch, only: int | None = None
) -> Tensor:
    logs = batch.outputs.log_softmax(dim=1)
    labels = sorted(set(batch.targets.tolist())) if only is None else [only]
    return -torch.stack(
        [score(logs[:, label], batch.targets == label, batch.weights) for label in labels]
    ).mean()


_soft_auc = partial(_soft_against_the_rest, binary.soft_auc)


def _soft_average_precision(batch: Batch) -> Tensor:
    return _soft_against_the_rest(binary.soft_average_precision, batch, batch.positive)


def _soft_calibration_error(batch: Batch) -> Tensor:
    return binary.soft_calibration_error(
        *_claims(batch.outputs, batch.targets, batch.positive), batch.weights
    )


SCORES: ScoreKind = Classification()
