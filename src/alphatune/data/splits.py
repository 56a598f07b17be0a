"""Dividing a member's rows into training, validation and test rows."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from alphatune.errors import InputError

Split = Literal["train", "validation", "test"]
SHARES: dict[Split, int] = {"train": 3, "validation": 1, "test": 1}
FEWEST_HELD_OUT = 2
"""A standard error needs two rows."""
_SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_named(word: str) -> Split | None:
    """The split that a word in the name of a folder, a file or an array stands for."""
    return _SPLIT_WORDS.get(word.lower())


def _rows_needed(splits: Sequence[Split]) -> int:
    return FEWEST_HELD_OUT * sum(SHARES[split] for split in splits)


def divide(
    origin: str,
    splits: Sequence[Split],
    strata: NDArray[Any],
    groups: NDArray[Any] | None,
    random: np.random.Generator,
) -> dict[Split, NDArray[Any]]:
    """The rows of each split, in file order. A group stays whole, in the stratum of its first row."""
    if len(splits) == 1:
        return {splits[0]: np.arange(len(strata))}
    if len(strata) < _rows_needed(splits):
        raise InputError(
            f"{origin}: {len(strata)} rows are too few to set some aside for {' and '.join(splits[1:])}. "
            f"At least {_rows_needed(splits)} are needed, or give the member `validation` and `test` data."
        )
    units = np.arange(len(strata)) if groups is None else groups
    _, firsts, unit_of, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) < len(splits):
        raise InputError(
            f"{origin}: `task.group` makes {len(sizes)} groups of its rows, and at least {len(splits)} "
            "are needed to keep the splits apart."
        )
    order = _interleaved(strata[firsts], random)
    parts = np.split(order, _cuts(sizes[order], [SHARES[split] for split in splits]))
    return {split: np.flatnonzero(np.isin(unit_of, part)) for split, part in zip(splits, parts, strict=True)}


def _interleaved(strata: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """A shuffle in which every stretch holds the strata in proportion, and one of each comes first."""
    shuffled = random.permutation(len(strata))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    counts = np.bincount(strata)
    rank = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[by_stratum]]
    progress = np.empty(len(strata))
    progress[by_stratum] = np.where(rank == 0, 0, (rank + 0.5) / counts[strata[by_stratum]])
    return shuffled[np.argsort(progress[shuffled], kind="stable")]


def _cuts(sizes: NDArray[Any], shares: list[int]) -> list[int]:
    """Where to cut the units so that the rows come nearest to the shares and no part is empty."""
    ends, cuts = np.cumsum(sizes), [0]
    for part in range(1, len(shares)):
        nearest = int(np.abs(ends - ends[-1] * sum(shares[:part]) / sum(shares)).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(sizes) - (len(shares) - part)))
    return cuts[1:]
