"""Smooth stand-ins for the metrics, whose gradients steering follows. Lower is better."""

import torch
from torch import Tensor
from torch.nn import functional

from alphatune.member.learning.loss import Loss

_AUC_ROWS = 2000


def surrogate(metric: str, loss: Loss, outputs: Tensor, targets: Tensor) -> Tensor:
    if metric == "loss":
        return loss.per_row(outputs, targets).mean()
    if loss.regression:
        errors = outputs[:, 0] - targets
        return errors.abs().mean() if metric == "mae" else errors.square().mean()
    probabilities = outputs.softmax(dim=1)
    truly = functional.one_hot(targets, outputs.shape[1]).to(outputs.dtype)
    # Each count of the confusion matrix becomes its expectation under the predicted probabilities.
    hits, actual, claimed = (probabilities * truly).sum(dim=0), truly.sum(dim=0), probabilities.sum(dim=0)
    if metric == "accuracy":
        return -hits.sum() / len(targets)
    if metric == "auc":
        return -_soft_auc(outputs.log_softmax(dim=1), targets)
    whole = {"precision": claimed, "recall": actual, "f1": (actual + claimed) / 2}[metric]
    return -(hits / whole.clamp(min=1e-6))[actual > 0].mean()


def _soft_auc(scores: Tensor, targets: Tensor) -> Tensor:
    """The step "this positive outranks that negative" becomes a sigmoid, over a bounded number of pairs."""
    areas = []
    for label in targets.unique():  # type: ignore[no-untyped-call]
        positives, negatives = scores[targets == label, label], scores[targets != label, label]
        areas.append(torch.sigmoid(positives[:_AUC_ROWS, None] - negatives[:_AUC_ROWS]).mean())
    return torch.stack(areas).mean()
