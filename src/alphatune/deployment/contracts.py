"""A market file as a party to a deployed market reads it: the terms, the keys, and no other member's seat."""

import importlib.metadata
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from alphatune.errors import InputError
from alphatune.records.member_log import Contract
from alphatune.terms import MemberConfig, market_file, validation


def read_contract(
    path: Path, overrides: Mapping[str, Any], member: str | None = None, data: Path | None = None
) -> tuple[Contract, dict[str, MemberConfig]]:
    """Of the seats, only that of `member` has data, and `data` replaces what its table says."""
    keys = market_file.override(market_file.read(path), overrides)
    if isinstance(tables := keys.get("members"), Mapping):
        if member is not None and member not in tables:
            raise InputError(f'{path} has no member "{member}"; its members are {", ".join(tables)}')
        keys["members"] = {
            name: _own(table, data) if name == member else _public(table) for name, table in tables.items()
        }
    terms, configs = validation.resolve(keys, path.absolute().parent)
    public_keys = {name: (config.key or "").strip().lower() for name, config in configs.items()}
    _require_keys(public_keys)
    return Contract(terms=terms, keys=public_keys), configs


def require_unchanged(was: Contract, now: Contract, folder: Path) -> None:
    if changes := [f"{key} was {old} and is now {new}" for key, old, new in was.departures(now)]:
        raise InputError(*(f"{folder} was made for another market: {change}" for change in changes))


def require_flare() -> None:
    try:
        installed = importlib.metadata.version("nvflare")
    except importlib.metadata.PackageNotFoundError:
        installed = None
    # The transport closes some of FLARE's doors from the inside, which is known to work in this series only.
    if not (installed or "").startswith("2.9."):
        found = f"{installed} is installed" if installed else "it is not installed"
        raise InputError(
            f'this command needs NVIDIA FLARE 2.9, and {found}; from a checkout, pip install ".[flare]"'
        )


def _own(table: object, data: Path | None) -> object:
    return {**table, "data": data.absolute()} if data and isinstance(table, Mapping) else table


def _public(table: object) -> dict[str, object]:
    return {"data": None, "key": table.get("key") if isinstance(table, Mapping) else None}


def _require_keys(keys: Mapping[str, str]) -> None:
    problems, holders = [], dict[str, str]()
    for name, key in keys.items():
        if not re.fullmatch(r"[0-9a-f]{64}", key):
            problems.append(
                f"members.{name}.key: give the 64 characters that `alphatune member request` printed for it"
            )
        elif (holder := holders.setdefault(key, name)) != name:
            problems.append(f"members.{name}.key: {holder} has the same one, and each member needs its own")
    if problems:
        raise InputError(*problems)
