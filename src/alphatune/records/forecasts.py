"""Each member's forecast, worked out from its own preview and from what the ledger shows everyone."""

import math
from dataclasses import dataclass

import numpy as np
from typing_extensions import TypedDict

from alphatune.mechanism import forecast as arithmetic
from alphatune.mechanism.forecast import Range, Signs
from alphatune.records.flags import MEASURABLE
from alphatune.records.state import LedgerState
from alphatune.schema import SMALL_VALIDATION

_DIGITS = 4
"""A forecast is rounded, so that `verify` gets the same on any machine."""


class Gain(TypedDict):
    """The expected fall in a member's test loss, as a share of its solo model's, and the range of that."""

    gain: float
    low: float
    high: float


@dataclass(frozen=True)
class Forecast:
    signs: Signs
    gain: Range
    improvements: dict[str, Range]
    """By metric, how much better the score should be, in the metric's own unit."""


def forecast(state: LedgerState, name: str) -> Forecast | None:
    """It is None if the preview is sealed or has no learning curve, as in the runs of earlier releases."""
    if not (preview := state.previews.get(name)) or preview.curve is None:
        return None
    own, errors, rows = preview.scores["solo"], preview.errors["solo"], state.agreed.rows[name]
    loss, free = (
        own.get("loss") or 0.0,
        preview.scores["personal" if preview.personal else "fedavg"].get("loss"),
    )
    if loss <= 0:
        return None
    signs = Signs(
        curve=preview.curve,
        lead=math.log(loss / free) if free and free > 0 else 0.0,
        noise=(errors.get("loss") or 0.0) / loss,
        rows=rows.train,
        rows_on_offer=_rows_on_offer(state, name),
        test_noise=math.sqrt(rows.validation / max(rows.test, 1)),
        is_private=bool(state.terms.privacy),
    )
    fall = arithmetic.fall(signs)
    improvements = {
        metric: arithmetic.improvement(metric, score, (errors.get(metric) or 0.0) * signs.test_noise, fall)
        for metric, score in own.items()
        if metric in arithmetic.IMPROVEMENTS and score is not None
    }
    return Forecast(
        signs, fall.through(lambda each: round(arithmetic.gain(each), _DIGITS) + 0.0), improvements
    )


def gains(state: LedgerState) -> dict[str, Gain]:
    found = {name: each.gain for name in state.terms.members if (each := forecast(state, name))}
    return {name: Gain(gain=each.expected, low=each.low, high=each.high) for name, each in found.items()}


def _rows_on_offer(state: LedgerState, name: str) -> float:
    """The others' rows, less those that harm the member, that it holds too, or that its start has learnt.

    New rows count only as far as their help was seen. A few validation rows cannot show that there is none.
    """
    agreed, members = state.agreed, state.terms.members
    benefit, error = (matrix[members.index(name)] for matrix in state.appraisal.by_member_helped)
    unoffered = {name, *state.unappraised}
    lacked = np.array(
        [(i not in unoffered) * (1 - agreed.overlap.get(i, {}).get(name, 0.0)) for i in members]
    )
    every = lacked * [agreed.rows[i].train for i in members]
    new = lacked * [agreed.new_rows.get(i, agreed.rows[i].train) for i in members]
    is_rough, helping = (
        agreed.rows[name].validation < SMALL_VALIDATION,
        new * (benefit >= -MEASURABLE * error),
    )
    given, noise = math.fsum(helping * benefit), math.hypot(*helping * error)
    seen = arithmetic.share_seen_to_help(given, noise)
    counted = max(seen * math.fsum(helping), is_rough * arithmetic.SHARE_IN_DOUBT * math.fsum(new))
    return counted + (0.0 if state.terms.start_held_by(name) else math.fsum(every - new))
