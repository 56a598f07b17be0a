"""Meeting the sellers' asks from the bids, under the earned rule.

The shares of members who are not willing to train go to the rest. So the reach of bidder k, which is the most
that it could pay a willing member i, is

    bid_k · S_ik · Σ_j S_jk / Σ_{j willing} S_jk
"""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from alphatune.mechanism.money import Amounts, apportioned

_CLOSE = 1e-9
"""Two estimates of reach that are this close may be in either order, so both are worked out exactly."""
_HUGE = 10**100
"""Beyond this multiplier, a share that is too small for a float could matter."""


@dataclass(frozen=True)
class Shares:
    """Member i's share is `parts[i] / whole`."""

    parts: Sequence[int]
    whole: int
    divisor: Fraction
    """What the rule divided each benefit by."""

    def of(self, i: int) -> Fraction:
        return Fraction(self.parts[i], self.whole)

    def rounded(self) -> list[float]:
        return [part / self.whole for part in self.parts]


@dataclass(frozen=True)
class Bids:
    """The bids that count, a row for each. The b-th offers member i `amounts[b] · parts[b, i] / wholes[b]`.

    For money the arrays hold Python's integers, which are exact. For an estimate they hold floats.
    """

    amounts: Amounts
    parts: Amounts
    wholes: Amounts

    @classmethod
    def exact(cls, amounts: Sequence[int], shares: Sequence[Shares], members: int) -> Self:
        parts = np.array([each.parts for each in shares], object).reshape(len(shares), members)
        return cls(np.array(amounts, object), parts, np.array([each.whole for each in shares], object))

    @cached_property
    def on_offer(self) -> Amounts:
        """bid_k · Σ_j S_jk, times the shares' denominator."""
        return self.amounts * row_sums(self.parts)

    def reach(self, left: Amounts, i: int) -> tuple[Amounts, Amounts]:
        """Each bidder's reach for i, as a numerator and a denominator. `left` sums the willing's parts."""
        return self.on_offer * self.parts[:, i], self.wholes * np.where(left, left, 1)


def row_sums(matrix: Amounts) -> Amounts:
    """Each row is added up from left to right, so that floats round alike on every platform."""
    return np.add.accumulate(matrix, axis=1)[:, -1]


def willing(bids: Bids, asks: Sequence[int], present: Set[int]) -> set[int]:
    """Those left once each member whose ask is out of reach has dropped out, the furthest from it first.

    That order goes by the reach before rounding, so that a higher lone bid can never lose a seller. Reach
    only grows as others drop out, so an ask that is once within reach needs no second look.
    """
    reached = set(np.flatnonzero(bids.parts.any(axis=0)).tolist())
    staying = {i for i in present if i in reached or not asks[i]}
    in_doubt = [i for i in sorted(staying) if asks[i]]
    if not in_doubt:
        return staying
    left = bids.parts[:, sorted(staying)].sum(axis=1)
    shares, prices = (bids.parts / bids.wholes[:, None]).astype(float), np.array(asks, float)
    while in_doubt:
        furthest = _furthest(bids, left, shares, prices, in_doubt)
        reach = {i: bids.reach(left, i) for i in furthest}
        short = [i for i in furthest if np.floor_divide(*reach[i]).sum() < asks[i]]
        if short != furthest:
            in_doubt = [i for i in in_doubt if i in short or i not in reach]
            continue
        if len(short) > 1:
            short.sort(key=lambda i: (sum(map(Fraction, *reach[i])) / asks[i], -i))
        in_doubt.remove(short[0])
        staying.remove(short[0])
        left = left - bids.parts[:, short[0]]
    return staying


def spending(bids: Bids, asks: Sequence[int], willing: Set[int]) -> Amounts:
    """What the b-th bidder pays i, as `[b, i]`.

    A willing member gets its shares, or its ask if that is more, which the bidders divide by their reach.
    """
    parts = np.where([i in willing for i in range(len(asks))], bids.parts, 0)
    paid: Amounts = bids.amounts[:, None] * parts // bids.wholes[:, None]
    left, earned = row_sums(parts), paid.sum(axis=0)
    for i in willing:
        if earned[i] < asks[i] and (most := np.floor_divide(*bids.reach(left, i))).any():
            paid[:, i] = apportioned(asks[i], most)
    return paid


def _furthest(bids: Bids, left: Amounts, shares: Amounts, prices: Amounts, among: list[int]) -> list[int]:
    """The member whose reach covers the least of its ask, with any that floats cannot tell from it."""
    divisors = np.where(left, left, bids.on_offer + 1)
    if (bids.on_offer > _HUGE * divisors).any():
        return among
    covered = np.einsum("b,bi->i", (bids.on_offer / divisors).astype(float), shares)[among] / prices[among]
    return [among[j] for j in np.flatnonzero(covered <= covered.min() * (1 + _CLOSE) + 1 / _HUGE)]
