"""Writing the files that people read. Each is drawn from the books, so a lost one can be written again."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from alphatune.records import files, summary
from alphatune.records.books import Books
from alphatune.records.sweep import SweepPoint
from alphatune.terms import Terms

_Drafts = Mapping[str, Callable[[], bytes | str]]
"""By file name. A file that exists is not drawn again."""


def publish(folder: Path, books: Books) -> None:
    """Write whatever a settled run lacks, and result.json last. Nothing is ever overwritten."""
    from alphatune.report import pages

    result = summary.summarise(books)
    statements = _by_member(files.STATEMENTS, books, partial(pages.statement, books, result))
    _write_settled(folder, books, result, {files.REPORT: partial(pages.report, books, result), **statements})


def publish_previews(folder: Path, books: Books) -> None:
    from alphatune.report import pages

    _write_missing(folder, _by_member(files.PREVIEWS, books, partial(pages.preview, books)))


def publish_own(folder: Path, books: Books, member: str) -> None:
    """Write what one member's copy of the books supports so far. It shows no other member's scores."""
    from alphatune.report import pages

    if books.appraised:
        _write_missing(folder, {files.PREVIEW: partial(pages.preview, books, member)})
    if books.settled:
        result = summary.summarise(books)
        own = {
            files.SCHEMA: partial(books.agreed.agreed.model_dump_json, indent=2),
            files.STATEMENT: partial(pages.statement, books, result, member),
        }
        _write_settled(folder, books, result, own)


def publish_sweep(folder: Path, terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    from alphatune.report import pages

    metrics = list(points[0].scores["delivered"])
    rows = [(p.bid, p.payment, p.influence, *(p.scores["delivered"][m] for m in metrics)) for p in points]
    table = summary.spreadsheet([("bid", "payment", "influence", *metrics), *rows])
    files.write_atomically(folder / "sweep.csv", table)
    files.write_atomically(folder / "sweep.html", pages.sweep(terms, member, points))


def _by_member(subfolder: str, books: Books, page: Callable[[str], str]) -> _Drafts:
    return {f"{subfolder}/{files.slug(name)}.html": partial(page, name) for name in books.terms.members}


def _write_settled(folder: Path, books: Books, result: summary.Summary, drafts: _Drafts) -> None:
    payments = {name: partial(bytes, text) for name, text in summary.payment_files(books, result).items()}
    _write_missing(
        folder, {**payments, **drafts, files.RESULT: lambda: result.model_dump_json(indent=2) + "\n"}
    )


def _write_missing(folder: Path, drafts: _Drafts) -> None:
    for name, draft in drafts.items():
        if not (folder / name).exists():
            files.write_atomically(folder / name, draft())
