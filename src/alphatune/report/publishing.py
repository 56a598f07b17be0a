"""Writing the files that people read. Each is drawn from the ledger, so a lost one can be written again."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from alphatune.errors import InputError
from alphatune.records import files, payments
from alphatune.records.state import LedgerState
from alphatune.records.store import read_appraisal
from alphatune.records.summary import Summary, result_file
from alphatune.records.verification import Drafts
from alphatune.report import invoices
from alphatune.report.sweeps import SweepPoint
from alphatune.report.view import MarketView
from alphatune.terms import Terms


def publish(folder: Path, state: LedgerState, result: Summary | None = None) -> None:
    """Write whatever a settled run lacks, and result.json last. Nothing is ever overwritten."""
    _write_settled(folder, MarketView(state, result), None)


def publish_previews(folder: Path, state: LedgerState) -> None:
    _write_missing(folder, _previews(state, None))


def publish_own(folder: Path, state: LedgerState, member: str) -> None:
    """Write what one member's copy of the ledger supports so far. It shows no other member's scores."""
    if state.appraised:
        with _unseen_if_private(state, member):
            _write_missing(folder, _previews(state, member))
    if state.settled:
        with _unseen_if_private(state, member):
            _write_settled(folder, MarketView(state), member)


def every_page(folder: Path, state: LedgerState, result: Summary | None, member: str | None) -> Drafts:
    """The pages that the operator's directory, or a member's, may hold. `verify` draws each again."""
    pages = dict(_settled_pages(MarketView(state, result), member)) if state.settled else {}
    if state.appraised and (folder / (files.PREVIEW if member else files.PREVIEWS)).exists():
        pages |= _previews(read_appraisal(folder, state), member)
    return pages


def publish_sweep(folder: Path, terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    from alphatune.report import pages

    metrics = list(points[0].scores["solo"])
    rows = [(p.amount, p.payment, p.influence, *(p.scores[p.model][m] for m in metrics)) for p in points]
    table = payments.spreadsheet([(points[0].varied, "payment", "influence", *metrics), *rows])
    files.write_atomically(folder / "sweep.csv", table)
    files.write_atomically(folder / "sweep.html", pages.sweep(terms, member, points))


def publish_term_sheet(path: Path, terms: Terms) -> None:
    """It replaces an earlier term sheet, and no other file."""
    from alphatune.report import pages

    pages.require_replaceable(path, "Term sheet")
    files.write_atomically(path, pages.term_sheet(terms), private=False)


def publish_invoices(folder: Path, state: LedgerState, member: str | None) -> int:
    """Write all the invoices, or one member's, however many they are. Returns their number."""
    view = MarketView(state)
    drafts = _invoices(view, dues := invoices.debts(view, member))
    lines = folder / files.INVOICE_LINES
    if drafts and lines.exists() and lines.read_bytes() != drafts[files.INVOICE_LINES]():
        raise InputError(f"{folder} holds other invoices; choose a new or empty directory")
    _write_missing(folder, drafts)
    return len(dues)


@contextmanager
def _unseen_if_private(state: LedgerState, member: str) -> Iterator[None]:
    """Pages draw on scores without noise. The operator chose the models scored, and would see a node stop."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) or not state.terms.privacy:
            raise
        logging.getLogger("alphatune").warning("A page of %s cannot be drawn: %r", member, error)


def _previews(state: LedgerState, member: str | None) -> Drafts:
    from alphatune.report import pages

    preview = partial(pages.preview, MarketView(state))
    if member:
        return {} if member in state.unappraised else {files.PREVIEW: partial(preview, member)}
    return _by_member(files.PREVIEWS, state.appraised_members, preview)


def _settled_pages(view: MarketView, member: str | None) -> Drafts:
    """A page that is added here is both written and verified."""
    from alphatune.report import pages

    statement, dues = partial(pages.statement, view), invoices.debts(view, member)
    if member:
        return {**_invoices(view, dues), files.STATEMENT: partial(statement, member)}
    return {
        files.REPORT: partial(pages.report, view),
        files.SHARED_REPORT: partial(pages.shared_report, view),
        **_by_member(files.STATEMENTS, view.terms.members, statement),
        **_invoices(view, dues if len(dues) <= invoices.MOST_WRITTEN else []),
    }


def _invoices(view: MarketView, dues: Sequence[payments.Due]) -> Drafts:
    from alphatune.report import pages

    each = {f"{files.INVOICES}/{due.reference}.html": partial(pages.invoice, view, due) for due in dues}
    return {**each, files.INVOICE_LINES: partial(invoices.spreadsheet, view, dues)} if dues else {}


def _by_member(subfolder: str, members: Sequence[str], page: Callable[[str], str]) -> Drafts:
    return {f"{subfolder}/{files.slug(name)}.html": partial(page, name) for name in members}


def _write_settled(folder: Path, view: MarketView, member: str | None) -> None:
    state, result, pages = view.state, view.summary, _settled_pages(view, member)
    schema = partial(state.agreed.data_schema.model_dump_json, indent=2)
    tables = {name: partial(bytes, text) for name, text in payments.payment_files(state, result).items()}
    _write_missing(
        folder, {files.SCHEMA: schema, **tables, **pages, files.RESULT: partial(result_file, result)}
    )


def _write_missing(folder: Path, drafts: Drafts) -> None:
    for name, draft in drafts.items():
        if not (folder / name).exists():
            files.write_atomically(folder / name, draft())
