"""Gathering every problem, so that the user sees them all at once."""

from collections.abc import Callable, Iterable, Iterator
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
