"""Flags: what a reader of the result should know before acting on it."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Literal

from typing_extensions import TypedDict

from alphatune.mechanism import guard
from alphatune.mechanism.rules import impartial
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
]
SCORE_FLAGS: frozenset[FlagKind] = frozenset({"as-good-alone", "no-gain"})
"""These rest on a member's raw scores, so they are for that member and the operator only."""

MEASURABLE = 2
"""A gap counts when it exceeds this many standard errors."""


class Flag(TypedDict):
    kind: FlagKind
    member: str | None
    """None when it concerns the whole market."""


def raised(state: LedgerState) -> list[Flag]:
    """All that the books show so far; they need not be settled, only appraised."""
    found = [Flag(kind=kind, member=None) for kind in _market_flags(state)]
    rounds, members = state.appraisal_rounds, state.terms.members
    stretches = {
        name: own for name in members if (own := [r.stretch[name] for r in rounds if name in r.stretch])
    }
    found += [Flag(kind="treats-shadows-differently", member=name) for name in guard.suspects(stretches)]
    for k, name in enumerate(members):
        found += [Flag(kind=kind, member=name) for kind in _member_flags(state, k, name)]
    return found


def tuning_metric(terms: Terms) -> Metric:
    """The metric by which a member's three models are compared: the one that tuning pursued."""
    return terms.tuning.objective


def measurably_beats(assessment: Assessment, model: str, rival: str, metric: Metric) -> bool | None:
    """Whether `model`, the last one assessed, is better than `rival` beyond noise. None if undefined."""
    ours, theirs = (assessment.scores.get(name, {}).get(metric.name) for name in (model, rival))
    error = assessment.gap_errors.get(rival, {}).get(metric.name)
    if ours is None or theirs is None or error is None:
        return None
    return metric.as_loss(theirs) - metric.as_loss(ours) > MEASURABLE * error


def _market_flags(state: LedgerState) -> Iterator[FlagKind]:
    appraisal = state.appraisal
    benefit, error, places = appraisal.benefit, appraisal.error, range(len(state.terms.members))
    if state.terms.appraisal.method == "first-order":
        yield "first-order"
    if all(benefit[i][k] < 0 for i in places for k in places if i != k):
        yield "all-benefit-negative"
    # A member's help to the others is a sum over their independent validation rows. Three standard
    # errors, not two, because every pair of members is compared.
    helped = [sum(benefit[i][k] for k in places if k != i) for i in places]
    variance = [sum(error[i][k] ** 2 for k in places if k != i) for i in places]
    if all(
        (helped[i] - helped[j]) ** 2 <= 9 * (variance[i] + variance[j]) for i, j in combinations(places, 2)
    ):
        yield "within-noise"


def _member_flags(state: LedgerState, k: int, name: str) -> Iterator[FlagKind]:
    appraisal = state.appraisal
    benefit, error = appraisal.benefit, appraisal.error
    others = [i for i in range(len(benefit)) if i != k]
    harmed = sum(impartial.shown_harmful(benefit[k][i], error[k][i]) for i in others)
    noise = MEASURABLE * math.hypot(*(error[k][i] for i in others))
    if 2 * harmed > len(others) and sum(benefit[k][i] for i in others) < -noise:
        yield "harmful"
    if sum(impartial.help_given(benefit, k)) <= impartial.noise_floor(benefit, error, k):
        yield "not-helped"
    if assessment := state.assessments.get(name):
        metric = tuning_metric(state.terms)
        if measurably_beats(assessment, "delivered", "solo", metric) is False:
            yield "as-good-alone"
        if state.bids[name] and measurably_beats(assessment, "delivered", "fedavg", metric) is False:
            yield "no-gain"
