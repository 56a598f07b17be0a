"""What comparing the profiles has turned up, and the wording that the messages share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Findings:
    """A problem stops the market. A warning does not."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def some(items: Iterable[str], most: int = 8) -> str:
    shown = list(items)
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def by_member(facts: Mapping[str, str]) -> str:
    """For example "number at a, b; text at c"."""
    members: dict[str, list[str]] = {}
    for member, fact in facts.items():
        members.setdefault(fact, []).append(member)
    return "; ".join(f"{fact} at {some(names)}" for fact, names in list(members.items())[:8])
