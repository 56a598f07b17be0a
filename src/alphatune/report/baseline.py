"""How the model that a member ends with compares with the one that it uses today."""

from dataclasses import dataclass

from alphatune.records.flags import MEASURABLE
from alphatune.records.state import BASELINE
from alphatune.report.models import yours
from alphatune.report.notation import metric_name
from alphatune.report.verdicts import Scores, Verdict
from alphatune.terms import Metric

WRONG_UNIT = (
    "The baseline does worse than giving every row the average, so check that its column is in the label's "
    "unit."
)
_TITLES: dict[Verdict, str] = {
    "better": "Better than the model that you use today",
    "no different": "Not measurably different from the model that you use today",
    "worse": "Worse than the model that you use today",
    "undefined": "No verdict on the model that you use today",
}


@dataclass(frozen=True)
class AgainstBaseline:
    verdict: Verdict
    title: str
    sentence: str


def against_baseline(own: Scores) -> AgainstBaseline | None:
    """The verdict goes by the tuned metric, or by the nearest that a baseline of decisions or ranks has."""
    if BASELINE not in own.assessment.scores:
        return None
    *others, tuned = own.metrics
    ranked = [tuned, Metric.named("loss"), Metric.named("f1"), *others]
    deciding = next((each for each in ranked if own.value(BASELINE, each.name) is not None), tuned)
    figures = ", and ".join(
        f"its {metric_name(each.name)} is {own.written(own.final, each)} against "
        f"{own.written(BASELINE, each)}"
        for each in dict.fromkeys([deciding, *others])
        if each == deciding or own.value(BASELINE, each.name) is not None
    )
    verdict = own.against(BASELINE, deciding)
    sentence = f"This compares {yours(own.names[own.final])} with your baseline: {figures}."
    r2, error = own.value(BASELINE, "r2"), own.assessment.errors[BASELINE].get("r2")
    if r2 is not None and r2 + MEASURABLE * (error or 0.0) < 0:
        sentence += f" {WRONG_UNIT}"
    return AgainstBaseline(verdict, _TITLES[verdict], sentence)
