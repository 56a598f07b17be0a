"""Flags: what a reader should know before acting on a result, and when each is raised."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from alphatune.mechanism import cheating
from alphatune.mechanism.vectors import Vector
from alphatune.methods import appraisal_of
from alphatune.protocol.messages import Assessment
from alphatune.records.state import LedgerState
from alphatune.terms import Metric, Terms

FlagKind = Literal[
    "treats-shadows-differently",
    "within-noise",
    "all-benefit-negative",
    "first-order",
    "harmful",
    "not-helped",
    "as-good-alone",
    "no-gain",
    "offer-not-opened",
    # Only the results of formats 1 and 2 hold these two.
    "scales-updates",
    "replays-updates",
]
SCORE_FLAGS: frozenset[FlagKind] = frozenset({"as-good-alone", "no-gain"})
"""These rest on a member's raw scores, so they are for that member and the operator only."""

MEASURABLE = 2
"""A gap counts when it exceeds this many standard errors."""
_LONGER, _SHORTER = math.log(1.13), math.log(1.5)


class Flag(TypedDict):
    kind: FlagKind
    member: str | None
    """None when it concerns the whole market."""


def tuning_metric(terms: Terms) -> Metric:
    """The metric by which a member's models are compared: the one that tuning pursued."""
    return terms.tuning.objective


def measurably_beats(assessment: Assessment, model: str, rival: str, metric: Metric) -> bool | None:
    """Whether `model` is better than `rival` beyond noise, or None if that is undefined."""
    ours, theirs = (assessment.scores.get(name, {}).get(metric.name) for name in (model, rival))
    error = assessment.gap_error(model, rival, metric.name)
    if ours is None or theirs is None or error is None:
        return None
    return metric.as_loss(theirs) - metric.as_loss(ours) > MEASURABLE * error


def shown_harmful(benefit: float, error: float) -> bool:
    return benefit < -error


def flags(state: LedgerState) -> list[Flag]:
    """The flags that a ledger supports so far. It need not be settled, only appraised."""
    members = state.appraised_members
    benefit, error = _among_appraised(state)
    unopened = [name for name, absence in state.absent.items() if absence.phase == "reveal"]
    return [
        *(Flag(kind="offer-not-opened", member=name) for name in unopened),
        *(Flag(kind="treats-shadows-differently", member=name) for name in _suspects(state)),
        *(Flag(kind=kind, member=None) for kind in _market_flags(state, benefit, error)),
        *(
            Flag(kind=kind, member=name)
            for k, name in enumerate(members)
            for kind in _benefit_flags(benefit, error, k)
        ),
        *(Flag(kind=kind, member=name) for name in state.assessments for kind in _score_flags(state, name)),
    ]


def _among_appraised(state: LedgerState) -> tuple[Vector, Vector]:
    """Benefit and its error by the member helped, without those who were dropped before their previews."""
    benefit, error = state.appraisal.by_member_helped
    kept = np.ix_(*[[name not in state.unappraised for name in state.terms.members]] * 2)
    return (benefit[kept], error[kept]) if state.unappraised else (benefit, error)


def _suspects(state: LedgerState) -> list[str]:
    stretches = {
        name: own
        for name in state.terms.members
        if (own := [r.stretch[name] for r in state.appraisal_rounds if name in r.stretch])
    }
    return cheating.suspects(stretches, _LONGER, _SHORTER)


def _market_flags(state: LedgerState, benefit: Vector, error: Vector) -> Iterator[FlagKind]:
    benefit, error = _between_others(benefit), _between_others(error)
    if appraisal_of(state.terms).caveat:
        yield "first-order"
    if (benefit < 0).sum() == benefit.size - len(benefit):
        yield "all-benefit-negative"
    # A member's help to the others is a sum over their independent validation rows. Three standard
    # errors, not two, because every pair of members is compared.
    helped, variance = benefit.sum(axis=0), np.square(error).sum(axis=0)
    if (np.square(helped[:, None] - helped) <= 9 * (variance[:, None] + variance)).all():
        yield "within-noise"


def _between_others(matrix: Vector) -> Vector:
    return np.where(np.eye(len(matrix), dtype=bool), 0.0, matrix)


def _benefit_flags(benefit: Vector, error: Vector, k: int) -> Iterator[FlagKind]:
    given, its_error = np.delete(benefit[:, k], k), np.delete(error[:, k], k)
    if 2 * (given < -its_error).sum() > len(given) and math.fsum(given) < -MEASURABLE * math.hypot(
        *its_error
    ):
        yield "harmful"
    # The noise in the help that it gets is that of the others who are not shown to harm it.
    got, its_error = np.delete(benefit[k], k), np.delete(error[k], k)
    if math.fsum(got.clip(min=0)) <= MEASURABLE * math.hypot(*its_error[got >= -its_error]):
        yield "not-helped"


def _score_flags(state: LedgerState, name: str) -> Iterator[FlagKind]:
    """A member is judged on its personal model, if it has one, and otherwise on the delivered."""
    own, metric, paid = state.assessments[name], tuning_metric(state.terms), state.billed.transfers
    final, free = ("personal", "unpaid") if state.terms.personal.enabled else ("delivered", "fedavg")
    if measurably_beats(own, final, "solo", metric) is False:
        yield "as-good-alone"
    is_buyer = state.bids[name] if paid is None else name in paid
    if is_buyer and measurably_beats(own, final, free, metric) is False:
        yield "no-gain"
