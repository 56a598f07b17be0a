"""Which of a member's rows were also in an earlier market.

A row was there if its identifier was, or if its inputs were and chance does not explain that. Rows of a few
coarse columns are often equal by chance, so the rate of that is measured within each of the two tables.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.identity import Digests, named
from alphatune.privacy.row_cells import EMPTY, RowCells

Mask = NDArray[np.bool_]

_BLOCKS = 8
"""The shared columns are compared without each of so many blocks in turn, in case that one was revised."""
_DEVIATIONS = 4
_MARGIN = 3
"""So many equal rows prove nothing once columns are left out, since that gives chance many tries."""
_UNLIKELY = 1e-9
"""A row is a record if its cells, taken as independent, would give under so many matches in all."""


@dataclass(frozen=True)
class Match:
    rows: Mask
    identifiers: tuple[str, ...]
    """The columns whose values were in the earlier market too."""


def match(earlier: RowCells, present: RowCells) -> Match:
    pairs = list(_identifier_pairs(earlier, present))
    rows, identifiers = np.zeros(present.rows, bool), []
    for old, new in pairs:
        values = present.columns[new].digests
        if (known := _among(values, earlier.columns[old].digests) & (values != EMPTY)).any():
            rows |= known
            identifiers.append(new)
    rows = _by_inputs(earlier, present, rows, are_told_apart=any(old == new for old, new in pairs))
    return Match(rows, tuple(dict.fromkeys(identifiers)))


def _identifier_pairs(earlier: RowCells, present: RowCells) -> Iterator[tuple[str, str]]:
    """Identifiers of one name, and those that may be each other under a new name."""
    old, new = earlier.names("identifier"), present.names("identifier")
    shared = earlier.columns.keys() & present.columns.keys()
    yield from ((name, name) for name in sorted((old | new) & shared))
    yield from ((was, now) for was in sorted(old - shared) for now in sorted(new - shared))


def _by_inputs(earlier: RowCells, present: RowCells, known: Mask, are_told_apart: bool) -> Mask:
    """The `known` rows, and those whose inputs were in the earlier market.

    If chance could explain any number of equal rows, they count as the same unless they `are_told_apart`.
    """
    old, new = earlier.names("input"), present.names("input")
    rows, shared = known.copy(), sorted(old & new)
    if shared and not rows.all():
        whole = _Comparison.by_name(earlier, present, shared, ~rows)
        is_all = len(shared) == min(len(old), len(new))
        if is_all and not are_told_apart and not whole.can_tell:
            rows[~rows] = whole.equal
        else:
            rows[~rows] = whole.same(0 if is_all else _MARGIN)
    # Each comparison leaves out the rows that are known, or they would make its chance matches look real.
    for names in _without_revised(earlier, present, shared):
        if not rows.all():
            rows[~rows] = _Comparison.by_name(earlier, present, names, ~rows).same(_MARGIN)
    if old != new and len(old) == len(new) and not rows.all():
        rows[~rows] = _Comparison.unnamed(earlier, present, ~rows).same(_MARGIN)
    return rows


def _without_revised(earlier: RowCells, present: RowCells, shared: Sequence[str]) -> Iterator[list[str]]:
    """The columns that are left if some were recoded as a whole, or if any one block was revised."""
    kept = [n for n in shared if _among(present.columns[n].digests, earlier.columns[n].digests).any()]
    if 0 < len(kept) < len(shared):
        yield kept
    for block in range(min(len(kept), _BLOCKS) if len(kept) > 1 else 0):
        yield [name for index, name in enumerate(kept) if index % _BLOCKS != block]


@dataclass(frozen=True)
class _Comparison:
    """Two tables, each as one digest for each row."""

    old: Digests
    new: Digests
    old_cells: Sequence[Digests] = ()
    new_cells: Sequence[Digests] = ()

    @staticmethod
    def by_name(earlier: RowCells, present: RowCells, names: Sequence[str], rows: Mask) -> "_Comparison":
        old = [earlier.columns[name].digests for name in names]
        new = [present.columns[name].digests[rows] for name in names]
        return _Comparison(_sum(map(named, names, old)), _sum(map(named, names, new)), old, new)

    @staticmethod
    def unnamed(earlier: RowCells, present: RowCells, rows: Mask) -> "_Comparison":
        """Each row as the bag of its cells, which is the same under any names of the columns."""
        old, new = (_sum(t.columns[name].digests for name in t.names("input")) for t in (earlier, present))
        return _Comparison(old, new[rows])

    @property
    def equal(self) -> Mask:
        return _among(self.new, self.old)

    @property
    def can_tell(self) -> bool:
        """Whether it would be beyond chance for one table to hold all of the other."""
        return any(len(ours) > _most_by_chance(ours, theirs) for ours, theirs in self._both_ways)

    def same(self, margin: int) -> Mask:
        """All the equal rows if they are more than chance gives, and otherwise those that are records."""
        if not (equal := self.equal).any():
            return equal
        for ours, theirs in self._both_ways:
            if _among(ours, theirs).sum() > _most_by_chance(ours, theirs) + margin:
                return equal
        return equal & self._are_records()

    @property
    def _both_ways(self) -> tuple[tuple[Digests, Digests], ...]:
        return (self.new, self.old), (self.old, self.new)

    def _are_records(self) -> Mask:
        """No value is taken as rarer than two rows of its column are equal, since a rare one has no count."""
        expected = np.full(len(self.new), float(len(self.old)) * len(self.new))
        for old, new in zip(self.old_cells, self.new_cells, strict=True):
            counts = _occurrences(np.concatenate([old, new])) - 1
            expected *= np.maximum(counts[len(old) :], counts.mean()) / (len(counts) - 1)
        return expected < _UNLIKELY


def _most_by_chance(ours: Digests, theirs: Digests) -> float:
    """How many of our rows could be among theirs if the two tables were drawn apart.

    A fresh row equals one of theirs about as often as one of theirs equals another (Good and Turing).
    """
    chance = float((_occurrences(theirs) > 1).mean())
    variance = len(ours) * chance * (1 - chance) * (1 + 2 * len(ours) / len(theirs))
    return len(ours) * chance + _DEVIATIONS * math.sqrt(variance)


def _occurrences(digests: Digests) -> NDArray[Any]:
    codes = pd.factorize(digests)[0]
    return np.asarray(np.bincount(codes)[codes])


def _among(ours: Digests, theirs: Digests) -> Mask:
    return np.asarray(pd.Index(ours).isin(theirs))


def _sum(columns: Iterator[Digests]) -> Digests:
    return np.asarray(sum(columns, np.uint64(0)))
