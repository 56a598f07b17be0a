"""Nobody is paid for rows that the buyer already holds.

benefit[i][k] ← benefit[i][k] · (the share of i's rows that k lacks)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.vectors import Vector

Overlap = Mapping[str, Mapping[str, float]]
"""`overlap[i][k]` is the share of i's rows that k holds too. Pairs that share next to none are left out."""

_BY_CHANCE = 0.01
"""So small a share of even distinctive rows can be equal by chance."""


def overlap_of(
    digests: Mapping[str, NDArray[Any]], unlisted: Mapping[str, int]
) -> dict[str, dict[str, float]]:
    """From the digests of each member's distinctive rows, and the number of its other rows."""
    if not digests:
        return {}
    names, listed = list(digests), [np.unique(own) for own in digests.values()]
    distinct, rows = np.unique(np.concatenate(listed), return_inverse=True)
    if len(distinct) == len(rows):
        return {}
    from scipy.sparse import csr_array

    sizes = [len(own) for own in listed]
    holds = csr_array((np.ones(len(rows), int), (np.repeat(np.arange(len(names)), sizes), rows)))
    shared = (holds @ holds.T).tocoo()
    found: dict[str, dict[str, float]] = {}
    for i, k, count in sorted(
        zip(shared.row.tolist(), shared.col.tolist(), shared.data.tolist(), strict=True)
    ):
        if i != k and count > 1 and (share := count / (sizes[i] + unlisted[names[i]])) > _BY_CHANCE:
            found.setdefault(names[i], {})[names[k]] = round(share, 4)
    return found


def lacking(members: Sequence[str], overlap: Overlap) -> Vector:
    """The share of i's rows that k lacks, as `[i][k]`."""
    index, shares = {name: i for i, name in enumerate(members)}, np.ones((len(members), len(members)))
    for name, holders in overlap.items():
        shares[index[name], [index[holder] for holder in holders]] -= [*holders.values()]
    return shares
