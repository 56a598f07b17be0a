"""Which one model a member should use, if its scores support any, and what that model finds."""

import math
import shlex
from dataclasses import dataclass

from alphatune.records.flags import MEASURABLE, tuning_metric
from alphatune.report.baseline import against_baseline
from alphatune.report.models import FINAL, FREE, OWN, USABLE, yours
from alphatune.report.notation import metric_name, number, percent
from alphatune.report.verdicts import Scores
from alphatune.schema import Schema
from alphatune.wording import counted

_AT_RANDOM = 0.5, "ranking the rows at random"
_WITHOUT_A_MODEL = {"r2": (0.0, "giving every row the average"), "auc": _AT_RANDOM, "c_index": _AT_RANDOM}
"""By metric, the score that needs no model, and how it is had."""
_UNTUNED = {"fedavg": FREE, "delivered": FINAL}


@dataclass(frozen=True)
class Advice:
    title: str
    reason: str
    model: str | None = None
    """The stored model to use, or None if no model can be recommended."""
    command: str = ""


UNSCORED = Advice(
    "Your final model has not been scored",
    "You were absent when the market settled, so these scores are from your preview. Your node gets the "
    "final model and scores it when it returns.",
)


def advice(own: Scores, member: str) -> Advice:
    """A personal model was chosen on validation rows, so only a measurably better one displaces it."""
    tuned = metric_name(tuning_metric(own.terms).name)
    if (today := against_baseline(own)) and today.verdict == "worse":
        doubt = "If it was trained on these rows, that flatters it, so compare them on later rows."
        return Advice(
            "Keep the model that you use today", f"It is measurably better on your test rows. {doubt}"
        )
    if not (scored := [model for model in USABLE if _loss(own, model) < math.inf]):
        return Advice("No model can be recommended", f"None of your models has a defined {tuned}.")
    if not (usable := [model for model in scored if not _shortfall(own, model, 0)]):
        best = _shortfall(own, min(scored, key=lambda model: _loss(own, model)), 0)
        return Advice("No model can be recommended", f"Even the best of them by {tuned} is no better {best}")
    reason = f"It has the best {tuned} of your models"
    if len(usable) < len(scored):
        reason += " that beat having no model"
    if "personal" in usable:
        usable = [model for model in usable if own.against(model) == "worse"] or ["personal"]
    model = min(usable, key=lambda model: _loss(own, model))
    if model == "personal":
        reason = "It was chosen on your validation rows, and none of your other models is measurably better"
    doubt = _shortfall(own, model, MEASURABLE)
    caution = f" But try it on more rows first, since it is not measurably better {doubt}" * bool(doubt)
    command = ["alphatune", "predict", "DIR", "FILE", "--member", member, "--model", model]
    if ":" in (factory := own.terms.task.model or ""):
        command += ["--factory", factory]
    return Advice(f"Use {_called(own, model)}", f"{reason}.{caution}", model, shlex.join(command))


def what_it_finds(own: Scores, model: str, schema: Schema, split: str) -> str:
    """How much of a rare class the model finds, if the member has enough rows of that class to tell."""
    count, recall = own.assessment.positives, own.value(model, "positive_recall")
    if not schema.has_rare_class or schema.positive is None or count is None:
        return ""
    of_class = f"{counted(count, f'{split} row')} of class {schema.classes[schema.positive]}"
    if own.has_few_positives or recall is None:
        return f"You have {of_class}, which is too few to say how much of that class it finds."
    low, high = _wilson_interval(recall, count)
    said = (
        f"It finds {percent(recall, 0)} of your {of_class}, so expect it to find between "
        f"{percent(low, 0)} and {percent(high, 0)} of such rows."
    )
    if recall and (precision := own.value(model, "positive_precision")):
        said += f" Of the rows that it flags, {percent(precision, 0)} are right."
    return said


def _called(own: Scores, model: str) -> str:
    if model == "personal" and own.ends_alone:
        return yours(OWN)
    return yours(own.names[model]) if model in own.names else f"the {_UNTUNED[model]} without fine-tuning"


def _loss(own: Scores, model: str) -> float:
    metric = tuning_metric(own.terms)
    value = own.value(model, metric.name)
    return math.inf if value is None else metric.as_loss(value)


def _shortfall(own: Scores, model: str, errors: float) -> str:
    """The end of a sentence, unless the model beats having none by so many standard errors."""
    for metric, (level, way) in _WITHOUT_A_MODEL.items():
        value, error = own.value(model, metric), own.assessment.errors[model].get(metric) or 0.0
        if value is not None and not own.is_too_rough(metric) and value - errors * error <= level:
            return f"than {way}: its {metric_name(metric)} is {number(value)}, against {level:g}."
    return ""


def _wilson_interval(share: float, count: int) -> tuple[float, float]:
    """It reaches two standard errors, and stays wide where every row or no row was found."""
    pull = MEASURABLE**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max(0.0, (share + pull / 2 - reach) / (1 + pull)), min(
        1.0, (share + pull / 2 + reach) / (1 + pull)
    )
