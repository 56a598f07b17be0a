"""A member's three models against each other, and which of them to deploy."""

from dataclasses import dataclass
from typing import Literal

from alphatune.protocol.messages import Assessment
from alphatune.records.findings import measurably_beats, yardstick
from alphatune.report.notation import MODELS, headline, metric_name, score
from alphatune.terms import Metric, Terms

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


def compared(assessment: Assessment, model: str, rival: str, metric: Metric) -> str:
    ours, theirs = (score(assessment.scores[m].get(metric.name), metric.name) for m in (model, rival))
    relation = _RELATIONS[verdict(assessment, model, rival, metric)]
    return (
        f"On {metric_name(metric.name)}, the {MODELS[model]} model ({ours}) "
        f"{relation} the {MODELS[rival]} model ({theirs})."
    )


def best_model(assessment: Assessment, metric: Metric) -> str | None:
    """A tie goes to the model that owes least to the others."""
    scores = {model: row.get(metric.name) for model, row in assessment.scores.items()}
    losses = {model: metric.as_loss(value) for model, value in scores.items() if value is not None}
    return min(losses, key=losses.__getitem__, default=None)


def advice(terms: Terms, assessment: Assessment) -> Advice:
    metric, other = yardstick(terms), headline(terms)
    if not (model := best_model(assessment, metric)):
        return Advice(
            None, [f"None of the three has a defined {metric_name(metric.name)} on your test rows."]
        )
    reasons = [f"It has the best {metric_name(metric.name)} on your test rows, the metric that was tuned."]
    reasons += [compared(assessment, "delivered", rival, metric) for rival in ("solo", "fedavg")]
    dissent = best_model(assessment, other)
    if dissent and assessment.scores[dissent][other.name] != assessment.scores[model][other.name]:
        reasons.append(f"If {metric_name(other.name)} matters more to you, {MODELS[dissent]} does best.")
    return Advice(model, reasons)
