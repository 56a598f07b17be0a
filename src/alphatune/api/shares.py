"""The ways in which `split` shares rows among members."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.problems import listed

Shares = dict[str, NDArray[Any]]
"""The places of the rows, by member or by value."""
_DIRICHLET_DRAWS = 100
_BANDS = 10


def at_random(rows: NDArray[Any], members: int, random: np.random.Generator) -> Shares:
    return _numbered(np.array_split(random.permutation(rows), members))


def by_class(holders: Shares, members: int, classes: Sequence[Sequence[object]] | None) -> Shares:
    """Later members get the spare classes: ten among three are 0-2, 3-5 and 6-9."""
    from alphatune.member.data.cells import canonical

    names = list(holders)
    if not classes and len(names) < members:
        raise InputError(f"members: {len(names)} classes cannot be divided among {members} members.")
    ends = [len(names) * number // members for number in range(members + 1)]
    groups = [names[start:end] for start, end in pairwise(ends)]
    if classes:
        groups = [[canonical(str(name)) for name in group] for group in classes]
        given = [name for group in groups for name in group]
        if len(set(given)) < len(given) or not holders.keys() >= set(given) or not all(groups):
            raise InputError(f"classes: give each member some of {listed(names, 30)}, and none twice.")
    return _numbered([np.concatenate([holders[name] for name in group]) for group in groups])


def by_dirichlet(
    holders: Shares, members: int, alpha: float, min_rows: int, random: np.random.Generator
) -> Shares:
    """Draw again until every member has enough rows. A label that seldom repeats is shared by its deciles."""
    if len(holders) > sum(map(len, holders.values())) / 2:
        holders = _deciles(holders)
    sizes = np.array([len(part) for part in holders.values()], int)
    for _ in range(_DIRICHLET_DRAWS):
        counts = random.multinomial(sizes, random.dirichlet([alpha] * members, len(sizes)))
        if counts.sum(axis=0).min() >= min_rows:
            pieces = [
                np.split(random.permutation(part), np.cumsum(count)[:-1])
                for part, count in zip(holders.values(), counts, strict=True)
            ]
            return _numbered([np.concatenate(parts) for parts in zip(*pieces, strict=True)])
    raise InputError(
        f"alpha: {_DIRICHLET_DRAWS} draws at {alpha} all left one of {members} members with under {min_rows} "
        f"of the {sizes.sum():,} rows. Raise alpha, or lower the members or the minimum of rows."
    )


def _deciles(holders: Shares) -> Shares:
    if not all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?", value) for value in holders):
        raise InputError(
            "label: its values are not numbers, and too few repeat for them to be classes. "
            "Check the label, or split by `random` or by `column`."
        )
    ordered = np.concatenate([holders[value] for value in sorted(holders, key=float)])
    return _numbered(np.array_split(ordered, _BANDS))


def _numbered(parts: list[NDArray[Any]]) -> Shares:
    return {f"member-{number:0{len(str(len(parts)))}}": part for number, part in enumerate(parts, start=1)}
