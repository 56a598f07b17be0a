"""The fingerprint of a member's rows in formats 1 and 2, which covered a split that was drawn at random.

Those runs kept no record of rows, so it is how a later market tells that a member has nothing new.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SHARES = {"train": 3, "validation": 1, "test": 1}


def fingerprint(
    content: bytes,
    strata: NDArray[Any],
    groups: NDArray[Any] | None,
    given: Mapping[Any, int],
    seed: int,
    member: str,
) -> str:
    """`content` is the digest of the inputs and the labels, and `given` the rows in each source."""
    return of_splits(content, splits(strata, groups, given, seed, member))


def splits(
    strata: NDArray[Any], groups: NDArray[Any] | None, given: Mapping[Any, int], seed: int, member: str
) -> dict[Any, NDArray[Any]]:
    """The indices of the rows in each split."""
    ends = np.cumsum([*given.values()])
    found = dict(zip(given, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    if len(carved := [split for split in _SHARES if split == "train" or split not in given]) > 1:
        drawn = hashlib.sha256(json.dumps([seed, "split", member]).encode()).digest()
        random = np.random.default_rng(int.from_bytes(drawn[:8]) >> 1)
        units = found["train"] if groups is None else groups[found["train"]]
        _, firsts, unit_of, sizes = np.unique(units, True, True, True)
        order = _interleaved(strata[firsts], random)
        parts = np.split(order, _cuts(sizes[order], [_SHARES[split] for split in carved]))
        found |= {s: np.flatnonzero(np.isin(unit_of, part)) for s, part in zip(carved, parts, strict=True)}
    return found


def of_splits(content: bytes, by_split: Mapping[Any, NDArray[Any]]) -> str:
    digest = hashlib.sha256(content)
    for split in _SHARES:
        digest.update(split.encode() + by_split[split].astype(np.int64).tobytes())
    return digest.hexdigest()


def _interleaved(strata: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    shuffled = random.permutation(len(strata))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    counts = np.bincount(strata)
    rank = np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[by_stratum]]
    progress = np.empty(len(strata))
    progress[by_stratum] = np.where(rank == 0, 0, (rank + 0.5) / counts[strata[by_stratum]])
    return shuffled[np.argsort(progress[shuffled], kind="stable")]


def _cuts(sizes: NDArray[Any], shares: list[int]) -> list[int]:
    ends, cuts = np.cumsum(sizes), [0]
    for part in range(1, len(shares)):
        nearest = int(np.abs(ends - ends[-1] * sum(shares[:part]) / sum(shares)).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), len(sizes) - (len(shares) - part)))
    return cuts[1:]
