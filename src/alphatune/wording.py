"""Counts and lists as they are written in a sentence."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str], most: int | None = None) -> str:
    """The items as `a, b and c`, or beyond `most` items `a, b and 7 others`."""
    if most and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
