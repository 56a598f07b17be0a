"""How a member's models compare, and which one it should use. All verdicts go by the tuned metric."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from alphatune.protocol.messages import Assessment
from alphatune.records.flags import measurably_beats, tuning_metric
from alphatune.report.notation import USABLE_MODELS, metric_name, model_name, score
from alphatune.report.tables import Cell, Table, score_cell
from alphatune.terms import Metric, Terms

Verdict = Literal["better", "no different", "worse", "undefined"]

_RELATIONS: dict[Verdict, str] = {
    "better": "is measurably better than",
    "no different": "is not measurably different from",
    "worse": "is measurably worse than",
    "undefined": "cannot be compared with",
}


@dataclass(frozen=True)
class Advice:
    model: str
    reason: str
    command: str


def baseline(terms: Terms) -> str:
    """The best model that needs no bid, against which taking part is judged."""
    return "unpaid" if terms.personal.enabled else "fedavg"


@dataclass(frozen=True)
class Scores:
    """One member's assessment, on validation rows in a preview and on test rows at the end."""

    terms: Terms
    metrics: Sequence[Metric]
    """The leading metrics, which end with the tuned one."""
    assessment: Assessment

    @property
    def final(self) -> str:
        """The model that the member ends with, to which all paired errors refer."""
        return next(model for model in ("personal", "delivered", "fedavg") if model in self.assessment.scores)

    def written(self, model: str, metric: Metric) -> str:
        return score(self.assessment.scores.get(model, {}).get(metric.name), metric.name)

    def against(self, rival: str, metric: Metric | None = None) -> Verdict:
        """How the final model stands against `rival`, by the paired error of their gap."""
        metric = metric or tuning_metric(self.terms)
        beats = measurably_beats(self.assessment, self.final, rival, metric)
        if beats is None:
            return "undefined"
        reverse = Metric(name=metric.name, maximize=not metric.maximize)
        loses = measurably_beats(self.assessment, self.final, rival, reverse)
        return "better" if beats else "worse" if loses else "no different"

    def sentence(self, rival: str, rows: str) -> str:
        """The verdict with its figures. `rows` is "test" or "validation"."""
        terms, (*others, tuned) = self.terms, self.metrics
        if (made := self.assessment.personal) and made.origin == rival == "solo":
            return "Your personal model is your solo model, since no shared one beat it on validation rows."

        def pair(metric: Metric) -> str:
            return f"{self.written(self.final, metric)} against {self.written(rival, metric)}"

        gloss = ", the best that you had before any bid" * (rival == "unpaid")
        also = "".join(f" Its {metric_name(metric.name)} is {pair(metric)}." for metric in others)
        return (
            f"On {rows} {metric_name(tuned.name)}, your {model_name(terms, self.final)} model "
            f"{_RELATIONS[self.against(rival)]} your {model_name(terms, rival)} model{gloss}: "
            f"{pair(tuned)}.{also}"
        )

    def advice(self, name: str) -> Advice | None:
        """The one model to use, or None if no model has a score.

        A personal model was chosen on validation rows already, so only a measurably better one displaces it.
        """
        metric, usable = tuning_metric(self.terms), [m for m in USABLE_MODELS if self._loss(m) < math.inf]
        reason = f"It has the best {metric_name(metric.name)} of your models."
        if "personal" in usable:
            usable = [model for model in usable if self.against(model) == "worse"] or ["personal"]
        if not usable:
            return None
        model = min(usable, key=self._loss)
        if model == "personal" and (made := self.assessment.personal):
            origin = model_name(self.terms, made.origin)
            source = (
                "your solo model" if made.origin == "solo" else f"the {origin} model, fine-tuned on your rows"
            )
            reason = f"It is {source}, and none of your other models is measurably better."
        command = ["alphatune", "predict", "DIR", "FILE", "--member", name, "--model", model]
        if ":" in (factory := self.terms.task.model or ""):
            command += ["--factory", factory]
        return Advice(model, reason, shlex.join(command))

    def table(self) -> Table:
        terms, scores, errors = self.terms, self.assessment.scores, self.assessment.errors
        models = [m for m in ("solo", "trees", "fedavg", "unpaid", "delivered", "personal") if m in scores]
        rivals = [m for m in ("solo", baseline(terms)) if m in scores and m != self.final]
        declared = {keys.metric: keys.objective for keys in (terms.appraisal, terms.tuning)}

        def row(metric: Metric) -> list[str | Cell]:
            name = metric.name
            cells = [score_cell(scores[model].get(name), errors[model].get(name), name) for model in models]
            return [metric_name(name), *cells, *(verdict_cell(self.against(r, metric)) for r in rivals)]

        verdicts = [f"{model_name(terms, self.final)} against {model_name(terms, rival)}" for rival in rivals]
        rows = [row(declared.get(name) or Metric.named(name)) for name in scores[self.final]]
        return Table("scores", ["metric", *(model_name(terms, model) for model in models), *verdicts], rows)

    def _loss(self, model: str) -> float:
        metric = tuning_metric(self.terms)
        value = self.assessment.scores.get(model, {}).get(metric.name)
        return math.inf if value is None else metric.as_loss(value)


def verdict_cell(verdict: Verdict) -> Cell:
    return Cell(verdict, style=verdict if verdict in ("better", "worse") else "")
