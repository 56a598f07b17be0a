"""What flagging the rows above a threshold would bring, and what the rivals find with as many flags."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from alphatune.mechanism.vectors import Vector
from alphatune.records.state import BASELINE
from alphatune.report.models import FINAL, OWN
from alphatune.tasks.evidence import Outcome

_SHARES = np.array([1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90]) / 100
_FEWEST_FLAGGED = 5


class TradeOff(NamedTuple):
    outcome: str
    threshold: float
    is_in_use: bool
    flagged: float
    """The share of the rows whose prediction is at least the threshold."""
    mean: float
    """The mean outcome of those rows, which for a chance is the precision."""
    found: float | None
    """Their share of all the positive rows, which is the recall, or of the total of a count or an amount."""
    false_alarms: float | None
    """Their share of the rows that are not positive."""
    found_by_own_model: float | None
    found_by_baseline: float | None


def has_total(outcome: Outcome) -> bool:
    return bool(outcome.observed.min() >= 0 and (outcome.weights * outcome.observed).any())


def found_by(outcome: Outcome, flagged: Vector) -> Vector:
    """The share of the outcome's total that lies in these shares of the rows, the highest predictions first.

    It is the curve of true against false positives, once each row counts as both.
    """
    weights = np.concatenate([outcome.weights * outcome.observed, outcome.weights])
    rows, found, _ = roc_curve(
        np.repeat([1, 0], len(outcome.weights)), np.tile(outcome.predicted, 2), sample_weight=weights
    )
    return np.asarray(np.interp(flagged, rows, found))


def trade_offs(by_model: Mapping[str, Outcome]) -> list[TradeOff]:
    """The thresholds are rounded before they are tried, so that `predict --threshold` flags the same rows."""
    final = by_model[FINAL]
    weights, observed, known = final.weights, final.observed, final.predicted[final.weights > 0]
    cuts = np.quantile(known, 1 - _SHARES[_SHARES * len(known) >= _FEWEST_FLAGGED])
    digits = 2 - int(np.floor(np.log10(known.std() or 1)))
    rounded = {float(f"{cut:.2g}" if final.is_chance and cut < 0.9 else round(cut, digits)) for cut in cuts}
    thresholds = sorted(rounded | {*filter(None, [final.threshold])}, reverse=True)
    # The weight of the rows that reach each threshold, their outcomes, and the rest of them.
    sums = np.array(
        [[(w * (final.predicted >= t)).sum() for w in (weights, weights * observed)] for t in thresholds]
    )
    sums = sums.reshape(-1, 2)
    shares, total, others = (
        sums[:, 0] / weights.sum(),
        (weights * observed).sum(),
        (weights * (1 - observed)).sum(),
    )
    rivals = {
        name: found_by(each, shares) for name, each in by_model.items() if name != FINAL and has_total(final)
    }
    return [
        TradeOff(
            final.title,
            threshold,
            threshold == final.threshold,
            float(shares[i]),
            float(hits / flagged) if flagged else float("nan"),
            float(hits / total) if has_total(final) else None,
            float((flagged - hits) / others) if final.is_chance and others else None,
            *(float(rivals[name][i]) if name in rivals else None for name in (OWN, BASELINE)),
        )
        for i, (threshold, (flagged, hits)) in enumerate(zip(thresholds, sums, strict=True))
        if flagged or threshold == final.threshold
    ]
