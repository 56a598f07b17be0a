"""The pages, each one self-contained HTML with no script."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from alphatune.errors import InputError
from alphatune.mechanism import money
from alphatune.methods import free_model_is_pilot
from alphatune.records import files
from alphatune.records.payments import Due
from alphatune.report import (
    advice,
    benefit,
    forecast,
    invoices,
    models,
    notation,
    notices,
    outcome,
    overview,
    sweeps,
    tables,
)
from alphatune.report import statement as amounts
from alphatune.report import term_sheet as in_words
from alphatune.report.baseline import against_baseline
from alphatune.report.figures import flow, intervals, matrix, tuning
from alphatune.report.figures import sweep as against_bid
from alphatune.report.sweeps import SweepPoint
from alphatune.report.verdicts import STAND_IN
from alphatune.report.view import MarketView
from alphatune.schema import SMALL_VALIDATION
from alphatune.tasks import KINDS, loss_meaning
from alphatune.terms import Terms
from alphatune.wording import counted, duration


@money.exactly()
def report(view: MarketView) -> str:
    """The operator's report, which holds every member's scores."""
    state, columns = view.state, _public_columns(view)
    return render(
        "report.html",
        view.terms,
        **_settled(view),
        **_course(view),
        fared=outcome.how_members_fared(view),
        payouts=overview.payouts(view, linked=True),
        members=overview.table("members", view, columns),
        panels=len(view.terms.members) <= tables.MANY_MEMBERS
        and intervals.panels(view.metrics, state.assessments),
        learning=tuning.learning(state),
    )


@money.exactly()
def shared_report(view: MarketView) -> str:
    """The report for all members or a board. It is drawn only from what every member's ledger shows."""
    payouts = overview.table(
        "payouts", view, overview.payment(view) | overview.fees(view) | _public_columns(view)
    )
    return render("shared_report.html", view.terms, **_settled(view), **_course(view), payouts=payouts)


@money.exactly()
def notebook_view(view: MarketView) -> str:
    """A fragment. Every rule of its stylesheet is confined to the class `alphatune`."""
    payouts, fared = overview.payouts(view, linked=False), outcome.how_members_fared(view)
    return render("notebook.html", view.terms, **_settled(view), payouts=payouts, fared=fared)


def notebook_preview(view: MarketView) -> str:
    """A fragment that shows an appraisal."""
    return render(
        "notebook_preview.html",
        view.terms,
        **_appraised(view),
        appraisal=overview.appraisal(view),
        forecasts=forecast.table(view, view.terms.members),
        metric=view.headline,
    )


@money.exactly()
def statement(view: MarketView, name: str) -> str:
    helpers, has_left = benefit.Helpers(view.state, name), name not in view.state.present
    is_previewed = has_left and name not in view.scores
    own = (view.previews if is_previewed else view.scores).get(name)
    return render(
        "statement.html",
        view.terms,
        state=view.state,
        summary=view.summary,
        name=name,
        absence=amounts.absence(view, name),
        has_forfeits=amounts.has_forfeits(view, name),
        heading=amounts.heading(view, name),
        reasons=amounts.reasons(view, name),
        luck=amounts.luck(view, name),
        payments=amounts.payments(view, name),
        licence=amounts.licence(view, name),
        due=amounts.due(view, name),
        balance=amounts.balance(view, name),
        rule=view.rule.describe(),
        working=view.rule.working(name) if amounts.is_explained(view, name) else [],
        next_time=view.rule.next_time(name) if amounts.is_explained(view, name) else [],
        own=own,
        advice=advice.UNSCORED
        if is_previewed and name in view.summary.licensed
        else own and advice.advice(own, name),
        split="validation" if is_previewed else "test",
        baseline=own and against_baseline(own),
        has_evidence=KINDS[view.state.agreed.data_schema.kind].has_evidence,
        panels=own and intervals.panels(view.metrics, {name: own.assessment}),
        notices=notices.for_member(view.flags, name, helpers),
    )


