"""Writing the files that people read. Each is drawn from the ledger, so a lost one can be written again."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from alphatune.records import files, summary
from alphatune.records.state import LedgerState
from alphatune.report.sweep_point import SweepPoint
from alphatune.terms import Terms

_Drafts = Mapping[str, Callable[[], bytes | str]]
"""By file name. A file that exists is not drawn again."""


def publish(folder: Path, state: LedgerState) -> None:
    """Write whatever a settled run lacks, and result.json last. Nothing is ever overwritten."""
    from alphatune.report import pages

    result = summary.summarise(state)
    statements = _by_member(files.STATEMENTS, state, partial(pages.statement, state, result))
    _write_settled(folder, state, result, {files.REPORT: partial(pages.report, state, result), **statements})


def publish_previews(folder: Path, state: LedgerState) -> None:
    from alphatune.report import pages

    _write_missing(folder, _by_member(files.PREVIEWS, state, partial(pages.preview, state)))


def publish_own(folder: Path, state: LedgerState, member: str) -> None:
    """Write what one member's copy of the ledger supports so far. It shows no other member's scores."""
    from alphatune.report import pages

    if state.appraised:
        _write_missing(folder, {files.PREVIEW: partial(pages.preview, state, member)})
    if state.settled:
        result = summary.summarise(state)
        own = {
            files.SCHEMA: partial(state.agreed.data_schema.model_dump_json, indent=2),
            files.STATEMENT: partial(pages.statement, state, result, member),
        }
        _write_settled(folder, state, result, own)


def publish_sweep(folder: Path, terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    from alphatune.report import pages

    metrics = list(points[0].scores["delivered"])
    rows = [(p.bid, p.payment, p.influence, *(p.scores["delivered"][m] for m in metrics)) for p in points]
    table = summary.spreadsheet([("bid", "payment", "influence", *metrics), *rows])
    files.write_atomically(folder / "sweep.csv", table)
    files.write_atomically(folder / "sweep.html", pages.sweep(terms, member, points))


def _by_member(subfolder: str, state: LedgerState, page: Callable[[str], str]) -> _Drafts:
    return {f"{subfolder}/{files.slug(name)}.html": partial(page, name) for name in state.terms.members}


def _write_settled(folder: Path, state: LedgerState, result: summary.Summary, drafts: _Drafts) -> None:
    payments = {name: partial(bytes, text) for name, text in summary.payment_files(state, result).items()}
    _write_missing(folder, {**payments, **drafts, files.RESULT: result.stored})


def _write_missing(folder: Path, drafts: _Drafts) -> None:
    for name, draft in drafts.items():
        if not (folder / name).exists():
            files.write_atomically(folder / name, draft())
