"""The operator's side of a deployed market. It starts FLARE's server, so it is for the command line only."""

import sys
from dataclasses import replace
from pathlib import Path

from alphatune.api.charter import require_unchanged
from alphatune.api.publishing import publish
from alphatune.coordinator import phases
from alphatune.coordinator.plan import plan
from alphatune.coordinator.sitting import convene
from alphatune.engines.flare import kits
from alphatune.engines.flare.federation import Awaited, Deadlines, FlareFederation, Watch
from alphatune.engines.flare.kits import Kit
from alphatune.errors import InputError, RunError
from alphatune.records import files
from alphatune.records.books import Books
from alphatune.records.journal import Journal, open_journal, read_books
from alphatune.records.verification import check_model
from alphatune.records.witness import Charter
from alphatune.report.display import Display

_DELIVERED = ".delivered"
_WHY = {"away": "not connected", "late": "past the deadline", "no-bid": "no bid yet"}


class Attendance:
    """Says who is connected and who is awaited, whenever that changes."""

    def __init__(self, members: tuple[str, ...]) -> None:
        self._members = members
        self._awaited: Awaited = {}

    def __call__(self, awaited: Awaited) -> None:
        if awaited == self._awaited:
            return
        self._awaited = awaited
        here = [name for name in self._members if awaited.get(name) != "away"]
        line = f"{len(here)} of {len(self._members)} members connected."
        if awaited:
            line += f" Waiting for {', '.join(f'{name} ({_WHY[why]})' for name, why in awaited.items())}."
        # Progress bars take over sys.stderr, and keep what is written to it above them.
        print(line, file=sys.stderr)


def operate(kit: Kit, charter: Charter, code: Path, out: Path, deadlines: Deadlines, watch: Watch) -> Books:
    """Run the market, or continue it, until every member has the outcome.

    `code` is where the terms' own model, loss or metric is looked for.
    """
    with open_journal(out.absolute()) as journal:
        books = journal.books
        _require_charter(books, charter, out)
        federation = _serve(kit, charter, journal, deadlines, watch)
        if books.stage:
            _conduct(charter, code, journal, federation)
        if books.settled:
            publish(journal.folder, books)
        _hand_over(federation, journal, None if books.settled else deadlines.reply)
        phases.require_not_void(books)
        return books


def void(consortium: Path, out: Path, reason: str, deadline: float) -> list[str]:
    """Record that nobody pays and tell the members. Returns those who could not be told in time."""
    kit, books = kits.inspect(consortium, "server"), read_books(out)
    if not books.keys:
        raise InputError(f"{out} does not hold a deployed market that has begun, so there is nothing to void")
    charter = Charter.of(books)
    with open_journal(out.absolute()) as journal:
        if journal.books.settled:
            raise InputError(f"the market in {out} has settled, and a settlement is final")
        if not journal.books.voided:
            phases.void(journal, reason)
        watch = Attendance(charter.terms.members)
        _hand_over(_serve(kit, charter, journal, Deadlines(deadline, deadline), watch), journal, deadline)
        return _untold(journal)


def _require_charter(books: Books, charter: Charter, out: Path) -> None:
    if not books.head.lines:
        return
    if not books.keys:
        raise InputError(f"{out} holds a run made on one machine; a deployed market needs its own directory")
    require_unchanged(Charter.of(books), charter, out)


def _serve(
    kit: Kit, charter: Charter, journal: Journal, deadlines: Deadlines, watch: Watch
) -> FlareFederation:
    from alphatune.engines.flare import transport

    dial = transport.listen(kit)
    print(f"Listening at {kit.address}.", file=sys.stderr)
    return FlareFederation(charter, journal, dial, deadlines, watch)


def _conduct(charter: Charter, code: Path, journal: Journal, federation: FlareFederation) -> None:
    from alphatune.member.plugins import Plugins
    from alphatune.member.workshop import Workshop

    architect = Workshop(charter.terms, Plugins(code)).blueprint
    sitting = replace(convene(charter.terms, federation, architect), keys=charter.keys)
    phases.require_match(sitting, journal.books, str(journal.folder), whole_terms=True)
    with Display(True) as display:
        ahead = ("tuning",) if journal.books.appraised else ("appraisal", "solo", "tuning")
        display.plan(plan(sitting), ahead)
        phases.appraise(sitting, journal, display.advance)
        try:
            phases.trade(sitting, journal, display.advance)
        except RunError:
            if not journal.books.voided:
                raise


def _hand_over(federation: FlareFederation, journal: Journal, patience: float | None) -> None:
    names = (files.MODEL, files.FEDAVG) if journal.books.settled else ()
    models = {name: (journal.folder / name).read_bytes() for name in names}
    for name, content in models.items():
        check_model(name, content, journal.books)
    for member in federation.hand_over(_untold(journal), models, patience):
        files.write_atomically(_receipt(journal, member), b"")


def _untold(journal: Journal) -> list[str]:
    return [name for name in journal.books.terms.members if not _receipt(journal, name).exists()]


def _receipt(journal: Journal, member: str) -> Path:
    return journal.folder / _DELIVERED / files.slug(member)
