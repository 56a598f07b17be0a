"""A member's sealed bid, kept on its own disk so that asking again gives the same answer."""

import secrets
from pathlib import Path
from typing import Literal

import filelock
from pydantic import ValidationError

from alphatune.errors import InputError, RunError
from alphatune.frozen import Frozen, unless_default, upgrade_advice
from alphatune.protocol.codec import Value
from alphatune.protocol.messages import NO_COMMITMENT, Bid, Commitment, Reveal
from alphatune.records import files
from alphatune.terms.offer import Offer

_PLACED, _LOCK = "bid.json", ".bid.lock"


class NoBid(RunError):
    """A deployed member has not decided yet."""


class _Placed(Frozen):
    format: Literal[1] = 1
    amount: str
    limit: str | None = unless_default(None)
    ask: str | None = unless_default(None)
    withdrawn: bool = unless_default(False)


def withdraw(home: Path) -> None:
    """Record that a deployed member leaves the market in place of bidding. Like a bid, it is final."""
    with _deciding(home):
        if not is_placed(home):
            _write(home / _PLACED, _Placed(amount="0", withdrawn=True))
        elif not has_withdrawn(home):
            raise InputError(f"{home} holds {placed(home)}, and an offer cannot be taken back")


def has_withdrawn(home: Path) -> bool:
    return is_placed(home) and _read(home).withdrawn


def place(offer: Offer, home: Path) -> None:
    """Record a deployed member's offer. It is final, since its node may seal it at any moment."""
    with _deciding(home):
        require_free_to_offer(offer, home)
        if not is_placed(home):
            _write(home / _PLACED, _Placed(amount=offer.bid, limit=offer.limit, ask=offer.ask))


def require_free_to_offer(offer: Offer, home: Path) -> None:
    """Making the same offer again changes nothing, and is allowed."""
    if has_withdrawn(home):
        raise InputError(f"{home} records a withdrawal from this market, and that cannot be taken back")
    if is_placed(home) and placed(home) != offer:
        raise InputError(f"{home} holds {placed(home)}, and an offer cannot be changed")


def _deciding(home: Path) -> filelock.BaseFileLock:
    """Of two decisions that are made at once, as in two tabs, the second sees the first."""
    files.make_folder(home)
    return filelock.FileLock(home / _LOCK, mode=0o600)


def is_placed(home: Path) -> bool:
    return (home / _PLACED).exists()


def placed(home: Path) -> Offer:
    found = _read(home)
    return Offer(bid=found.amount, limit=found.limit, ask=found.ask)


def _read(home: Path) -> _Placed:
    if not is_placed(home):
        raise NoBid(f"no bid has been placed in {home}")
    if not (found := _load(home / _PLACED, _Placed)):
        raise InputError(f"{home / _PLACED} is damaged; remove it and bid again")
    return found


def commit(name: str, offer: Offer | None, market: str, home: Path) -> Commitment:
    """Seal `offer`, or else the one that was placed in `home`. A seal that was lost is made again."""
    if not (bid := _load(_path(market, home), Bid)):
        if has_withdrawn(home):
            return Commitment(digest=NO_COMMITMENT, withdrawn=True)
        offer = offer or placed(home)
        bid = Bid(amount=offer.bid, limit=offer.limit, ask=offer.ask, salt=secrets.token_hex(32))
        _write(_path(market, home), bid)
    return Commitment(digest=bid.commitment(market, name))


def reveal(name: str, members: tuple[str, ...], request: Reveal, home: Path) -> Bid:
    """Open the bid only once everyone is bound."""
    if request.commitments.keys() != set(members):
        raise RunError(f"{name} will not open its bid before it has seen every member's commitment")
    bid = _load(path := _path(request.market, home), Bid)
    if not bid or request.commitments[name] != bid.commitment(request.market, name):
        raise RunError(
            f"{name} cannot open its bid, since {path} is missing or is not the bid that it committed to. "
            "Restore that file from a backup, or run the market into a new directory"
        )
    return bid


def _write(path: Path, value: Frozen) -> None:
    files.write_with_checksum(path, value.model_dump_json().encode())


def _load(path: Path, kind: type[Value]) -> Value | None:
    """The value, or None if its file is missing or damaged."""
    try:
        return kind.model_validate_json(files.read_if_intact(path) or b"")
    except ValidationError as error:
        if advice := upgrade_advice(path, error):
            raise InputError(advice) from error
        return None


def _path(market: str, home: Path) -> Path:
    return home / f"bid-{market[:16]}.json"
