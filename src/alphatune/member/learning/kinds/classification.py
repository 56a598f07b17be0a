"""Classification: one logit for each class, trained by cross-entropy.

Precision, recall and F1 are means over the classes among the member's own rows, and so is AUC, one class
against the rest.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alphatune.mechanism.simplex import Vector
from alphatune.member.learning.kinds.base import BuiltInMetric, Reduction
from alphatune.member.learning.measurement import Statistic, by_bootstrap, by_row
from alphatune.schema import Schema

_AUC_ROWS = 2000

_Denominator = Callable[[Any, Any], Any]
"""What a class's hits are divided by, given its rows and the rows that are predicted to be in it."""


class Classification:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {
            "accuracy": BuiltInMetric(by_row(_is_right), _soft_accuracy),
            "f1": _share_of_hits(lambda actual, claimed: (actual + claimed) / 2),
            "precision": _share_of_hits(lambda _, claimed: claimed),
            "recall": _share_of_hits(lambda actual, _: actual),
            "auc": BuiltInMetric(by_bootstrap(_auc), _soft_auc),
        }

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        return functional.cross_entropy(outputs, targets, reduction=reduction)

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, NDArray[Any]]:
        return outputs.double().cpu().numpy(), targets.cpu().numpy()

    def columns(self, outputs: Tensor, schema: Schema) -> dict[str, NDArray[Any]]:
        probabilities = outputs.double().softmax(dim=1).cpu().numpy()
        return {
            "prediction": np.array(schema.classes)[probabilities.argmax(axis=1)],
            **{f"probability_{name}": probabilities[:, i] for i, name in enumerate(schema.classes)},
        }


def _is_right(logits: Vector, targets: NDArray[Any]) -> Vector:
    right: Vector = (logits.argmax(axis=1) == targets).astype(np.float64)
    return right


def _share_of_hits(denominator: _Denominator) -> BuiltInMetric:
    return BuiltInMetric(by_bootstrap(partial(_by_class, denominator)), partial(_soft_by_class, denominator))


def _by_class(denominator: _Denominator, logits: Vector, targets: NDArray[Any]) -> Statistic:
    present = np.unique(targets)
    truly, said = targets[:, None] == present, logits.argmax(axis=1)[:, None] == present

    def statistic(weights: Vector) -> Vector:
        # These are sums of whole numbers, so BLAS gives them exactly on any number of threads.
        hits, actual, claimed = weights @ (truly & said), weights @ truly, weights @ said
        score: Vector = (hits / np.maximum(denominator(actual, claimed), 0.5)).mean(axis=1)
        return score

    return statistic


def _auc(logits: Vector, targets: NDArray[Any]) -> Statistic:
    log_probabilities = torch.from_numpy(logits).log_softmax(dim=1).numpy()

    def against_the_rest(counts: Vector, label: int) -> Vector:
        scores, is_positive = log_probabilities[:, label], targets == label
        others = np.flatnonzero(~is_positive)
        others = others[np.argsort(scores[others], kind="stable")]
        lowest = np.zeros((len(others) + 1, counts.shape[1]))
        np.cumsum(counts[others], axis=0, out=lowest[1:])
        # A positive outranks the others below it, and half of those that it ties with.
        below = np.searchsorted(scores[others], scores[is_positive], side="left")
        up_to = np.searchsorted(scores[others], scores[is_positive], side="right")
        positives = counts[is_positive]
        outranked = (positives * (lowest[below] + lowest[up_to])).sum(axis=0) / 2
        area: Vector = outranked / (positives.sum(axis=0) * lowest[-1])
        return area

    def statistic(weights: Vector) -> Vector:
        counts = np.ascontiguousarray(weights.T)
        area: Vector = np.mean([against_the_rest(counts, label) for label in np.unique(targets)], axis=0)
        return area

    return statistic


def _expected_counts(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's hits, rows and predicted rows, as expectations under the predicted probabilities."""
    probabilities = logits.softmax(dim=1)
    truly = functional.one_hot(targets, logits.shape[1]).to(logits.dtype)
    return (probabilities * truly).sum(dim=0), truly.sum(dim=0), probabilities.sum(dim=0)


def _soft_accuracy(logits: Tensor, targets: Tensor) -> Tensor:
    return -_expected_counts(logits, targets)[0].sum() / len(targets)


def _soft_by_class(denominator: _Denominator, logits: Tensor, targets: Tensor) -> Tensor:
    hits, actual, claimed = _expected_counts(logits, targets)
    whole: Tensor = denominator(actual, claimed)
    return -(hits / whole.clamp(min=1e-6))[actual > 0].mean()


def _soft_auc(logits: Tensor, targets: Tensor) -> Tensor:
    """The step "this positive outranks that negative" becomes a sigmoid, over a bounded number of pairs."""
    scores, areas = logits.log_softmax(dim=1), []
    for label in targets.unique():  # type: ignore[no-untyped-call]
        positives, negatives = scores[targets == label, label], scores[targets != label, label]
        areas.append(torch.sigmoid(positives[:_AUC_ROWS, None] - negatives[:_AUC_ROWS]).mean())
    return -torch.stack(areas).mean()
