"""The outcome of each bid of a sweep, and the table and verdict that are drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from alphatune.records.flags import tuning_metric
from alphatune.records.store import read_agreement
from alphatune.report.notation import amount, leading_metrics, metric_name, model_name, percent, score
from alphatune.report.tables import Row, Table, bid_cell, payment_cell, score_cell
from alphatune.tasks import headline
from alphatune.terms import Metric, Terms


@dataclass(frozen=True)
class SweepPoint:
    bid: Decimal
    payment: Decimal
    influence: float
    scores: dict[str, dict[str, float | None]]
    """The member's own scores on its test rows, by model and then by metric."""
    score_errors: dict[str, dict[str, float | None]]
    directory: Path
    trained: Sequence[str] = ()
    """The members who trained after the appraisal."""
    took_part: bool = True

    @property
    def model(self) -> str:
        """The model that the member ends with."""
        return "personal" if "personal" in self.scores else "delivered" if self.took_part else "fedavg"


def shown_metrics(terms: Terms, points: Sequence[SweepPoint]) -> list[Metric]:
    """The leading metrics, which depend on the schema that the runs recorded."""
    recorded = read_agreement(points[0].directory)
    assert recorded and recorded.agreed
    return leading_metrics(terms, headline(recorded.agreed.data_schema))


def table(terms: Terms, points: Sequence[SweepPoint]) -> Table:
    """A row for each bid, and then one for each model that needs no bid."""
    metrics = [metric.name for metric in shown_metrics(terms, points)]

    def scores(point: SweepPoint, model: str) -> Row:
        values, errors = point.scores[model], point.score_errors[model]
        return [score_cell(values.get(name), errors.get(name), name) for name in metrics]

    rows: list[Row] = [
        [
            bid_cell(p.bid),
            payment_cell(p.payment),
            *scores(p, p.model),
            percent(p.influence),
            str(len(p.trained)),
        ]
        for p in points
    ]
    rows += [
        [model_name(terms, model), "", *scores(points[0], model), "", ""] for model in ("solo", "fedavg")
    ]
    return Table(
        "bids", ["bid", "payment", *map(metric_name, metrics), "influence", "members training"], rows
    )


def conclusion(terms: Terms, points: Sequence[SweepPoint]) -> str:
    """It names the lowest bid whose score is within one standard error of the best."""
    metric, currency = tuning_metric(terms), terms.rules.currency
    scores = {p.bid: value for p in points if (value := p.scores[p.model].get(metric.name)) is not None}
    if len(scores) < 2:
        return "It takes two bids with a score to show where a higher bid stops paying."
    best = min((p for p in points if p.bid in scores), key=lambda p: metric.as_loss(scores[p.bid]))
    good_enough = metric.as_loss(scores[best.bid]) + (best.score_errors[best.model].get(metric.name) or 0.0)
    enough = min(bid for bid in scores if metric.as_loss(scores[bid]) <= good_enough)
    bid, reached = (
        f"{amount(enough)} {currency}",
        f"test {metric_name(metric.name)} of {score(scores[enough], metric.name)}",
    )
    if enough == max(scores):
        return f"The highest bid tried, {bid}, still pays: its {reached} leads by over a standard error."
    verdict = (
        f"Bidding over {bid} does not pay" if enough == min(scores) else f"A higher bid stops paying at {bid}"
    )
    return f"{verdict}: no higher bid tried improves on its {reached} by more than a standard error."
