"""One member's view of the operator's records: every ledger line, and the openings of its own lines only."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from alphatune.records import files, ledger, phases
from alphatune.records.ledger import Head, Line


@dataclass(frozen=True)
class Bookmark:
    head: Head = Head()  # noqa: RUF009, as it is frozen
    ledger_offset: int = 0
    openings_offset: int = 0


@dataclass(frozen=True)
class Excerpt:
    lines: str
    openings: str
    end: Bookmark


def excerpt(folder: Path, member: str, start: Bookmark, upto: int) -> Excerpt:
    """From the bookmark to line `upto`, or to the end of the ledger if that comes first."""
    if upto <= start.head.lines or not (folder / files.LEDGER).is_file():
        return Excerpt("", "", start)
    with (folder / files.LEDGER).open("rb") as chain, (folder / files.OPENINGS).open("rb") as openings:
        chain.seek(start.ledger_offset)
        openings.seek(start.openings_offset)
        lines, own = list(islice(chain, upto - start.head.lines)), []
        for line in map(Line.model_validate_json, lines):
            # Each sealed line has one opening, in the same order.
            if line.kind in phases.SEALED and (opening := openings.readline()) and line.author == member:
                own.append(opening)
        head = Head(start.head.lines + len(lines), ledger.sha256(lines[-1][:-1])) if lines else start.head
        end = Bookmark(head, chain.tell(), openings.tell())
    return Excerpt(b"".join(lines).decode(), b"".join(own).decode(), end)
