"""How a member's models compare. All verdicts go by the tuned metric, unless they name another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from alphatune.protocol.messages import Assessment
from alphatune.records.flags import measurably_beats, tuning_metric
from alphatune.report import models
from alphatune.report.models import FINAL, FREE, yours
from alphatune.report.notation import metric_name, score
from alphatune.report.tables import Cell, Table, score_cell
from alphatune.terms import Metric, Terms
from alphatune.wording import listing

Verdict = Literal["better", "no different", "worse", "undefined"]

IN_WORDS: dict[Verdict, str] = {
    "better": "better",
    "no different": "within noise",
    "worse": "worse",
    "undefined": "undefined",
}
"""A gap that the rows cannot measure may still be real, so no page calls it no difference."""

STAND_IN = (
    "The free sample did not beat your own model on your validation rows, so your own stands in for it."
)
FEW_POSITIVES = 10
"""With fewer rows of the positive class, a score of finding that class gets no verdict."""
_OF_ALL_ROWS = ("loss", "accuracy", "calibration_error")

_RELATIONS: dict[Verdict, str] = {
    "better": "is measurably better than",
    "no different": "is not measurably different from",
    "worse": "is measurably worse than",
    "undefined": "cannot be compared with",
}
_TITLES: dict[str, dict[Verdict, str]] = {
    FINAL: {
        "better": "Taking part brought a gain",
        "no different": "Taking part brought no measurable gain",
        "worse": "Your final model is worse than one that you had for nothing",
    },
    FREE: {
        "better": "The free sample beats training alone",
        "no different": "The free sample is not measurably better than training alone",
        "worse": "Training alone beats the free sample",
    },
}


@dataclass(frozen=True)
class Scores:
    """One member's assessment, on validation rows in a preview and on test rows at the end."""

    terms: Terms
    metrics: Sequence[Metric]
    """The leading metrics, which end with the tuned one."""
    assessment: Assessment

    @property
    def final(self) -> str:
        """The stored model that the member ends with, to which all paired errors refer."""
        return models.last_of(self.assessment.scores)

    @property
    def models(self) -> dict[str, str]:
        """By the name on the pages, the stored model. The member ends with the last."""
        return models.shown(self.assessment.scores)

    @property
    def names(self) -> dict[str, str]:
        return {model: name for name, model in self.models.items()}

    @property
    def rivals(self) -> dict[str, str]:
        """The models that the member would have had anyway."""
        return {name: model for name, model in self.models.items() if model != self.final}

    @property
    def ends_alone(self) -> bool:
        """Whether the member ends with its own model, because no shared one did better."""
        return bool(self.assessment.personal and self.assessment.personal.origin == "solo")

    @property
    def own_stands_in(self) -> bool:
        """Whether the member's own model was the best that it had before the offers."""
        scores = self.assessment.scores
        return self.models[FREE] != "fedavg" and scores[self.models[FREE]] == scores["solo"]

    @property
    def has_few_positives(self) -> bool:
        return self.assessment.positives is not None and self.assessment.positives < FEW_POSITIVES

    def value(self, model: str, metric: str) -> float | None:
        return self.assessment.scores.get(model, {}).get(metric)

    def written(self, model: str, metric: Metric) -> str:
        return score(self.value(model, metric.name), metric.name)

    def is_too_rough(self, metric: str) -> bool:
        return self.has_few_positives and metric not in _OF_ALL_ROWS

    def against(self, rival: str, metric: Metric | None = None) -> Verdict:
        """How the final model stands against `rival`, by the paired error of their gap.

        A gap that is too small to show in the printed scores does not count, however small its error.
        """
        metric = metric or tuning_metric(self.terms)
        beats = measurably_beats(self.assessment, self.final, rival, metric)
        if beats is None or self.is_too_rough(metric.name):
            return "undefined"
        if self.written(self.final, metric) == self.written(rival, metric):
            return "no different"
        reverse = Metric(name=metric.name, maximize=not metric.maximize)
        loses = measurably_beats(self.assessment, self.final, rival, reverse)
        return "better" if beats else "worse" if loses else "no different"

    @property
    def gain(self) -> Verdict:
        """The least favourable verdict against the models that the member would have had anyway."""
        found = {self.against(rival) for rival in self.rivals.values()}
        least_first: tuple[Verdict, ...] = ("worse", "no different", "better", "undefined")
        return next(filter(found.__contains__, least_first))

    @property
    def title(self) -> str:
        return _TITLES[self.names[self.final]].get(self.gain, "No verdict")

    def comparison(self, rows: str) -> str:
        """The reasons for `gain`, and any leading metric that speaks against it. `rows` names the rows."""
        *others, tuned = self.metrics
        if self.ends_alone:
            return "You end with your own model, since no shared one beat it on your validation rows."
        by_verdict: dict[Verdict, list[str]] = {}
        for name, rival in self.rivals.items():
            by_verdict.setdefault(self.against(rival), []).append(yours(name))
        said = ", and ".join(
            f"{_RELATIONS[found]} {(' and ' if found in ('better', 'worse') else ' or ').join(names)}"
            for found, names in by_verdict.items()
        )
        against = (
            f" By {metric_name(metric.name)} it is measurably worse than {listing(beaten_by)}."
            for metric in others
            if self.gain != "worse"
            and (
                beaten_by := [yours(n) for n, m in self.rivals.items() if self.against(m, metric) == "worse"]
            )
        )
        subject = yours(self.names[self.final])
        return f"By {metric_name(tuned.name)} on {rows}, {subject} {said}.{''.join(against)}"

    def sentence(self, rival: str, rows: str) -> str:
        """One verdict with its figures. `rows` is "test" or "validation"."""
        *others, tuned = self.metrics
        if self.ends_alone and rival == "solo":
            return "No shared model beat your own model on your validation rows."

        def pair(metric: Metric) -> str:
            return f"{self.written(self.final, metric)} against {self.written(rival, metric)}"

        also = "".join(f" Its {metric_name(metric.name)} is {pair(metric)}." for metric in others)
        return (
            f"On {rows} {metric_name(tuned.name)}, {yours(self.names[self.final])} "
            f"{_RELATIONS[self.against(rival)]} {yours(self.names[rival])}: {pair(tuned)}.{also}"
        )

    def leading_table(self) -> Table:
        """The leading metrics of the three models, which stand under the verdict."""
        rows = [
            [
                f"{metric_name(metric.name)}, {'higher' if metric.maximize else 'lower'} is better",
                *(self.written(model, metric) for model in self.models.values()),
            ]
            for metric in self.metrics
        ]
        made, notes = self.assessment.personal, [STAND_IN] * self.own_stands_in
        if made and made.origin == "fedavg" and FINAL in self.models:
            notes.append(
                "The final model did not beat the free sample on your validation rows, so you end with that."
            )
        return Table("three", ["", *self.models], rows, note=" ".join(notes), is_compact=True)

    def table(self) -> Table:
        """Every metric of the three models."""
        declared = {keys.metric: keys.objective for keys in (self.terms.appraisal, self.terms.tuning)}

        def row(metric: Metric) -> list[str | Cell]:
            cells = [self._cell(model, metric.name) for model in self.models.values()]
            verdicts = [verdict_cell(self.against(rival, metric)) for rival in self.rivals.values()]
            if self.is_too_rough(metric.name):
                verdicts = [Cell("too few rows")] * len(verdicts)
            return [metric_name(metric.name), *cells, *verdicts]

        titles = [f"{self.names[self.final]} against {name}" for name in self.rivals]
        rows = [row(declared.get(name) or Metric.named(name)) for name in self.assessment.scores[self.final]]
        return Table("scores", ["metric", *self.models, *titles], rows)

    def details(self) -> Table:
        """Every stored model, under its name in the API and in `predict`."""
        rows = [
            [
                Cell(model, style="key"),
                Cell(meaning, f"shown as {yours(self.names[model])}" if model in self.names else ""),
                *(self._cell(model, metric.name) for metric in self.metrics),
            ]
            for model, meaning in models.meanings(self.terms).items()
            if model in self.assessment.scores
        ]
        header = ["name", "what it is", *(metric_name(metric.name) for metric in self.metrics)]
        return Table("models", header, rows, words=("what it is",))

    def _cell(self, model: str, metric: str) -> Cell:
        error = None if self.is_too_rough(metric) else self.assessment.errors[model].get(metric)
        return score_cell(self.value(model, metric), error, metric)


def verdict_cell(verdict: Verdict) -> Cell:
    return Cell(IN_WORDS[verdict], style=verdict if verdict in ("better", "worse") else "")