@money.exactly()
def preview(view: MarketView, name: str) -> str:
    own, helpers = view.previews.get(name), benefit.Helpers(view.state, name)
    return render(
        "preview.html",
        view.terms,
        state=view.state,
        name=name,
        chief_helpers=helpers.chief,
        forecast=forecast.for_member(view, name),
        outlook=view.rule_before_bids.outlook(name),
        prospects=view.rule_before_bids.prospects(name),
        own=own,
        panels=own and intervals.panels(view.metrics, {name: own.assessment}),
        notices=notices.for_member(view.flags, name, helpers),
    )


@money.exactly()
def invoice(view: MarketView, due: Due) -> str:
    drawn, rules = invoices.invoice(view, due), view.terms.rules
    return render(
        "invoice.html",
        view.terms,
        state=view.state,
        market=invoices.market_name(view),
        invoice=drawn,
        lines=invoices.table(drawn, rules.currency),
        smallest=money.to_decimal(1, rules.decimals),
        notices=notices.for_everyone(view.flags),
    )


def term_sheet(terms: Terms) -> str:
    return render(
        "term_sheet.html",
        terms,
        in_short=in_words.in_short(terms),
        open_points=in_words.open_points(terms),
        clauses=in_words.clauses(terms),
        schedule=in_words.schedule(terms),
    )


@money.exactly()
def sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> str:
    return render(
        "sweep.html",
        terms,
        name=member,
        varied=points[0].varied,
        conclusion=sweeps.conclusion(terms, points),
        bids=sweeps.table(terms, points),
        charts=against_bid.charts(terms, points),
    )


def _public_columns(view: MarketView) -> overview.Columns:
    return overview.offers(view) | overview.influence(view) | overview.roles(view) | overview.helpers(view)


def _appraised(view: MarketView) -> dict[str, object]:
    return {
        "state": view.state,
        "notices": notices.for_everyone(view.flags),
        "matrix": matrix.matrix(view.state),
    }


def _settled(view: MarketView) -> dict[str, object]:
    return _appraised(view) | {
        "summary": view.summary,
        "money_moved": outcome.money_moved(view),
        "trade": [
            *outcome.what_bids_bought(view),
            *outcome.what_is_owed(view),
            *outcome.who_was_absent(view),
        ],
    }


def _course(view: MarketView) -> dict[str, object]:
    """Where the money went, and how tuning ran."""
    state = view.state
    return {
        "rule": view.rule.describe(),
        "flow": flow.flow(view),
        "invoice_count": len(invoices.debts(view)),
        "steering": tuning.steering(state),
        "bracket": tuning.bracket(state),
        "fedex": tuning.fedex(state),
        "diverged": sorted({name for record in state.tuning_rounds for name in record.diverged}),
    }


def render(template: str, terms: Terms, **values: object) -> str:
    return environment().get_template(template).render(terms=terms, currency=terms.rules.currency, **values)


@cache
def environment() -> Environment:
    jinja = Environment(
        loader=PackageLoader("alphatune.report"),
        autoescape=True,
        finalize=tables.shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters |= {
        write.__name__: write
        for write in (
            counted,
            duration,
            tables.spaced,
            notation.amount,
            notation.day,
            notation.direction,
            notation.metric_name,
            notation.moment,
            notation.named,
            notation.number,
            notation.percent,
            notation.score,
            notation.signed,
            notation.size,
            tables.as_cell,
        )
    }
    jinja.globals |= {
        "MANY_MEMBERS": tables.MANY_MEMBERS,
        "SMALL_VALIDATION": SMALL_VALIDATION,
        "MOST_INVOICES": invoices.MOST_WRITTEN,
        "STAND_IN": STAND_IN,
        "TRIAL": outcome.TRIAL,
        "files": files,
        "free_model_is_pilot": free_model_is_pilot,
        "loss_meaning": loss_meaning,
        "start_origin": notices.origin,
        "start_description": notices.description,
        "what_it_finds": advice.what_it_finds,
        "MODEL_STYLES": models.STYLES,
        "benefit_meaning": benefit.meaning,
        "model_name": notation.model_name,
    }
    return jinja


def require_replaceable(path: Path, title: str) -> None:
    """Refuse to write over anything but an earlier page whose title starts with these words."""
    if path.exists() and not (path.is_file() and f"<title>{title}".encode() in path.read_bytes()):
        raise InputError(
            f"{path}: it exists already, and is not a {title.lower()}. Remove it, or choose another name."
        )
