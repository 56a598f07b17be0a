"""The earned rule of format 2, with the range of each payment.

With B for benefit and e for its error, bidder k offers each other member i this share of its bid:

    S_ik = max(B[i][k] − e[i][k]/2, 0) / Σ_j max(B[j][k], 0)

A member whose ask cannot be met does not train, and its shares go to meeting the asks of the rest. So the
reach of bidder k, which is the most that it could pay a willing member i, is

    bid_k · S_ik · Σ_j S_jk / Σ_{j willing} S_jk
"""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from alphatune.mechanism.money import Amounts, apportioned, as_whole_numbers
from alphatune.mechanism.vectors import Vector
from alphatune.records.released.settlement import Matrix, Offers, Settlement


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


def column(matrix: Matrix, k: int) -> list[float]:
    """What a matrix of benefit or of errors says of each member's help to member k."""
    return [row[k] for row in matrix]


_CLOSE = 1e-9
"""Two estimates of reach that are this close may be in either order, so both are worked out exactly."""
_HUGE = 10**100
"""Beyond this multiplier, a share that is too small for a float could matter."""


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


def _within_reach(bids: Bids, asks: Sequence[int], present: Set[int]) -> set[int]:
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


def shares(benefit: Matrix, error: Matrix, k: int) -> Shares:
    """S_ik for every i. It is 0 for k itself, and for everyone if nothing helped k."""
    given, parts = column(benefit, k), [0] * len(benefit)
    helpers = [i for i, each in enumerate(given) if each > 0]
    both, unit = as_whole_numbers([given[i] for i in helpers] + [error[i][k] for i in helpers])
    helped, doubt = both[: len(helpers)], both[len(helpers) :]
    for i, help, noise in zip(helpers, helped, doubt, strict=True):
        parts[i] = max(2 * help - noise, 0) * (i != k)
    return Shares(parts, 2 * sum(helped) or 1, Fraction(sum(helped), unit))


def share_sums(offers: Offers) -> Vector:
    """Σ_k S_ik for every i: how many members' reserves its help earns. It is not money, so floats will do."""
    benefit, error = np.array(offers.benefit, float), np.array(offers.error, float)
    return row_sums(_rounded_shares(benefit, error, range(len(offers.members))).T)


def counted_bids(offers: Offers) -> list[int]:
    """Where anyone asks, a bid under the reserve counts as 0, so that a token bid buys no entry."""
    least = _least_bid(offers)
    return [bid if bid >= least else 0 for bid in offers.bids]


def settle(offers: Offers) -> Settlement:
    n, bids = len(offers.members), _exact_bids(offers)
    everyone, willing = frozenset(range(n)), _willing(offers, bids)
    paid = np.zeros((n, n), object)
    paid[_bidders(offers)] = spending(bids, offers.asks, willing)
    spent, earned = paid.sum(axis=1), paid.sum(axis=0)
    taking_part = _taking_part(offers, willing, spent, earned)
    return Settlement(
        payments=(spent - earned).tolist(),
        influence=_influence(offers, spent, taking_part, share_sums(offers)),
        transfers=paid.tolist(),
        not_training=everyone - (taking_part & willing),
        left_out=everyone - taking_part,
    )


def repricer(offers: Offers, trained: Set[int]) -> Callable[[Vector], Sequence[int]]:
    """An estimate in floats of the payments for another benefit matrix, with the same members willing."""
    willing = {i for i, ask in enumerate(offers.asks) if i in trained or not ask} - offers.withdrawn
    bidders, error = _bidders(offers), np.array(offers.error, float)
    amounts = np.array([offers.bids[k] for k in bidders], float)

    def payments(benefit: Vector) -> list[int]:
        bids = Bids(amounts, _rounded_shares(benefit, error, bidders), np.ones(len(bidders)))
        paid = spending(bids, offers.asks, willing)
        net = -paid.sum(axis=0)
        net[bidders] += paid.sum(axis=1)
        return [*map(int, net)]

    return payments


def _least_bid(offers: Offers) -> int:
    return offers.reserve if any(offers.asks) else 0


def _bidders(offers: Offers) -> list[int]:
    return [k for k, bid in enumerate(counted_bids(offers)) if bid]


def _exact_bids(offers: Offers) -> Bids:
    bidders = _bidders(offers)
    offered = [shares(offers.benefit, offers.error, k) for k in bidders]
    return Bids.exact([offers.bids[k] for k in bidders], offered, len(offers.members))


def _rounded_shares(benefit: Vector, error: Vector, bidders: Sequence[int]) -> Vector:
    """S_ik in floats, with a row for each of these bidders."""
    given = benefit.T[bidders]
    parts, wholes = np.maximum(given - error.T[bidders] / 2, 0), row_sums(np.maximum(given, 0))
    parts[range(len(bidders)), bidders] = 0
    return np.divide(parts, np.where(wholes, wholes, 1.0)[:, None])


def _willing(offers: Offers, bids: Bids) -> set[int]:
    """Those who would train, since they ask nothing or the bids can meet their ask."""
    return _within_reach(bids, offers.asks, set(range(len(offers.members))) - offers.withdrawn)


def _taking_part(offers: Offers, willing: Set[int], spent: Amounts, earned: Amounts) -> set[int]:
    """Those who spend, and the willing who earn. If none of the willing has an ask, all of them take part."""
    is_free = not any(offers.asks[i] for i in willing)
    return {*(willing if is_free else np.flatnonzero(earned).tolist()), *np.flatnonzero(spent).tolist()}


def _influence(offers: Offers, spent: Amounts, taking_part: Set[int], sums: Vector) -> list[float]:
    """Influence follows spent_i + reserve·Σ_k S_ik among those who take part, or is equal if that is 0."""
    is_in = np.zeros(len(offers.members))
    is_in[list(taking_part)] = 1
    stakes = (spent.astype(float) + float(offers.reserve) * sums) * is_in
    stakes = stakes if stakes.any() else is_in
    return [*map(float, stakes / (math.fsum(stakes) or 1.0))]
