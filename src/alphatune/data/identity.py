"""What makes two rows the same record, and which equal rows are equal only by chance.

A row is described by its parts, which for a table are its cells. Its digest depends on what the parts mean,
so it is the same in any file, in any order of rows or columns, and at any member.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data import dates
from alphatune.data.cells import Cells
from alphatune.schema import fold

Digests = NDArray[np.uint64]

_UNLIKELY = 0.05
"""A row is distinctive if the other rows give less than this reason to expect each of its repeats."""
_MOST_COPIES = 20
"""Where codes alone repeat more often than this on average, they are the combinations of a few columns."""
_LARGEST_SHARE = 1 / 8
"""A row that makes up more of a table than this, such as an empty text, is no single record."""
_MIXED = 1.2
"""A lone input repeats by chance if it has this many labels for each value, since copies share theirs."""
_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Part:
    """One part of every row."""

    digests: Digests
    is_code: bool = False
    """Whether it holds words or whole numbers, which two records can well share."""
    name: str = ""


def mix(values: NDArray[Any], salt: int = 0) -> Digests:
    """A well-spread 64-bit number for each 64-bit value. It is not secret."""
    return np.asarray(pd.util.hash_array((values.view(np.uint64) ^ np.uint64(salt)) + _STEP))


def digests_of(contents: Iterable[bytes]) -> Digests:
    joined = b"".join(hashlib.blake2b(content, digest_size=8).digest() for content in contents)
    return np.frombuffer(joined, "<u8")


def digests_of_words(words: Iterable[str]) -> Digests:
    return digests_of(fold(word).encode(errors="replace") for word in words)


def named(name: str, digests: Digests) -> Digests:
    """The digests tied to their column, so that two cells cannot change places unnoticed."""
    return mix(digests, int(digests_of_words([name])[0]))


def part_of_numbers(name: str, numbers: NDArray[Any]) -> Part:
    """A fraction counts in single precision, in which some formats store it."""
    is_fraction = np.abs(numbers - np.floor(numbers)) > 0
    if has_fractions := bool(is_fraction.any()):
        numbers = np.where(is_fraction, numbers.astype(np.float32), numbers)
    return Part(named(name, np.fmin(numbers + 0.0, np.inf).view(np.uint64)), not has_fractions, name)


def label_digests(name: str, values: NDArray[Any]) -> Digests:
    """`values` are quantities, or the unsigned numbers that stand for classes."""
    return (
        part_of_numbers(name, values).digests
        if values.dtype.kind == "f"
        else named(name, values.view(np.uint64))
    )


def part_of_cells(name: str, cells: Cells) -> Part:
    """Every spelling of a number, a date or a missing value gives the same digest."""
    numbers = np.where(np.isfinite(cells.numbers), cells.numbers, np.nan)
    if not cells.has_words:
        return part_of_numbers(name, numbers)
    if dates.look_like_dates(cells):
        with suppress(dates.DoubtfulDates):
            return part_of_numbers(name, np.round(dates.read_days(cells) * 86_400))
    plain = part_of_numbers(name, numbers)
    words = np.append(named(name, digests_of_words(cells.words)), np.uint64(0))[cells.codes]
    return Part(np.where(cells.worded, words, plain.digests), plain.is_code, name)


@dataclass(frozen=True, eq=False)
class Identity:
    content: Digests
    """A digest of each row's inputs."""
    labels: Digests
    records: NDArray[Any]
    """A number that each row shares with its copies, and with no other row."""
    is_distinctive: NDArray[Any]
    """Whether an equal row anywhere else would be a copy of it, and no coincidence."""
    names: frozenset[str] | None = None
    """The names of the parts that `content` is made of, if it is made of any."""

    @staticmethod
    def of(parts: Sequence[Part], labels: Sequence[Digests]) -> "Identity":
        count = len(labels[0])
        content, label = _sum([part.digests for part in parts], count), _sum(labels, count)
        is_distinctive = _distinctive(parts, content)
        if len(parts) == 1 and len(pd.unique(content + label)) > _MIXED * len(pd.unique(content)):
            is_distinctive = np.zeros(count, bool)
        alike, is_copied = content, is_distinctive
        # A record number that has not been recognised as one makes each copy look new.
        rest = [part for part in parts if not (part.is_code and _are_all_different(part.digests))]
        if 0 < len(rest) < len(parts):
            alike = _sum([part.digests for part in rest], count)
            is_copied = _distinctive(rest, alike)
        records = np.where(is_copied, pd.factorize(alike)[0], count + np.arange(count))
        return Identity(
            content, label, pd.factorize(records)[0], is_distinctive, frozenset(part.name for part in parts)
        )

    @staticmethod
    def of_unrelated(labels: Sequence[Digests]) -> "Identity":
        """Rows that are not compared with each other, as under privacy."""
        indices = np.arange(count := len(labels[0]))
        return Identity(mix(indices), _sum(labels, count), indices, np.zeros(count, bool))

    @property
    def digests(self) -> Digests:
        """One digest for each row, of its inputs and its labels."""
        return mix(self.content) + self.labels

    @property
    def keys(self) -> Digests:
        """A number for each row to draw its lot from. Rows that are equal by chance are numbered first."""
        order = np.lexsort((self.labels, self.content))
        rank = np.empty(len(order), np.uint64)
        rank[order] = pd.Series(order).groupby(self.content[order]).cumcount()
        return np.asarray(self.content + np.where(self.is_distinctive, np.uint64(0), rank * _STEP))


def digests_by(parts: Sequence[Part], labels: Digests) -> Digests:
    """One digest for each row, of these parts and its labels."""
    return mix(_sum([part.digests for part in parts], len(labels))) + labels


def _sum(digests: Sequence[Digests], count: int) -> Digests:
    total = np.zeros(count, np.uint64)
    for each in digests:
        total += each
    return total


def _are_all_different(digests: Digests) -> bool:
    return all(len(pd.unique(some)) == len(some) for some in (digests[:200], digests))


def _occurrences(digests: Digests) -> NDArray[Any]:
    """How many rows have each row's digest."""
    codes = pd.factorize(digests)[0]
    return np.asarray(np.bincount(codes)[codes])


def _distinctive(parts: Sequence[Part], content: Digests) -> NDArray[Any]:
    """Judge each row by how often the rest of the table would lead one to expect it.

    One estimate takes the parts as independent. Others take the rows that differ in one part only, and so
    allow for parts that go together. The largest counts.
    """
    count, copies = len(content), _occurrences(content)
    if all(part.is_code for part in parts) and (len(parts) < 2 or count > _MOST_COPIES * (1 / copies).sum()):
        return np.zeros(count, bool)
    is_record = copies <= min(max(_MOST_COPIES, _LARGEST_SHARE * count), count / 4)
    half = _sum([part.digests for part in parts[::2]], count)
    if (_occurrences(half) == copies).all() and (_occurrences(content - half) == copies).all():
        return np.asarray(is_record)  # Either half of the parts tells all the records apart.
    independent, near = np.full(count, float(count)), np.zeros(count)
    for part in parts:
        share = (_occurrences(part.digests) - copies) / np.maximum(count - copies, 1)
        independent *= share
        near = np.maximum(near, share * (_occurrences(content - part.digests) - copies))
    return np.asarray(is_record & (np.maximum(independent, near) < _UNLIKELY * np.maximum(copies - 1, 1)))
