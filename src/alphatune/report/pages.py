"""The pages, each one self-contained HTML with no script."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from alphatune.records.books import Books
from alphatune.records.findings import yardstick
from alphatune.records.summary import Summary
from alphatune.records.sweep import SweepPoint
from alphatune.report import accounts, comparison, markup, notation, notices, outcome, shares
from alphatune.report.figures import bracket, flow, history, intervals, matrix
from alphatune.report.figures import sweep as against_bid
from alphatune.terms import Metric, Terms


def report(books: Books, summary: Summary) -> str:
    """For the operator: it holds every member's scores."""
    return _render(
        "report.html",
        books.terms,
        **_overview(books, summary),
        flow=flow.flow(books, summary),
        panels=intervals.panels(books.terms, books.assessments),
        steering=history.steering(books),
        learning=history.learning(books),
        bracket=bracket.bracket(books),
        fedex=history.fedex(books),
        diverged=sorted({name for record in books.tuning_rounds for name in record.diverged}),
    )


def notebook_view(books: Books, summary: Summary) -> str:
    """A fragment. Every rule of its stylesheet is confined to the class `alphatune`."""
    return _render("notebook.html", books.terms, **_overview(books, summary))


def notebook_preview(books: Books) -> str:
    """Likewise a fragment, of an appraisal."""
    return _render(
        "notebook_preview.html",
        books.terms,
        books=books,
        chief_helpers={name: shares.chief_helpers(books, name) for name in books.terms.members},
        notices=notices.for_operator(books.terms, shares.division(books).appraisal_flags),
        matrix=matrix.matrix(books),
    )


def statement(books: Books, summary: Summary, name: str) -> str:
    own = books.assessments.get(name)
    return _render(
        "statement.html",
        books.terms,
        **_dealings(books, name),
        summary=summary,
        own=own,
        panels=own and intervals.panels(books.terms, {name: own}),
        advice=own and comparison.advice(books.terms, own),
        notices=notices.for_member(books.terms, summary.flags, name),
    )


def preview(books: Books, name: str) -> str:
    own = books.previews.get(name)
    return _render(
        "preview.html",
        books.terms,
        **_dealings(books, name),
        own=own,
        panels=own and intervals.panels(books.terms, {name: own}),
        standing=own and comparison.compared(own, "fedavg", ["solo"], yardstick(books.terms)),
        chief_helpers=shares.chief_helpers(books, name),
        quotes=accounts.quotes(books, name),
        notices=notices.for_member(books.terms, shares.division(books).appraisal_flags, name),
    )


def sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> str:
    return _render("sweep.html", terms, name=member, points=points, charts=against_bid.charts(terms, points))


def _overview(books: Books, summary: Summary) -> dict[str, object]:
    return {
        "books": books,
        "summary": summary,
        "money_moved": outcome.money_moved(summary),
        "models_gained": outcome.models_gained(books, summary),
        "notices": notices.for_operator(books.terms, summary.flags),
        "matrix": matrix.matrix(books),
    }


def _dealings(books: Books, name: str) -> dict[str, object]:
    by_pot = books.terms.rules.payment == "paper"
    return {
        "books": books,
        "name": name,
        "helpers": shares.helpers_of(books, name),
        "account": None if by_pot else accounts.account(books, name),
        "pot": accounts.pot(books) if by_pot else None,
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
            notation.counted,
            notation.direction,
            notation.factor_of,
            notation.listing,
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
