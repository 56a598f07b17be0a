"""Scores with their intervals, a row for each member and a mark for each model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from alphatune.protocol.messages import Assessment
from alphatune.records.flags import MEASURABLE
from alphatune.report import models
from alphatune.report.figures.lines import Axis, spanning
from alphatune.report.notation import is_percentage
from alphatune.terms import Metric


@dataclass(frozen=True)
class Mark:
    model: str
    """Its name on the pages."""
    score: float
    low: float
    high: float


@dataclass(frozen=True)
class Intervals:
    metric: Metric
    axis: Axis
    rows: dict[str, list[Mark]]
    """An undefined score has no mark."""
    models: list[str]


def panels(metrics: Sequence[Metric], assessments: Mapping[str, Assessment]) -> list[Intervals]:
    return [_panel(assessments, metric) for metric in metrics]


def _panel(assessments: Mapping[str, Assessment], metric: Metric) -> Intervals:
    rows = {
        name: [
            Mark(shown, score, *interval(score, own.errors[model][metric.name], metric))
            for shown, model in models.shown(own.scores).items()
            if (score := own.scores[model].get(metric.name)) is not None
        ]
        for name, own in assessments.items()
    }
    ends = (end for marks in rows.values() for mark in marks for end in (mark.low, mark.high))
    held = {shown for own in assessments.values() for shown in models.shown(own.scores)}
    axis = spanning(ends, shares=is_percentage(metric.name))
    return Intervals(metric, axis, rows, [shown for shown in models.STYLES if shown in held])


def interval(score: float, error: float | None, metric: Metric) -> tuple[float, float]:
    """The interval reaches two standard errors each way, but not beyond what a built-in metric can be."""
    reach = MEASURABLE * (error or 0.0)
    low, high = score - reach, score + reach
    if ":" in metric.name:
        return low, high
    # R² has no floor, and neither has a custom loss that is seen to be negative.
    has_floor = metric.name != "r2" and score >= 0
    return max(low, 0.0) if has_floor else low, min(high, 1.0) if metric.maximize else high
