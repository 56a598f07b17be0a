"""Nobody is paid for rows that the buyer already holds.

Each benefit[i][k] is multiplied by the share of i's rows for sale that k lacks. Distinctive rows are matched
one by one. Rows that repeat by chance cannot be, but their frequencies can be too alike. If two samples of n
and m such rows have s in common, and two rows are equal with the probability p, the squared distance d²
between their frequencies is expected to be at least

    (1 − p) · (n + m − 2s) / nm
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.vectors import Vector

Overlap = Mapping[str, Mapping[str, float]]
"""`overlap[i][k]` is the share of i's rows that k holds too. Pairs that share next to none are left out."""

TALLY_LENGTH = 512
_BY_CHANCE = 0.01
"""So small a share of even distinctive rows can be equal by chance."""
_DEVIATIONS = 5
"""Two independent samples are so much nearer than expected less than once in a million times."""

VALIDATION, TEST, UNUSED = 8, 9, 10
"""The sections of a member's rows. The lower numbers are its training rows, in order of time."""
_FLATTERING, _FEWEST_FLATTERING = 0.05, 3
"""A score is flattered once others train on more than this share of its rows, and on at least so many."""


class Listing(Protocol):
    """What a member says of its rows. `protocol.messages.RowDigests` describes each field."""

    @property
    def digests(self) -> NDArray[Any]: ...
    @property
    def sections(self) -> NDArray[Any]: ...
    @property
    def sold(self) -> int: ...
    @property
    def unlisted(self) -> int: ...
    @property
    def tally(self) -> NDArray[Any]: ...
    @property
    def tallied(self) -> int: ...


def overlap_of(listings: Mapping[str, Listing]) -> dict[str, dict[str, float]]:
    if not listings:
        return {}
    names, own = list(listings), list(listings.values())
    offered = [np.unique(each.digests[each.sold :]) for each in own]
    unlisted = np.array([[each.unlisted] for each in own])
    shared = _matches(offered, [np.unique(each.digests) for each in own]) + unlisted * _tallied_shares(own)
    shares = shared / np.maximum(unlisted + [[len(each)] for each in offered], 1)
    found: dict[str, dict[str, float]] = {}
    for i, k in np.argwhere((shared > 1) & (shares > _BY_CHANCE)).tolist():
        if i != k:
            found.setdefault(names[i], {})[names[k]] = round(float(shares[i, k]), 4)
    return found


def sections_to_narrow(listings: Mapping[str, Listing]) -> dict[str, tuple[int, ...]]:
    """By member, its held-out sections that others train on, and its training sections that do so to them."""
    if not listings:
        return {}
    names, own, width = list(listings), list(listings.values()), UNUSED + 1
    digests = np.concatenate([each.digests for each in own])
    cells = np.concatenate([index * width + each.sections.astype(int) for index, each in enumerate(own)])
    is_trained, is_scored = cells % width < VALIDATION, np.isin(cells % width, (VALIDATION, TEST))

    def count(rows: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(cells[rows], minlength=len(names) * width)

    is_seen = is_scored & np.isin(digests, digests[is_trained])
    is_flattered = (count(is_seen) >= _FEWEST_FLATTERING) & (count(is_seen) > _FLATTERING * count(is_scored))
    is_flattering = count(is_trained & np.isin(digests, digests[is_seen & is_flattered[cells]])) > 1
    chosen = (is_flattered | is_flattering).reshape(len(names), width)
    return {
        name: tuple(np.flatnonzero(row).tolist())
        for name, row in zip(names, chosen, strict=True)
        if row.any()
    }


def _matches(offered: Sequence[NDArray[Any]], held: Sequence[NDArray[Any]]) -> Vector:
    """How many of the digests that i offers k holds, as `[i][k]` for every other k."""
    distinct = np.unique(np.concatenate(held))
    if len(distinct) == sum(map(len, held)):
        return np.zeros((len(held), len(held)))
    from scipy.sparse import csr_array

    def marked(lists: Sequence[NDArray[Any]]) -> Any:
        members = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        cells = members, np.searchsorted(distinct, np.concatenate(lists))
        return csr_array((np.ones(len(members)), cells), shape=(len(lists), len(distinct)))

    return np.asarray((marked(offered) @ marked(held).T).toarray())


def _tallied_shares(listings: Sequence[Listing]) -> Vector:
    """The share of i's tallied rows that k holds, as `[i][k]`, or 0 where chance could explain it.

    Without shared rows, d² over its expectation is about chi-squared over its degrees of freedom. The least
    plausible value of that is by the approximation of Wilson and Hilferty.
    """
    shares = np.zeros((len(listings), len(listings)))
    if len(members := [i for i, each in enumerate(listings) if each.tallied > 1]) < 2:
        return shares
    tallies = np.array([listings[i].tally for i in members], float)
    n, equal_pairs = (
        np.array([[listings[i].tallied] for i in members], float),
        tallies @ tallies.T / TALLY_LENGTH,
    )
    own = np.diag(equal_pairs)[:, None]
    p = np.clip((own - n) / (n * (n - 1)), 0, 0.9)
    p = np.maximum(p, p.T)
    distance = own / n**2 + (own / n**2).T - 2 * equal_pairs / (n * n.T)
    of_expected = distance * n * n.T / ((1 - p) * (n + n.T))
    spread = 2 / 9 * (p / (1 - p) ** 2 + 1 / TALLY_LENGTH)
    is_too_near = of_expected < (1 - spread - _DEVIATIONS * np.sqrt(spread)) ** 3
    shares[np.ix_(members, members)] = is_too_near * np.clip((1 - of_expected) * (n + n.T) / (2 * n), 0, 1)
    return shares


def lacking(members: Sequence[str], overlap: Overlap) -> Vector:
    """The share of i's rows that k lacks, as `[i][k]`."""
    index, shares = {name: i for i, name in enumerate(members)}, np.ones((len(members), len(members)))
    for name, holders in overlap.items():
        shares[index[name], [index[holder] for holder in holders]] -= [*holders.values()]
    return shares
