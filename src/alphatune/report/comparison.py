"""A member's three models against each other, and which of them to deploy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from alphatune.protocol.messages import Assessment
from alphatune.records.flags import measurably_beats, tuning_metric
from alphatune.report.notation import MODELS, direction, headline, metric_name, score
from alphatune.terms import Metric, Terms
from alphatune.wording import listing

Verdict = Literal["better", "worse", "within noise", "undefined"]

_RELATIONS: dict[Verdict, str] = {
    "better": "is measurably better than",
    "worse": "is measurably worse than",
    "within noise": "is within noise of",
    "undefined": "cannot be compared with",
}


@dataclass(frozen=True)
class Advice:
    model: str | None
    """None when no model has a score."""
    reasons: list[str]


def verdict(assessment: Assessment, model: str, rival: str, metric: Metric) -> Verdict:
    """How `model`, the last one assessed, stands against `rival` by the paired error of their gap."""
    beats = measurably_beats(assessment, model, rival, metric)
    if beats is None:
        return "undefined"
    if beats:
        return "better"
    reverse = Metric(name=metric.name, maximize=not metric.maximize)
    return "worse" if measurably_beats(assessment, model, rival, reverse) else "within noise"


def compared(assessment: Assessment, model: str, rivals: Sequence[str], metric: Metric) -> str:
    def named(which: str) -> str:
        value = assessment.scores.get(which, {}).get(metric.name)
        return f"the {MODELS[which]} model ({score(value, metric.name)})"

    verdicts = {rival: verdict(assessment, model, rival, metric) for rival in rivals}
    relations = [
        f"{_RELATIONS[found]} {listing([named(rival) for rival in rivals if verdicts[rival] == found])}"
        for found in dict.fromkeys(verdicts.values())
    ]
    return f"On {metric_name(metric.name)} ({direction(metric)}), {named(model)} {listing(relations)}."


def _best_model(assessment: Assessment, metric: Metric, then: Metric) -> str | None:
    """A tie goes by the second metric, and after that to the model that owes least to the others."""

    def loss(model: str, by: Metric) -> float:
        value = assessment.scores.get(model, {}).get(by.name)
        return math.inf if value is None else by.as_loss(value)

    scored = [model for model in MODELS if loss(model, metric) < math.inf]
    return min(scored, key=lambda model: (loss(model, metric), loss(model, then)), default=None)


def advice(terms: Terms, assessment: Assessment) -> Advice:
    metric, other = tuning_metric(terms), headline(terms)
    if not (model := _best_model(assessment, metric, other)):
        return Advice(
            None, [f"None of the three has a defined {metric_name(metric.name)} on your test rows."]
        )
    reasons = [
        f"No other does better on your test {metric_name(metric.name)}, the metric that was tuned.",
        compared(assessment, "delivered", ("solo", "fedavg"), metric),
    ]
    dissent = _best_model(assessment, other, metric)
    if dissent and assessment.scores[dissent][other.name] != assessment.scores[model][other.name]:
        reasons.append(
            f"If {metric_name(other.name)} matters more to you, deploy the {MODELS[dissent]} model."
        )
    return Advice(model, reasons)
