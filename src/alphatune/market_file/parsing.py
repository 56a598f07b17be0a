"""From a market file's text, and `--set` overrides, to plain keys."""

import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from alphatune.errors import InputError
from alphatune.wording import quoted

MAX_BYTES = 2**20
MAX_DEPTH = 32
_MOST_DIGITS = 1_000
_TOO_DEEP = f"is nested too deeply; tables and lists go at most {MAX_DEPTH} levels deep"
_TOO_LONG = f"holds a number of over {_MOST_DIGITS:,} digits"
_TOO_LARGE = 10**_MOST_DIGITS
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]*+[ \t]*+){{{MAX_DEPTH}}}")
# Each closing quote is optional, so that no part of the text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\.|[^"\\\n])*+"?|' r"'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path}: a market file is at most 1 MB; is this a data file?")
        return _parse(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")), f"{path}: the market file")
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
        return key.strip(), _parse(f"value = {text}", f"--set {key.strip()}: the value")["value"]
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


def require_bounded(keys: object, what: str) -> None:
    """Refuse keys that are too deep, or hold a number too long, for any later step to walk or to print."""
    level = [keys]
    for _ in range(MAX_DEPTH + 1):
        if any(map(_is_too_long, level)):
            raise InputError(f"{what} {_TOO_LONG}")
        # Keys from Python may hold one list many times, or hold themselves.
        nested = {id(value): value for value in level if isinstance(value, Mapping | list | tuple)}.values()
        level = [
            item for value in nested for item in (value.values() if isinstance(value, Mapping) else value)
        ]
    if level:
        raise InputError(f"{what} {_TOO_DEEP}")


def _is_too_long(value: object) -> bool:
    if isinstance(value, Decimal):
        return abs(value.adjusted()) >= _MOST_DIGITS
    return isinstance(value, int) and abs(value) >= _TOO_LARGE


def _parse(text: str, what: str) -> dict[str, Any]:
    # The parser's time and memory grow with the square of the number of parts in a dotted key.
    if _DEEP_KEY.search(_STRING_OR_COMMENT.sub("", text)):
        raise InputError(f"{what} {_TOO_DEEP}")
    try:
        keys = tomllib.loads(text, parse_float=Decimal)
    except RecursionError:
        raise InputError(f"{what} {_TOO_DEEP}") from None
    except tomllib.TOMLDecodeError:
        raise
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{what} {_TOO_LONG}") from error
    require_bounded(keys, what)
    return keys


def _split(dotted: str) -> list[str]:
    try:
        nested = _parse(f"{dotted} = 0", f"the key {quoted(dotted)}")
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
