"""How counts, lists, values and hints are written in a sentence."""

import difflib
from collections.abc import Iterable, Mapping, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """A length of time, in the largest unit of which it has at least two."""
    units = {"day": 86_400, "hour": 3_600, "minute": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "second")
    return counted(max(1, round(seconds / units.get(unit, 1))), unit)


def listing(items: Sequence[str], most: int | None = None) -> str:
    """The items as `a, b and c`, or beyond `most` items `a, b and 7 others`."""
    if most and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[str], most: int = 8) -> str:
    """The first few items with commas between them, and a count of the rest."""
    shown = list(items)
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def by_member(statements: Mapping[str, str]) -> str:
    """Each statement with the members of which it is true, as in "numbers at a, b; words at c"."""
    members: dict[str, list[str]] = {}
    for member, statement in statements.items():
        members.setdefault(statement, []).append(member)
    return "; ".join(f"{statement} at {listed(names)}" for statement, names in list(members.items())[:8])


def gist(error: BaseException) -> str:
    """The first line of a library's complaint."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


def suggestion(word: str, known: Iterable[str]) -> str:
    options = list(known)
    close = difflib.get_close_matches(word.lower(), options, n=1)
    return f'did you mean "{close[0]}"?' if close else f"the choices are {', '.join(options)}"
