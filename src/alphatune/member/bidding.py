"""A member's sealed bid, kept on its own disk so that asking again gives the same answer."""

import secrets
from pathlib import Path

from alphatune.errors import RunError
from alphatune.protocol.messages import Bid, Commitment, Reveal
from alphatune.records.files import write_atomically


def commit(name: str, amount: str, market: str, home: Path) -> Commitment:
    path = _path(market, home)
    if not path.exists():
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
