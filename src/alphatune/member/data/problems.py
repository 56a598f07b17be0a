"""Gathering every problem with a member's data, so that the user sees them all at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

from alphatune.errors import InputError

SHOWN = 3
T = TypeVar("T")
R = TypeVar("R")


class Problems:
    def __init__(self) -> None:
        self._found: list[str] = []

    def add(self, *problems: str) -> None:
        self._found += problems

    def add_rows(self, rows: NDArray[Any] | list[int], message: Callable[[int], str]) -> None:
        """One kind of problem at several rows: the first few, and a count of the rest."""
        self.add(*(message(int(row)) for row in rows[:SHOWN]))
        if len(rows) > SHOWN:
            self._found[-1] += f" ({len(rows) - SHOWN:,} more like this.)"

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def refuse(self) -> None:
        if self._found:
            raise InputError(*self._found)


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


def listed(values: Iterable[object], most: int = 12) -> str:
    shown = [quoted(value) for value in values]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def gist(error: BaseException) -> str:
    """The first line of a library's complaint."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
