"""From a market file's text, and `--set` overrides, to plain keys."""

import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from alphatune.errors import InputError

MAX_BYTES = 2**20


def read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a market file is at most 1 MB; is this a data file?")
        return _parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the market file: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: a market file is TOML, which must be saved as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: not valid TOML: {error}. Text goes in straight quotes ("a.csv"), a path takes '
            "forward slashes, a number takes a decimal point, a key or member appears once, "
            "and a no-break space does not count as a space"
        ) from error


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or else a bare word."""
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f'--set {assignment}: write KEY=VALUE, such as "training.lr=0.1"')
    try:
        return key.strip(), _parse(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()


def override(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with each dotted key of `changes` replaced."""
    result = dict(keys)
    for dotted, value in changes.items():
        path, members = _split(dotted), result.get("members")
        if len(path) > 2 and path[0] == "members" and isinstance(members, Mapping) and path[1] in members:
            result = _replace(result, path[:2], member_table(members[path[1]]))
        result = _replace(result, path, value)
    return result


def member_table(stated: object) -> dict[str, Any]:
    """A member's keys. One that needs no others may be given by its data alone."""
    return dict(stated) if isinstance(stated, Mapping) else {"data": stated}


def _parse(text: str) -> dict[str, Any]:
    return tomllib.loads(text, parse_float=Decimal)


def _split(dotted: str) -> list[str]:
    try:
        nested = _parse(f"{dotted} = 0")
    except tomllib.TOMLDecodeError:
        return dotted.split(".")
    parts = []
    while nested:
        part, nested = next(iter(nested.items()))
        parts.append(part)
    return parts or [dotted]


def _replace(table: object, path: list[str], value: object) -> dict[str, Any]:
    keys = dict(table) if isinstance(table, Mapping) else {}
    first, *rest = path
    return keys | {first: _replace(keys.get(first), rest, value) if rest else value}
