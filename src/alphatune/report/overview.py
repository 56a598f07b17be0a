"""The tables with a row for each member, which the reports, a notebook and the terminal share."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal

from alphatune.records import files
from alphatune.records.flags import tuning_metric
from alphatune.report import benefit
from alphatune.report.notation import UNDEFINED, amount, metric_name, model_name, net, percent
from alphatune.report.tables import Cell, Table, payment_cell
from alphatune.report.verdicts import Scores, baseline, verdict_cell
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


def influence(view: MarketView) -> Columns:
    return {"influence": lambda name: percent(view.summary.influence[name])}


def roles(view: MarketView) -> Columns:
    """There is no such column if everyone trained."""
    return {} if set(view.roles.values()) == {"trained"} else {"role": view.roles.__getitem__}


def helpers(view: MarketView) -> Columns:
    def cell(name: str) -> Cell:
        return Cell(lines=benefit.Helpers(view.state, name).chief or ["nobody measurably"])

    return {_HELPERS: cell}


def verdicts(view: MarketView) -> Columns:
    """There are no such columns if every member's scores are private."""
    free = baseline(view.terms)
    if not view.scores:
        return {}

    def cell(name: str, rival: str) -> str | Cell:
        if view.roles[name] == "withdrew":
            return "withdrew"
        if rival == free and name not in view.summary.licensed:
            return "no licence"
        return verdict_cell(view.scores[name].against(rival)) if name in view.scores else "private"

    return {
        "against solo": lambda name: cell(name, "solo"),
        f"against {model_name(view.terms, free)}": lambda name: cell(name, free),
    }


def final_model(view: MarketView) -> str:
    return "personal" if view.terms.personal.enabled else "delivered"


def judged_scores(view: MarketView, *, titled: bool = False) -> Columns:
    """The scores on which the verdicts rest."""
    models = ("solo", baseline(view.terms), final_model(view))
    return scores(view, view.scores, models, tuning_metric(view.terms), titled=titled)


def scores(
    view: MarketView,
    known: Mapping[str, Scores],
    models: Sequence[str],
    metric: Metric,
    *,
    titled: bool = False,
) -> Columns:
    """With `titled`, each title also names the metric."""

    def column(model: str) -> Callable[[str], str]:
        return lambda name: known[name].written(model, metric) if name in known else UNDEFINED

    suffix = f" {metric_name(metric.name)}" * titled
    return {model_name(view.terms, model) + suffix: column(model) for model in models if known}


def payouts(view: MarketView, *, linked: bool) -> Table:
    """The operator's first table. Amounts and verdicts lead, so that a phone shows them first."""
    plain = scores(view, view.scores, ("solo", final_model(view)), view.headline, titled=True)
    columns = payment(view) | licences(view) | verdicts(view) | judged_scores(view, titled=True) | plain
    return table("payouts", view, columns, linked=linked)


def appraisal(view: MarketView, only: Sequence[str] = ()) -> Table:
    models = ("solo", "fedavg", *["personal"] * view.terms.personal.enabled)
    columns = asks(view) | scores(view, view.previews, models, view.headline) | helpers(view)
    return table("appraisal", view, columns, only=only)
