"""The pages, each one self-contained HTML with no script."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from alphatune.records.flags import tuning_metric
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary
from alphatune.report import accounts, comparison, markup, notation, notices, outcome, shares
from alphatune.report.figures import bracket, flow, history, intervals, matrix
from alphatune.report.figures import sweep as against_bid
from alphatune.report.sweep_point import SweepPoint
from alphatune.terms import Metric, Terms
from alphatune.wording import counted, listing


def report(state: LedgerState, summary: Summary) -> str:
    """For the operator: it holds every member's scores."""
    return _render(
        "report.html",
        state.terms,
        **_overview(state, summary),
        flow=flow.flow(state, summary),
        explained=accounts.explanation(state, summary.members[0]),
        panels=intervals.panels(state.terms, state.assessments),
        steering=state.tuning_rounds and history.steering(state),
        learning=history.learning(state),
        bracket=state.tuning_rounds and bracket.bracket(state),
        fedex=history.fedex(state),
        diverged=sorted({name for record in state.tuning_rounds for name in record.diverged}),
    )


def notebook_view(state: LedgerState, summary: Summary) -> str:
    """A fragment. Every rule of its stylesheet is confined to the class `alphatune`."""
    return _render("notebook.html", state.terms, **_overview(state, summary))


def notebook_preview(state: LedgerState) -> str:
    """A fragment that shows an appraisal."""
    return _render(
        "notebook_preview.html",
        state.terms,
        state=state,
        chief_helpers={name: shares.chief_helpers(state, name) for name in state.terms.members},
        notices=notices.for_operator(state.terms, shares.division(state).appraisal_flags),
        matrix=matrix.matrix(state),
    )


def statement(state: LedgerState, summary: Summary, name: str) -> str:
    own = state.assessments.get(name)
    return _render(
        "statement.html",
        state.terms,
        **_dealings(state, name),
        summary=summary,
        own=own,
        panels=own and intervals.panels(state.terms, {name: own}),
        advice=own and comparison.advice(state.terms, own),
        notices=notices.for_member(state.terms, summary.flags, name),
    )


def preview(state: LedgerState, name: str) -> str:
    own = state.previews.get(name)
    return _render(
        "preview.html",
        state.terms,
        **_dealings(state, name),
        own=own,
        panels=own and intervals.panels(state.terms, {name: own}),
        standing=own and comparison.compared(own, "fedavg", ["solo"], tuning_metric(state.terms)),
        chief_helpers=shares.chief_helpers(state, name),
        notices=notices.for_member(state.terms, shares.division(state).appraisal_flags, name),
    )


def sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> str:
    return _render("sweep.html", terms, name=member, points=points, charts=against_bid.charts(terms, points))


def _overview(state: LedgerState, summary: Summary) -> dict[str, object]:
    return {
        "state": state,
        "summary": summary,
        "money_moved": outcome.money_moved(summary),
        "models_gained": outcome.models_gained(state, summary),
        "notices": notices.for_operator(state.terms, summary.flags),
        "matrix": matrix.matrix(state),
    }


def _dealings(state: LedgerState, name: str) -> dict[str, object]:
    explained = accounts.explanation(state, name)
    return {
        "state": state,
        "name": name,
        "helpers": shares.helpers_of(state, name),
        "account": explained.account,
        "pot": explained.pot,
        "quoted": explained.quotes,
    }


def _render(template: str, terms: Terms, **values: object) -> str:
    page = _environment().get_template(template)
    return markup.in_reading_order(page.render(terms=terms, currency=terms.rules.currency, **values))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("alphatune.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        write.__name__: write
        for write in (
            markup.spaced,
            counted,
            notation.direction,
            notation.factor_of,
            listing,
            notation.metric_name,
            notation.number,
            notation.percent,
            notation.score,
            notation.share_of,
            notation.signed,
            notation.size,
        )
    }
    environment.filters |= {
        "amount": lambda money: markup.spaced(notation.amount(money)),
        "net": lambda payment: markup.spaced(notation.net(payment)),
    }
    environment.globals |= {
        "MODELS": notation.MODELS,
        "headline": notation.headline,
        "leading_metrics": notation.leading_metrics,
        "verdict": comparison.verdict,
        "metric_of": _metric_of,
    }
    return environment


def _metric_of(terms: Terms, name: str) -> Metric:
    """A custom metric's direction is declared where the metric is named."""
    declared = {keys.metric: keys.objective for keys in (terms.appraisal, terms.tuning)}
    return declared.get(name) or Metric.named(name)
