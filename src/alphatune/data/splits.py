"""Dividing a member's rows into training, validation and test rows.

A row's split follows from a lot, which is a hash of its content and the market's seed. So a row that two
members hold falls on the same side at both, and the order of a file's rows does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.errors import InputError

Split = Literal["train", "validation", "test"]
SHARES: dict[Split, int] = {"train": 3, "validation": 1, "test": 1}
FEWEST_HELD_OUT = 2
"""A standard error needs two rows."""
_LEAST_OF_A_STRATUM, _LEAST_OF_ALL = 1 / 3, 2 / 3
"""Where the lots leave a part less than this much of its due, the nearest units are moved into it."""
_MOST_EARLY, _LEAST_SCORED = 0.2, 0.25
"""The share of the scored rows that may be earlier than the last training row, and that must be left."""
_SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(word: str) -> Split | None:
    """The split that a word in the name of a folder, a file or an array stands for."""
    return _SPLIT_WORDS.get(word.lower())


@dataclass(frozen=True, eq=False)
class Units:
    """The sets of rows that no division may part: a row with its copies and the rest of its group."""

    of_row: NDArray[Any]
    """A number for each row's unit."""
    keys: NDArray[np.uint64]
    """For each row, a number that follows from its content."""
    strata: NDArray[Any]
    """For each row, the class or band of labels that every part should see."""

    def deal(self, rows: NDArray[Any], shares: Sequence[int], seed: int) -> NDArray[Any]:
        """The index of the part that each of these rows falls into, when the parts have these shares."""
        unit_of, lots, strata = self._draw(rows, seed)
        due = np.array(shares) / sum(shares)
        parts = np.searchsorted(np.cumsum(due)[:-1], lots, "right")
        order = np.lexsort((lots, strata))
        for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            least = np.maximum(len(units) * due * _LEAST_OF_A_STRATUM, len(units) * due >= 1).astype(int)
            least[0] = max(least[0], shares[0] > min(shares))
            counts = _at_least(np.bincount(parts[units], minlength=len(due)), least)
            parts[units] = np.repeat(np.arange(len(due)), counts)
        fewest = min(FEWEST_HELD_OUT, len(lots) // len(due))
        least = np.maximum(len(lots) * due * _LEAST_OF_ALL, fewest).astype(int)
        for part in range(len(due)):
            while np.count_nonzero(parts == part) < least[part]:
                fullest = np.argmax(np.bincount(parts, minlength=len(due)) - least)
                spare = np.flatnonzero(parts == fullest)
                spare = spare[strata[spare] == np.bincount(strata[spare]).argmax()]
                parts[spare[np.abs(lots[spare] - (part + 0.5) / len(due)).argmin()]] = part
        return np.asarray(parts[unit_of])

    def cut_by_time(
        self, rows: NDArray[Any], shares: Sequence[int], seed: int, times: NDArray[Any]
    ) -> NDArray[Any]:
        """Like `deal`, but the later parts get the later rows.

        A unit is as late as its last row, so that nothing in a part is later than the next part's start. A
        row without a time counts as the earliest.
        """
        unit_of, lots, _ = self._draw(rows, seed)
        latest = np.full(len(lots), -np.inf)
        np.fmax.at(latest, unit_of, times[rows])
        order = np.lexsort((lots, latest))
        cuts = _cuts(np.bincount(unit_of)[order], latest[order], shares)
        parts = np.empty(len(lots), int)
        parts[order] = np.searchsorted(cuts, np.arange(len(lots)), "right")
        return np.asarray(parts[unit_of])

    def _draw(self, rows: NDArray[Any], seed: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each row's unit, and each unit's lot and stratum, which are those of its row with the least key."""
        unit_of, keys = pd.factorize(self.of_row[rows])[0], self.keys[rows]
        order = np.lexsort((self.strata[rows], keys, unit_of))
        firsts = order[np.flatnonzero(np.diff(unit_of[order], prepend=-1))]
        return unit_of, lots_of(keys[firsts], seed), self.strata[rows][firsts]


def lots_of(keys: NDArray[np.uint64], seed: int) -> NDArray[Any]:
    """A number from 0 to 1 for each key. The lowest fall to the training rows."""
    return np.asarray(pd.util.hash_array(pd.util.hash_array(keys) ^ np.uint64(seed)) / 2.0**64)


def _at_least(counts: NDArray[Any], least: NDArray[Any]) -> NDArray[Any]:
    """The counts, with each that falls short filled up from the one that has most to spare."""
    while (counts < least).any() and (counts > least).any():
        counts[np.argmin(counts - least)] += 1
        counts[np.argmax(counts - least)] -= 1
    return counts


def _cuts(sizes: NDArray[Any], times: NDArray[Any], shares: Sequence[int]) -> list[int]:
    """Where to cut the units so that the rows come nearest to the shares and no part is empty.

    A cut moves by up to a third of the smallest part, if it then falls between two times.
    """
    ends, cuts = np.cumsum(sizes), [0]
    leeway = ends[-1] * min(shares) / sum(shares) / 3 * np.append(times[1:] > times[:-1], False)
    for part in range(1, len(shares)):
        off = np.abs(ends - ends[-1] * sum(shares[:part]) / sum(shares))
        nearest = int(np.where(off < leeway, off - ends[-1], off).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(sizes) - (len(shares) - part)))
    return cuts[1:]


def divide(
    origin: str,
    splits: Sequence[Split],
    rows: NDArray[Any],
    units: Units,
    seed: int,
    times: NDArray[Any] | None = None,
) -> dict[Split, NDArray[Any]]:
    """The rows of each split, in file order. With `times`, the latest rows are held out."""
    if len(splits) == 1:
        return {splits[0]: rows}
    shares = [SHARES[split] for split in splits]
    if len(rows) < (needed := FEWEST_HELD_OUT * sum(shares)):
        raise InputError(
            f"{origin}: {len(rows)} rows are too few to set some aside for {' and '.join(splits[1:])}. "
            f"At least {needed} are needed, or give the member `validation` and `test` data."
        )
    if (count := len(np.unique(units.of_row[rows]))) < len(splits):
        raise InputError(
            f"{origin}: its rows are copies, or lie in one group of `task.group`, so that only {count} can "
            f"be parted. At least {len(splits)} are needed to keep the splits apart."
        )
    parts = units.deal(rows, shares, seed) if times is None else units.cut_by_time(rows, shares, seed, times)
    return {split: rows[parts == index] for index, split in enumerate(splits)}


def apart_in_time(
    train: NDArray[Any], scored: NDArray[Any], times: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The training rows before some time, and the scored rows from then on.

    Groups that span the period bring their early rows into the scored split. Those go first, and the latest
    training rows only as far as is needed to leave some rows to score. Too few rows stay as they are.
    """
    ours, theirs = (np.nan_to_num(times[rows], nan=-np.inf) for rows in (train, scored))
    if np.mean(theirs < ours.max()) <= _MOST_EARLY:
        return train, scored
    kept = max(int(_LEAST_SCORED * len(scored)), FEWEST_HELD_OUT * sum(SHARES.values()))
    start = np.sort(theirs)[-kept:][0]
    start = theirs[theirs > ours.max()].min(initial=start)
    if 2 * np.count_nonzero(ours < start) < len(train):
        return train, scored
    return train[ours < start], scored[theirs >= start]
