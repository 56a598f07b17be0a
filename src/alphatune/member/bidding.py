"""A member's sealed bid, kept on its own disk so that asking again gives the same answer."""

import secrets
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from alphatune.errors import InputError, RunError
from alphatune.frozen import Frozen, added
from alphatune.protocol.messages import Bid, Commitment, Reveal
from alphatune.records.files import write_atomically

_PLACED = "bid.json"


class NoBid(RunError):
    """A deployed member has not decided yet."""


class _Placed(Frozen):
    format: Literal[1] = 1
    amount: str
    withdrawn: bool = added(False)


def withdraw(home: Path) -> None:
    """Record that a deployed member leaves the market in place of bidding. Like a bid, it is final."""
    if not is_placed(home):
        write_atomically(home / _PLACED, _Placed(amount="0", withdrawn=True).model_dump_json())
    elif not has_withdrawn(home):
        raise InputError(f"{home} holds a bid of {placed(home)}, and a bid cannot be taken back")


def has_withdrawn(home: Path) -> bool:
    return is_placed(home) and _read(home).withdrawn


def place(amount: str, home: Path) -> None:
    """Record a deployed member's bid. It is final, since its node may seal it at any moment."""
    if not is_placed(home):
        write_atomically(home / _PLACED, _Placed(amount=amount).model_dump_json())
    elif has_withdrawn(home):
        raise InputError(f"{home} records a withdrawal from this market, and that cannot be taken back")
    elif placed(home) != amount:
        raise InputError(f"{home} holds a bid of {placed(home)}, and a bid cannot be changed")


def is_placed(home: Path) -> bool:
    return (home / _PLACED).exists()


def placed(home: Path) -> str:
    return _read(home).amount


def _read(home: Path) -> _Placed:
    try:
        return _Placed.model_validate_json((home / _PLACED).read_bytes())
    except FileNotFoundError as error:
        raise NoBid(f"no bid has been placed in {home}") from error
    except ValidationError as error:
        raise InputError(f"{home / _PLACED} is damaged; remove it and bid again") from error


def commit(name: str, amount: str | None, market: str, home: Path) -> Commitment:
    """Seal `amount`, or without one the bid that was placed in `home`."""
    path = _path(market, home)
    if not path.exists():
        if has_withdrawn(home):
            return Commitment(digest="0" * 64, withdrawn=True)
        amount = amount or placed(home)
        write_atomically(path, Bid(amount=amount, salt=secrets.token_hex(32)).model_dump_json())
    return Commitment(digest=Bid.model_validate_json(path.read_bytes()).commitment(market, name))


def reveal(name: str, members: tuple[str, ...], request: Reveal, home: Path) -> Bid:
    """Open the bid only once everyone is bound."""
    bid = Bid.model_validate_json(_path(request.market, home).read_bytes())
    complete = request.commitments.keys() == set(members)
    if not complete or request.commitments[name] != bid.commitment(request.market, name):
        raise RunError(f"{name} will not open its bid before it has seen every member's commitment")
    return bid


def _path(market: str, home: Path) -> Path:
    return home / f"bid-{market[:16]}.json"
