"""Flags: what a reader should know before acting on a result. Each format says when they are raised."""

from typing import Literal

from typing_extensions import TypedDict

from alphatune.protocol.messages import Assessment
from alphatune.terms import Metric, Terms

FlagKind = Literal[
    "treats-shadows-differently",
    "scales-updates",
    "replays-updates",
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


def tuning_metric(terms: Terms) -> Metric:
    """The metric by which a member's three models are compared: the one that tuning pursued."""
    return terms.tuning.objective


def measurably_beats(assessment: Assessment, model: str, rival: str, metric: Metric) -> bool | None:
    """Whether `model` is better than `rival` beyond noise, or None if that is undefined."""
    ours, theirs = (assessment.scores.get(name, {}).get(metric.name) for name in (model, rival))
    error = assessment.gap_error(model, rival, metric.name)
    if ours is None or theirs is None or error is None:
        return None
    return metric.as_loss(theirs) - metric.as_loss(ours) > MEASURABLE * error
