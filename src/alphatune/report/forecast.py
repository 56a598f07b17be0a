"""A member's forecast in words, and everyone's as a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from alphatune.mechanism.forecast import Range
from alphatune.records.forecasts import Forecast, forecast
from alphatune.report.notation import UNDEFINED, is_percentage, metric_name, number, score
from alphatune.report.tables import Table
from alphatune.report.view import MarketView
from alphatune.terms import Metric

SLIGHT = 0.03
"""Sharing is not said to help if the expected gain is below this."""


@dataclass(frozen=True)
class ForecastText:
    heading: str
    sentences: Sequence[str]
    helps: bool | None
    """Whether sharing is expected to help, or None where there is no forecast."""
    basis: str = ""


def for_member(view: MarketView, name: str) -> ForecastText:
    if not (found := forecast(view.state, name)):
        cause = (
            "It needs your own model to have a loss above zero, and enough rows to train on a quarter of "
            "them."
            if name in view.state.previews
            else "It rests on your scores, which were not at hand where this was written."
        )
        return ForecastText("There is no forecast", [cause], None)
    gain, scores = found.gain, view.state.previews[name].scores["solo"]
    heading = f"Sharing {'should' if gain.low > 0 else 'may'} lower your loss by about {gain.expected:.0%}"
    sentences = [
        f"Against your own model, expect a test loss that is about {gain.expected:.0%} lower, and between "
        f"{_change(gain.low)} and {_change(gain.high)}.",
        *(
            _in_metric(metric, own, found.improvements[metric.name])
            for metric in view.metrics
            if metric.name in found.improvements
            and not view.previews[name].is_too_rough(metric.name)
            and (own := scores[metric.name]) is not None
        ),
    ]
    if gain.expected < SLIGHT:
        heading = "Sharing is unlikely to help you"
        sentences.append("So little is probably not worth paying for, though your rows may still earn.")
    else:
        has = "already has" if found.signs.lead > SLIGHT else "may have"
        sentences.append(f"The free sample {has} part of that gain, and you keep it whatever you offer.")
    return ForecastText(heading, sentences, gain.expected >= SLIGHT, _basis(found))


def table(view: MarketView, members: Sequence[str]) -> Table | None:
    """It is None where every member's forecast is private."""

    def row(name: str, found: Forecast | None) -> list[str]:
        if not found:
            return [name, UNDEFINED, "", ""]
        gain, doubt = found.gain, "unlikely to help" if found.gain.expected < SLIGHT else ""
        return [name, f"{gain.expected:.0%}", f"{gain.low:z.0%} to {gain.high:.0%}", doubt]

    found = {name: forecast(view.state, name) for name in members}
    rows = [row(name, each) for name, each in found.items()]
    columns = 3 + any(each[3] for each in rows)
    header = ["member", "forecast gain", "range", "sharing is"][:columns]
    note = "A gain is the expected fall in test loss, from a member's own model to its final one."
    made = Table("forecasts", header, [each[:columns] for each in rows], ("sharing is",), note=note)
    return made if any(found.values()) else None


def _change(gain: float) -> str:
    return f"{abs(gain):.0%} {'higher' if gain < 0 else 'lower'}" if round(gain, 2) else "no change"


def _in_metric(metric: Metric, own: float, improvement: Range) -> str:
    def written(value: float) -> str:
        return f"{100 * abs(value):.1f} points" if is_percentage(metric.name) else number(abs(value), 2)

    ends = [
        f"{written(end)} {'worse' if end < 0 else 'better'}" for end in (improvement.low, improvement.high)
    ]
    return (
        f"Your {metric_name(metric.name)}, which is now {score(own, metric.name)}, should be about "
        f"{written(improvement.expected)} better, and between {' and '.join(ends)}."
    )


def _basis(found: Forecast) -> str:
    signs = found.signs
    others = (
        f"It assumes that you get the delivered model and that all your helpers train it. They count as "
        f"{signs.rows_on_offer:,.0f} rows, beside your {signs.rows:,.0f}."
        if signs.rows_on_offer >= 1
        else "No other member's rows were seen to add to yours."
    )
    doubt = (
        "The noise of privacy takes most of what more rows would bring, so this range is less sure than "
        "usual."
        if signs.is_private
        else "On public tables, such a range held the real gain over eight times in ten."
    )
    return (
        "The forecast rests on what your own model gains between a quarter of your rows and all, and on "
        f"how the free sample does. {others} {doubt} It is no promise."
    )
