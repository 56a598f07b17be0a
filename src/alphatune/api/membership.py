"""A member's side of a deployed market. It starts FLARE's client, so it is for the command line only."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.api.charter import read_charter, require_unchanged
from alphatune.api.publishing import publish_own
from alphatune.coordinator import phases
from alphatune.engines.flare import kits
from alphatune.errors import InputError
from alphatune.member import bidding, signing
from alphatune.records import files, verification, witness
from alphatune.records.books import Books
from alphatune.records.journal import Journal, open_journal
from alphatune.records.witness import Pin
from alphatune.terms import Seat, validation

if TYPE_CHECKING:
    from alphatune.engines.flare.desk import Desk
    from alphatune.member.delegate import Delegate


def take_part(
    folder: Path,
    market: Path,
    overrides: Mapping[str, Any],
    data: Path | None,
    out: Path,
    say: Callable[[str], None],
) -> tuple[str, Books]:
    """Answer the operator until the market ends, and verify what was received."""
    kit, signer = kits.inspect(folder, "client"), signing.read_key(folder / kits.SIGNING_KEY)
    name, out = str(kit.party.member), out.absolute()
    charter, seats = read_charter(market, overrides, name, data)
    if charter.keys[name] != signer.public_key:
        raise InputError(f"members.{name}.key: is not this member's, which is {signer.public_key}")
    places = (out, seats[name].data, seats[name].validation, seats[name].test)
    if any(isinstance(p, Path) and p.resolve().is_relative_to(kit.folder.resolve()) for p in places):
        raise InputError(f"{kit.folder} is FLARE's, so keep the data and --out outside it")
    pin = Pin(member=name, charter=charter)
    with open_desk(pin, seats[name], signer, market.absolute().parent, out, say) as (desk, books):
        from alphatune.engines.flare import transport

        watch = transport.connect(kit, desk.receive)
        say(f"{name} is ready, and is dialling the operator at {kit.address}.")
        desk.serve(watch)
    verification.verify(out)
    phases.require_not_void(books)
    return name, books


@contextmanager
def open_desk(
    pin: Pin, seat: Seat, signer: signing.Signer, code: Path, out: Path, say: Callable[[str], None]
) -> Iterator[tuple["Desk", Books]]:
    """All of a node but its connection."""
    from alphatune.engines.flare.desk import Desk
    from alphatune.member.delegate import Delegate
    from alphatune.member.node import Member
    from alphatune.member.plugins import Plugins
    from alphatune.member.workshop import Workshop

    workshop = Workshop(pin.charter.terms, Plugins(code))
    member = Member(pin.member, seat, workshop)
    with open_journal(out) as journal:
        _hold_to_pin(journal, pin)
        delegate = Delegate(member, workshop, pin, signer, journal)
        yield Desk(delegate, _Bulletin(delegate, say), say), journal.books


def bid(out: Path, amount: object) -> str:
    """Place the bid of the member whose node writes to `out`. Returns it with its currency."""
    if not (pin := witness.read_pin(out)):
        raise InputError(f"{out} is not the --out of a node; start `alphatune member run` first")
    rules = pin.charter.terms.rules
    bidding.place(written := validation.parse_bid(pin.member, amount, rules), out)
    return f"{written} {rules.currency}"


def _hold_to_pin(journal: Journal, pin: Pin) -> None:
    """Until the market opens a member may still change its mind about the terms, unless it has bid."""
    folder, pinned = journal.folder, witness.read_pin(journal.folder)
    if journal.books.head.lines and not pinned:
        raise InputError(f"{folder} holds a run that is not this node's; choose a new --out")
    if not pinned or not (journal.books.head.lines or bidding.is_placed(folder)):
        files.write_atomically(folder / files.PIN, pin.model_dump_json(indent=2))
    elif pinned.member != pin.member:
        raise InputError(f"{folder} belongs to {pinned.member}; choose a new --out")
    else:
        require_unchanged(pinned.charter, pin.charter, folder)


class _Bulletin:
    """Writes the member's pages as the ledger comes to support them, and says where the market stands."""

    def __init__(self, delegate: "Delegate", say: Callable[[str], None]) -> None:
        self._delegate, self._say, self._said = delegate, say, ""

    def __call__(self) -> None:
        delegate = self._delegate
        publish_own(delegate.folder, delegate.books, delegate.pin.member)
        if (news := self._news()) and news != self._said:
            self._said = news
            self._say(news)

    def _news(self) -> str:
        books, folder = self._delegate.books, self._delegate.folder
        if "appraisal-round" in books.stage:
            return "The appraisal is under way."
        if "commitment" in books.stage:
            preview = f"Your preview is {folder / files.PREVIEW}."
            command = f"alphatune member bid {shlex.quote(str(folder))} AMOUNT"
            return preview if bidding.is_placed(folder) else f"{preview} To bid, even 0: {command}"
        return "The bids are open and tuning is under way." if "tuning-round" in books.stage else ""
