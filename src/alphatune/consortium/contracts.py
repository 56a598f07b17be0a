"""A market file as a party to a deployed market reads it: the terms, the keys, and nobody else's settings."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from alphatune.api import starts
from alphatune.enrolment import documents
from alphatune.errors import InputError
from alphatune.market_file import parsing
from alphatune.protocol.model import ModelSpec
from alphatune.records.member_log import Contract
from alphatune.records.store import read_growing
from alphatune.schema import limits
from alphatune.terms import MemberConfig, Terms
from alphatune.terms.database import is_url
from alphatune.terms.party import Party

_PUBLIC = ("key", "ask", *Party.model_fields)
"""What every party reads in a member's table."""


def contract_of(
    terms: Terms, configs: Mapping[str, MemberConfig], party: Path, out: Path | None = None
) -> Contract:
    """Give each member the key that the party's roster has, or else the one in the market file.

    A market that has begun in `out` keeps its keys, whatever has become of the roster since.
    """
    stated = {name: config.key.strip().lower() for name, config in configs.items() if config.key}
    begun = read_growing(out, 1).keys if out else {}
    known = documents.keys_in(party) | {name: stated.get(name, key) for name, key in begun.items()}
    keys = {name: known.get(name) or stated.get(name, "") for name in terms.members}
    if problems := list(_key_problems(keys, stated)):
        raise InputError(*problems)
    return Contract(terms=terms, keys=keys)


def roster_warnings(contract: Contract, party: Path) -> Iterator[str]:
    """A member that has confirmed a roster is told of each key that rests on the market file instead."""
    confirmed = documents.keys_in(party)
    for name in (name for name in contract.keys if confirmed and name not in confirmed):
        yield f"{name} is not on the roster that you confirmed, so check its key with it directly"


def read_terms(
    path: Path,
    overrides: Mapping[str, Any],
    member: str | None = None,
    data: str | Path | None = None,
    out: Path | None = None,
) -> tuple[Terms, dict[str, MemberConfig]]:
    """Only the settings of `member` are read, and `data` replaces what its table says.

    A market that has begun in `out` has its start there, should the earlier run have moved.
    """
    keys = parsing.override(parsing.read(path), overrides)
    if isinstance(tables := keys.get("members"), Mapping):
        if member is not None and member not in tables:
            raise InputError(f'{path} has no member "{member}"; its members are {", ".join(tables)}')
        keys["members"] = {
            name: _own(table, data) if name == member else _public(table) for name, table in tables.items()
        }
    return starts.resolve(keys, path.absolute().parent, [out])


def require_unchanged(was: Contract, now: Contract, folder: Path) -> None:
    if changes := [f"{key} was {old} and is now {new}" for key, old, new in was.departures(now)]:
        raise InputError(*(f"{folder} was made for another market: {change}" for change in changes))


def require_portable(spec: ModelSpec) -> ModelSpec:
    if spec.initial.nbytes > limits.MAX_DEPLOYED_MODEL_BYTES:
        raise InputError(
            f"task.model: it takes {spec.initial.nbytes / 1e9:.1f} GB, and a deployed market's limit is "
            f"{limits.MAX_DEPLOYED_MODEL_BYTES / 1e9:g} GB. Use a smaller model, or freeze part of it"
        )
    return spec


def _own(table: object, data: str | Path | None) -> dict[str, object]:
    given = {"data": data if is_url(data) else Path(data).absolute()} if data else {}
    return parsing.member_table(table) | given


def _public(table: object) -> dict[str, object]:
    stated = parsing.member_table(table)
    return {"data": None} | {key: stated[key] for key in _PUBLIC if key in stated}


def _key_problems(keys: Mapping[str, str], stated: Mapping[str, str]) -> Iterator[str]:
    holders: dict[str, str] = {}
    for name, key in keys.items():
        if not key:
            yield (
                f"members.{name}: is not on the roster here, and the market file gives no key for it. "
                "The operator approves it, and each member joins the new roster"
            )
        elif stated.get(name, key) != key:
            yield f"members.{name}.key: differs from the roster's; remove it, or use the latest roster"
        elif not re.fullmatch(r"[0-9a-f]{64}", key):
            yield f"members.{name}.key: give the 64 characters that `alphatune member request` printed for it"
        elif (holder := holders.setdefault(key, name)) != name:
            yield f"members.{name}.key: {holder} has the same one, and each member needs its own"
