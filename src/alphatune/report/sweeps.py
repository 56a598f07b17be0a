"""The outcome of each offer of a sweep, and the table and verdict that are drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal

from alphatune.records.flags import tuning_metric
from alphatune.records.store import read_agreement
from alphatune.report.models import FREE, OWN, yours
from alphatune.report.notation import amount, leading_metrics, metric_name, named, percent, score
from alphatune.report.tables import Row, Table, bid_cell, payment_cell, score_cell
from alphatune.tasks import headline
from alphatune.terms import Metric, Terms

Varied = Literal["bid", "limit", "ask"]
_NAMED = 4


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
    limit: Decimal = Decimal()
    ask: Decimal = Decimal()
    price: Decimal = Decimal()
    did_train: bool = True
    varied: Varied = "bid"
    member: str = ""

    @property
    def amount(self) -> Decimal:
        """The amount that the sweep varies."""
        return {"bid": self.bid, "limit": self.limit, "ask": self.ask}[self.varied]

    @property
    def model(self) -> str:
        """The model that the member ends with."""
        return "personal" if "personal" in self.scores else "delivered" if self.took_part else "fedavg"

    @property
    def rivals(self) -> dict[str, str]:
        """By the name on the pages, the models that need no offer."""
        return {OWN: "solo", FREE: "unpaid" if "unpaid" in self.scores else "fedavg"}


def shown_metrics(terms: Terms, points: Sequence[SweepPoint]) -> list[Metric]:
    """The leading metrics, which depend on the schema that the runs recorded."""
    recorded = read_agreement(points[0].directory)
    assert recorded and recorded.agreed
    return leading_metrics(terms, headline(recorded.agreed.data_schema))


def table(terms: Terms, points: Sequence[SweepPoint]) -> Table:
    """A row for each amount, and then one for each model that needs no offer."""
    metrics = [metric.name for metric in shown_metrics(terms, points)]

    def scores(point: SweepPoint, model: str) -> Row:
        values, errors = point.scores[model], point.score_errors[model]
        return [score_cell(values.get(name), errors.get(name), name) for name in metrics]

    rows: list[Row] = [
        [
            bid_cell(p.amount),
            payment_cell(p.payment),
            *scores(p, p.model),
            percent(p.influence) if p.took_part else "no licence",
            str(len(p.trained)),
        ]
        for p in points
    ]
    rows += [[name, "", *scores(points[0], model), "", ""] for name, model in points[0].rivals.items()]
    return Table(
        "bids",
        [points[0].varied, "payment", *map(metric_name, metrics), "influence", "members training"],
        rows,
    )


def conclusion(terms: Terms, points: Sequence[SweepPoint]) -> str:
    if points[0].varied == "ask":
        return _best_ask(terms, points)
    return _nothing_bought(terms, points) or _enough(terms, points) + _no_better(terms, points) + _not_bought(
        terms, points
    )


def _best_ask(terms: Terms, points: Sequence[SweepPoint]) -> str:
    currency = terms.rules.currency
    if not (sold := [p for p in points if p.did_train]):
        return "None of these asks would be met, so you would not train."
    best, dropped = min(sold, key=lambda p: (p.payment, p.ask)), [p.ask for p in points if not p.did_train]
    if not dropped:
        return f"You would train at every ask tried, and do best at {amount(best.ask)} {currency}."
    return (
        f"You would do best at an ask of {amount(best.ask)} {currency}, and drop out at "
        f"{amount(min(dropped))}."
    )


def _nothing_bought(terms: Terms, points: Sequence[SweepPoint]) -> str:
    word = points[0].varied
    if terms.is_for_sale and not any(p.price and p.took_part for p in points):
        return (
            f"No {word} tried was high enough to buy a licence to a model with a price, so this sweep cannot "
            "say what buying would bring. The preview gives the limit at which each seller comes in."
        )
    if len(points) > 1 and len({(p.payment, p.took_part) for p in points}) == 1:
        same = f"Every {word} tried cost the same" if points[0].payment else f"No {word} tried was spent"
        return f"{same}, so this sweep cannot say what spending more would bring."
    return ""


def _no_better(terms: Terms, points: Sequence[SweepPoint]) -> str:
    """The best amount is no reason to offer it if a model that needs no offer is about as good."""
    metric = tuning_metric(terms)
    losses = [
        (metric.as_loss(value), p.score_errors[p.model].get(metric.name) or 0.0)
        for p in points
        if (value := p.scores[p.model].get(metric.name)) is not None
    ]
    for name, model in points[0].rivals.items() if losses else ():
        value = points[0].scores.get(model, {}).get(metric.name)
        if value is not None and metric.as_loss(value) <= sum(min(losses)):
            return (
                f" But {yours(name)} needs no offer, and at {score(value, metric.name)} no amount beats it "
                "by a standard error."
            )
    return ""


def _not_bought(terms: Terms, points: Sequence[SweepPoint]) -> str:
    """A verdict on the amounts tried says nothing of a seller that they all fell short of."""
    bought = {name for point in points for name in (*point.trained, point.member)}
    if not (sellers := [name for name in terms.asks if name not in bought]):
        return ""
    return f" None of them bought {named(sellers, _NAMED)}, whose data might change that."


def _enough(terms: Terms, points: Sequence[SweepPoint]) -> str:
    """It names the lowest amount whose score is within one standard error of the best."""
    metric, currency, word = tuning_metric(terms), terms.rules.currency, points[0].varied
    scores = {p.amount: value for p in points if (value := p.scores[p.model].get(metric.name)) is not None}
    if len(scores) < 2:
        return f"It takes two {word}s with a score to show what a higher {word} brings."
    best = min((p for p in points if p.amount in scores), key=lambda p: metric.as_loss(scores[p.amount]))
    error = best.score_errors[best.model].get(metric.name) or 0.0
    enough = min(
        each for each in scores if metric.as_loss(scores[each]) <= metric.as_loss(scores[best.amount]) + error
    )
    written = f"{amount(enough)} {currency}"
    reached = f"test {metric_name(metric.name)} of {score(scores[enough], metric.name)}"
    if enough == max(scores):
        return f"The highest {word} tried, {written}, did best: its {reached} leads by over a standard error."
    return (
        f"Of the {word}s tried, up to {amount(max(scores))}, none over {written} improves on its {reached} "
        "by more than a standard error."
    )
