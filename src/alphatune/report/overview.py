"""The tables with a row for each member, which the reports, a notebook and the terminal share."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial

from alphatune.records import files
from alphatune.records.flags import tuning_metric
from alphatune.report import benefit
from alphatune.report.models import FINAL, FREE, OWN
from alphatune.report.notation import UNDEFINED, amount, metric_name, net, percent
from alphatune.report.tables import Cell, Table, payment_cell
from alphatune.report.verdicts import Scores, verdict_cell
from alphatune.report.view import MarketView
from alphatune.terms import Metric

Columns = dict[str, Callable[[str], str | Cell]]
"""By title, what gives a member's cell."""

_HELPERS = "helped most by"


def table(
    id: str, view: MarketView, columns: Columns, *, linked: bool = False, only: Sequence[str] = ()
) -> Table:
    """With `linked`, each name leads to that member's statement. `only` names the members to list."""
    rows = [
        [
            Cell(name, link=f"{files.STATEMENTS}/{files.slug(name)}.html" * linked),
            *(c(name) for c in columns.values()),
        ]
        for name in only or view.terms.members
    ]
    return Table(id, ["member", *columns], rows, words=(_HELPERS,))


def payment(view: MarketView) -> Columns:
    ranges = view.summary.payment_ranges

    def cell(name: str) -> Cell:
        varies = name in ranges and ranges[name][0] != ranges[name][1]
        return payment_cell(view.summary.payments[name], _range(*ranges[name]) if varies else "")

    return {"payment": cell}


def _range(low: Decimal, high: Decimal) -> str:
    if low < 0 < high:
        return f"range: {net(low)}, {net(high)}"
    least, most = sorted((abs(low), abs(high)))
    return f"range {amount(least)} to {amount(most)}"


def offers(view: MarketView) -> Columns:
    """Each kind of amount that anybody offered."""
    summary, state = view.summary, view.state
    has_limits = summary.price or any(offer.limit for offer in state.offers.values())
    limits: Columns = {"limit": lambda name: amount(summary.limits[name])} if has_limits else {}
    bids: Columns = {"bid": lambda name: amount(summary.bids[name])}
    return limits | (bids if any(summary.bids.values()) or not limits else {}) | asks(view)


def asks(view: MarketView) -> Columns:
    asked = view.state.asks
    return {"ask": lambda name: asked.get(name, "")} if asked else {}


def licences(view: MarketView) -> Columns:
    """There is no such column in a free market."""
    summary = view.summary
    column: Columns = {"licence": lambda name: amount(summary.price) if name in summary.licensed else "none"}
    return column if summary.price else {}


def fees(view: MarketView) -> Columns:
    """There is no such column unless the operator is owed something."""
    owed = view.summary.fees
    return {"operator's fee": lambda name: amount(owed[name])} if any(owed.values()) else {}


def influence(view: MarketView) -> Columns:
    return {"influence": lambda name: percent(view.summary.influence[name])}


def roles(view: MarketView) -> Columns:
    """There is no such column if everyone trained to the end."""
    absent = view.state.absent

    def cell(name: str) -> Cell:
        role = view.roles[name]
        if name not in absent:
            return Cell(role)
        return Cell("absent") if role == "withdrew" else Cell(role, "then absent")

    return {"role": cell} if absent or set(view.roles.values()) != {"trained"} else {}


def helpers(view: MarketView) -> Columns:
    def cell(name: str) -> Cell:
        if name in view.state.unappraised:
            return Cell("not measured")
        return Cell(lines=benefit.Helpers(view.state, name).chief or ["nobody measurably"])

    return {_HELPERS: cell}


def verdicts(view: MarketView) -> Columns:
    """There are no such columns if every member's scores are private."""

    def cell(name: str, rival: str) -> str | Cell:
        if name not in view.state.present:
            return "absent" if name in view.state.absent else "withdrew"
        if rival == FREE and name not in view.summary.licensed:
            return "no licence"
        own = view.scores.get(name)
        return verdict_cell(own.against(own.models[rival])) if own else "private"

    return {f"against {rival}": partial(cell, rival=rival) for rival in (OWN, FREE) if view.scores}


def judged_scores(view: MarketView, *, titled: bool = False) -> Columns:
    """The scores on which the verdicts rest."""
    return scores(view.scores, (OWN, FREE, FINAL), tuning_metric(view.terms), titled=titled)


def scores(
    known: Mapping[str, Scores], models: Sequence[str], metric: Metric, *, titled: bool = False
) -> Columns:
    """`models` are names on the pages. With `titled`, each title also names the metric."""

    def cell(name: str, model: str) -> str:
        if not (own := known.get(name)):
            return UNDEFINED
        return own.written(own.models[model], metric) if model in own.models else "none"

    suffix = f" {metric_name(metric.name)}" * titled
    return {model.removesuffix(" model") + suffix: partial(cell, model=model) for model in models if known}


def payouts(view: MarketView, *, linked: bool) -> Table:
    """The operator's first table. Amounts and verdicts lead, so that a phone shows them first."""
    columns = payment(view) | fees(view) | licences(view) | verdicts(view) | judged_scores(view, titled=True)
    return table("payouts", view, columns, linked=linked)


def appraisal(view: MarketView, only: Sequence[str] = ()) -> Table:
    columns = asks(view) | scores(view.previews, (OWN, FREE), view.headline) | helpers(view)
    return table("appraisal", view, columns, only=only)
