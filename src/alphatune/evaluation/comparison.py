"""The scores of the final model and its rivals on the same rows, and the gaps between them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alphatune.records.flags import MEASURABLE
from alphatune.report.figures.intervals import interval
from alphatune.report.models import FINAL
from alphatune.tasks import metrics
from alphatune.tasks.evidence import Outcome
from alphatune.tasks.measurement import Measurement, Predictions, contrast, of_rows
from alphatune.tasks.scores import ScoreKind
from alphatune.terms import Metric

FEWEST_ROWS, FEWEST_CASES = 30, 5
"""On fewer rows, or fewer of a class or an event, an interval is too rough to support a verdict."""

Verdict = Literal["better", "no different", "worse", "too few rows"]


@dataclass(frozen=True, eq=False)
class Scored:
    """What one model predicts for the rows."""

    predictions: Predictions
    outcomes: Sequence[Outcome]
    metrics: Sequence[str]
    """The metrics that are defined for it. A baseline of decisions or ranks has no loss."""


class Score(NamedTuple):
    model: str
    metric: str
    value: float
    low: float
    high: float


class Gap(NamedTuple):
    """The final model's score less a rival's."""

    rival: str
    metric: str
    value: float
    low: float
    high: float
    verdict: Verdict


@dataclass(frozen=True, eq=False)
class Comparison:
    models: Mapping[str, Scored]
    kind: ScoreKind
    seed: int
    widening: float
    """By how much every interval is widened, because rows of one group say less than unrelated rows."""

    @staticmethod
    def of(models: Mapping[str, Scored], kind: ScoreKind, seed: int, units: NDArray[Any]) -> "Comparison":
        """The widening is the largest that summing by unit gives a loss or a gap in loss."""
        final, codes = models[FINAL].predictions, np.unique(units, return_inverse=True)[1]
        rivals = [m.predictions.losses for name, m in models.items() if name != FINAL and "loss" in m.metrics]
        spreads = [
            of_rows(final.losses - losses, final.weights).spread for losses in (0 * final.losses, *rivals)
        ]
        ratios = [np.linalg.norm(np.bincount(codes, s)) / np.linalg.norm(s) for s in spreads if s.any()]
        return Comparison(models, kind, seed, max([1.0, *map(float, ratios)]))

    @property
    def final(self) -> Scored:
        return self.models[FINAL]

    def on(self, rows: NDArray[Any]) -> "Comparison":
        return replace(self, models={name: _part(model, rows) for name, model in self.models.items()})

    @property
    def has_enough_rows(self) -> bool:
        chances = [each for each in self.final.outcomes if each.is_chance]
        cases = [
            np.bincount(each.observed[each.weights > 0].astype(int), minlength=2).min() for each in chances
        ]
        return bool(
            len(self.final.predictions.losses) >= FEWEST_ROWS and max(cases, default=math.inf) >= FEWEST_CASES
        )

    def measure(self, model: str, metric: str, has_error: bool = True) -> Measurement | None:
        if metric not in self.models[model].metrics:
            return None
        return metrics.measure(
            metric, self.models[model].predictions, self.seed if has_error else None, self.kind
        )

    def score(self, model: str, metric: str, measured: Measurement) -> Score:
        error = self.widening * contrast([(1.0, measured)])[1]
        return Score(model, metric, measured.value, *interval(measured.value, error, Metric.named(metric)))

    def gap(
        self, rival: str, metric: str, ours: Measurement, theirs: Measurement, errors: float = MEASURABLE
    ) -> Gap:
        """A verdict needs a gap of so many paired standard `errors`."""
        value, error = contrast([(1.0, ours), (-1.0, theirs)])
        reach, change = errors * self.widening * error, Metric.named(metric).as_loss(value)
        verdict: Verdict = "better" if change < -reach else "worse" if change > reach else "no different"
        return Gap(
            rival,
            metric,
            value,
            value - reach,
            value + reach,
            verdict if self.has_enough_rows else "too few rows",
        )

    def scores_and_gaps(self) -> tuple[list[Score], list[Gap]]:
        scores, gaps = [], []
        for metric in self.final.metrics:
            measured = {name: found for name in self.models if (found := self.measure(name, metric))}
            scores += [self.score(name, metric, found) for name, found in measured.items()]
            if ours := measured.pop(FINAL, None):
                gaps += [self.gap(rival, metric, ours, theirs) for rival, theirs in measured.items()]
        return scores, gaps


def _part(model: Scored, rows: NDArray[Any]) -> Scored:
    whole = model.predictions
    predictions = replace(
        whole,
        outputs=whole.outputs[rows],
        targets=whole.targets[rows],
        losses=whole.losses[rows],
        weights=None if whole.weights is None else whole.weights[rows],
    )
    outcomes = [
        replace(
            each, predicted=each.predicted[rows], observed=each.observed[rows], weights=each.weights[rows]
        )
        for each in model.outcomes
    ]
    return Scored(predictions, outcomes, model.metrics)
