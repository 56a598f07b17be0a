"""Scores for one question of yes or no, which classes and labels share, and their smooth stand-ins.

scikit-learn scores one set of row weights at a time, and a bootstrap has 200. These score all at once, and
tests compare them with scikit-learn's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.tasks.measurement import Statistic

PAIRED_ROWS = 2000
"""A stand-in that compares rows in pairs takes at most this many on each side."""
_BINS = 10

Mask = NDArray[np.bool_]
Denominator = Callable[[Any, Any], Any]
"""What the hits are divided by, given the rows that are positive and the rows that are predicted to be."""

DENOMINATORS: dict[str, Denominator] = {
    "f1": lambda actual, claimed: (actual + claimed) / 2,
    "precision": lambda _, claimed: claimed,
    "recall": lambda actual, _: actual,
}


def sigmoid(logits: Vector) -> Vector:
    return torch.from_numpy(logits).sigmoid().numpy()


def share_of_hits(denominator: Denominator, said: Mask, truly: Mask) -> Statistic:
    """F1, precision or recall, of each column if there are several. Flagging nothing scores 0."""

    def statistic(weights: Vector) -> Vector:
        # These sums are exact, so BLAS gives the same on any number of threads.
        hits, actual, claimed = weights @ (truly & said), weights @ truly, weights @ said
        return np.where(actual > 0, hits / np.maximum(denominator(actual, claimed), 1e-30), np.nan)

    return statistic


def auc(scores: Vector, truly: Mask) -> Statistic:
    others = np.flatnonzero(~truly)
    others = others[np.argsort(scores[others], kind="stable")]
    # A positive outranks the others below it, and half of those that it ties with.
    below = np.searchsorted(scores[others], scores[truly], side="left")
    up_to = np.searchsorted(scores[others], scores[truly], side="right")

    def statistic(weights: Vector) -> Vector:
        lowest, positives = running_totals(weights, others), weights[:, truly]
        outranked = (positives * (lowest[:, below] + lowest[:, up_to])).sum(axis=1) / 2
        area: Vector = outranked / (positives.sum(axis=1) * lowest[:, -1])
        return area

    return statistic


def average_precision(scores: Vector, truly: Mask) -> Statistic:
    """The mean, over the positives, of the precision among the rows that score at least as high."""
    order = np.argsort(-scores, kind="stable")
    positives = order[truly[order]]
    flagged = np.searchsorted(-scores[order], -scores[positives], side="right")
    hit = np.searchsorted(-scores[positives], -scores[positives], side="right")

    def statistic(weights: Vector) -> Vector:
        hits, own = running_totals(weights, positives), weights[:, positives]
        precisions = hits[:, hit] / np.maximum(running_totals(weights, order)[:, flagged], 1e-30)
        mean: Vector = (own * precisions).sum(axis=1) / hits[:, -1]
        return mean

    return statistic


def calibration_error(probabilities: Vector, truly: Mask) -> Statistic:
    """The mean gap between the predicted and the true share of positives, in ten equally full bins."""
    bins, gaps = _bins(probabilities), probabilities - truly
    members = [np.flatnonzero(bins == each) for each in np.unique(bins)]

    def statistic(weights: Vector) -> Vector:
        total = sum(np.abs((weights[:, rows] * gaps[rows]).sum(axis=1)) for rows in members)
        return np.asarray(total / weights.sum(axis=1))

    return statistic


def running_totals(weights: Vector, rows: NDArray[Any]) -> Vector:
    """Column k holds each sample's weight in the first k of these rows."""
    totals = np.zeros((len(weights), len(rows) + 1))
    # Torch adds them up twice as fast as NumPy.
    torch.cumsum(torch.from_numpy(weights.take(rows, axis=1)), 1, out=torch.from_numpy(totals[:, 1:]))
    return totals


def _bins(probabilities: Vector) -> NDArray[Any]:
    return np.searchsorted(np.quantile(probabilities, np.arange(1, _BINS) / _BINS), probabilities)


def soft_share_of_hits(
    denominator: Denominator, probabilities: Tensor, truly: Tensor, weights: Tensor
) -> Tensor:
    """The score with every count replaced by its expectation under the predicted probabilities."""
    claimed = probabilities * weights
    whole: Tensor = denominator((truly * weights).sum(dim=0), claimed.sum(dim=0))
    return (claimed * truly).sum(dim=0) / whole.clamp(min=1e-6)


def soft_auc(scores: Tensor, truly: Tensor, weights: Tensor) -> Tensor:
    """The step "this positive outranks that negative" becomes a sigmoid."""
    outranks = torch.sigmoid(scores[truly][:PAIRED_ROWS, None] - scores[~truly][:PAIRED_ROWS])
    counted = weights[truly][:PAIRED_ROWS, None] * weights[~truly][:PAIRED_ROWS]
    return (outranks * counted).mean() / counted.mean().clamp(min=1e-30)


def soft_average_precision(scores: Tensor, truly: Tensor, weights: Tensor) -> Tensor:
    """Each positive's rank among the positives and among the negatives becomes a sum of sigmoids."""
    own, counted = scores[truly][:PAIRED_ROWS], weights[truly][:PAIRED_ROWS]

    def above(side: Tensor) -> Tensor:
        theirs = weights[side][:PAIRED_ROWS]
        ranks = (torch.sigmoid(scores[side][:PAIRED_ROWS] - own[:, None]) * theirs).sum(dim=1)
        return ranks * weights[side].sum() / theirs.sum().clamp(min=1e-30)

    hits = above(truly) + counted / 2  # A row ties with itself, and counts in full.
    precisions = hits / (hits + above(~truly)).clamp(min=1e-6)
    return (counted * precisions).sum() / counted.sum().clamp(min=1e-30)


def soft_calibration_error(probabilities: Tensor, truly: Tensor, weights: Tensor) -> Tensor:
    """The calibration error itself, with every row held in its bin."""
    bins = torch.from_numpy(_bins(probabilities.detach().cpu().numpy())).to(probabilities.device)
    gaps = (probabilities - truly.to(probabilities.dtype)) * weights
    return torch.stack([gaps[bins == each].sum() for each in range(_BINS)]).abs().sum() / weights.sum()
