"""Score, payment and influence against the bid."""

from collections.abc import Sequence

from alphatune.report.figures.intervals import interval
from alphatune.report.figures.lines import Axis, Chart, Series, vertical
from alphatune.report.notation import amount, direction, is_percentage, metric_name
from alphatune.report.sweeps import SweepPoint, shown_metrics
from alphatune.terms import Metric, Terms

_LETTERS_ACROSS = 52


def charts(terms: Terms, points: Sequence[SweepPoint]) -> list[Chart]:
    currency, x = terms.rules.currency, _bids(points)

    def chart(title: str, series: list[Series], *, shares: bool = False, from_zero: bool = True) -> Chart:
        y = vertical(series, shares=shares, from_zero=from_zero)
        return Chart(title, f"{points[0].varied} in {currency}, evenly spaced", x, y, series)

    payment = Series("payment", 0, {i: float(p.payment) for i, p in enumerate(points)}, marked=True)
    influence = Series("influence", 0, {i: p.influence for i, p in enumerate(points)}, marked=True)
    return [
        *(
            chart(
                f"Test {metric_name(metric.name)} ({direction(metric)})",
                _scores(points, metric),
                shares=is_percentage(metric.name),
                from_zero=False,
            )
            for metric in shown_metrics(terms, points)
        ),
        chart(f"Payment in {currency} (below zero, you receive)", [payment]),
        chart("Influence", [influence], shares=True),
    ]


def _bids(points: Sequence[SweepPoint]) -> Axis:
    """The bids are evenly spaced, because bids worth trying run from zero over several powers of ten."""
    labels = [amount(point.amount) for point in points]
    every = 1 + len(labels) * (1 + max(map(len, labels))) // _LETTERS_ACROSS
    ticks = {float(i): label for i, label in enumerate(labels) if i % every == 0}
    return Axis({-0.4: "", **ticks, len(labels) - 0.6: ""})


def _scores(points: Sequence[SweepPoint], metric: Metric) -> list[Series]:
    """The two models that need no bid, and then the model that each bid ends with."""
    series = [
        Series(name, style, dict.fromkeys(range(len(points)), level))
        for style, (name, model) in zip((2, 1), points[0].rivals.items(), strict=True)
        if (level := points[0].scores[model].get(metric.name)) is not None
    ]
    scores = {i: s for i, p in enumerate(points) if (s := p.scores[p.model].get(metric.name)) is not None}
    errors = [point.score_errors[point.model].get(metric.name) for point in points]
    intervals = {i: interval(score, errors[i], metric) for i, score in scores.items()}
    return [*series, Series("the model that you end with", 0, scores, intervals, marked=True)]
