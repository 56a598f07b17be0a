"""Gathering every problem so that the user sees them all at once, and the wording that messages share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

from alphatune.errors import InputError

SHOWN = 3
T = TypeVar("T")
R = TypeVar("R")


class Problems:
    """A problem stops the market, and a warning does not."""

    def __init__(self) -> None:
        self.found: list[str] = []
        self.warnings: list[str] = []

    def add(self, *problems: str) -> None:
        self.found += problems

    def warn(self, *warnings: str) -> None:
        self.warnings += warnings

    def add_rows(self, rows: NDArray[Any] | list[int], message: Callable[[int], str]) -> None:
        self.add(*first_rows(rows, message))

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def refuse(self) -> None:
        if self.found:
            raise InputError(*self.found)


def first_rows(rows: NDArray[Any] | list[int], message: Callable[[int], str]) -> list[str]:
    """The messages for the first few of the rows, the last of them with a count of the rest."""
    messages = [message(int(row)) for row in rows[:SHOWN]]
    if len(rows) > SHOWN:
        messages[-1] += f" ({len(rows) - SHOWN:,} more like this.)"
    return messages


def each(step: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The step's result for every item, or the problems of all of them."""
    problems, results = Problems(), []
    for item in items:
        with problems.gathering():
            results.append(step(item))
    problems.refuse()
    return results


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[str], most: int = 8) -> str:
    """The first few items with commas between them, and a count of the rest."""
    shown = list(items)
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def by_member(facts: Mapping[str, str]) -> str:
    """Each fact with the members of which it is true, as in "numbers at a, b; words at c"."""
    members: dict[str, list[str]] = {}
    for member, fact in facts.items():
        members.setdefault(fact, []).append(member)
    return "; ".join(f"{fact} at {listed(names)}" for fact, names in list(members.items())[:8])


def gist(error: BaseException) -> str:
    """The first line of a library's complaint."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
