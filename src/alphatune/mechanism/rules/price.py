"""One price for all who take the model, after the cost sharing of Moulin and Shenker.

The levels are the distinct limits at or above the floor. For a level L:

    K(L)      = the members whose limit is at least L
    help_i(L) = Σ_{k in K(L)} T_ik
    W(L)      = the members with help_i(L) > 0 and L · help_i(L) ≥ ask_i

The sellers W are the W(L) with the largest total help. The licensed are the K(L) of the lowest level at which
this price is at most L:

    price(L) = max(floor, ⌈ max_{i in W}(ask_i / help_i(L)) · Σ_{i in W} help_i(L) / |K(L)| ⌉)
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cmp_to_key
from itertools import groupby
from typing import Any

import numpy as np

from alphatune.mechanism.money import Amounts
from alphatune.mechanism.rules.shares import Shares


@dataclass(frozen=True, eq=False)
class Demand:
    """The members who offer at least some level, and the help that each member gave them."""

    level: int
    buyers: tuple[int, ...]
    parts: Amounts
    unit: int
    """Member i's help is `parts[i] / unit`. Whole numbers keep a large market exact and quick."""

    def help(self, i: int) -> Fraction:
        return Fraction(self.parts[i], self.unit)

    def highest_ask(self, i: int) -> int:
        """The most that member i could ask and still be bought at this level."""
        return int(self.level * self.parts[i] // self.unit)

    def within_reach(self, asks: Sequence[int]) -> list[int]:
        """W(L)."""
        return [i for i, part in enumerate(self.parts) if part and self.level * part >= asks[i] * self.unit]

    def by_ask_for_help(self, asks: Sequence[int]) -> Callable[[int], Any]:
        """A sort key that orders helpers by their ask over their help."""
        return cmp_to_key(lambda i, j: asks[i] * self.parts[j] - asks[j] * self.parts[i])

    def price(self, ask: int, part: int, total: int, floor: int) -> int:
        """The price at which the `total` of the sellers' parts is paid at the rate of `ask` for `part`."""
        return max(floor, -(-ask * total // (part * len(self.buyers))))


@dataclass(frozen=True)
class Sale:
    sellers: list[int]
    chosen_at: Demand
    """The level at which the sellers were chosen."""
    licensed: Demand
    price: int
    dearest: int
    """The seller that asks most for its help, and so sets the rate at which all are paid."""


def demands(limits: Sequence[int], floor: int, shares: Callable[[int], Shares]) -> Iterator[Demand]:
    """The demand at each level, from the highest down."""
    buyers = sorted((k for k, limit in enumerate(limits) if limit >= floor), key=lambda k: -limits[k])
    unit, parts = math.lcm(*(shares(k).total or 1 for k in buyers)), np.zeros(len(limits), object)
    count = 0
    for level, group in groupby(buyers, limits.__getitem__):
        for k in group:
            parts = parts + np.array(shares(k).parts, object) * (unit // (shares(k).total or 1))
            count += 1
        yield Demand(level, tuple(sorted(buyers[:count])), parts, unit)


def sell(
    limits: Sequence[int], asks: Sequence[int], floor: int, shares: Callable[[int], Shares]
) -> Sale | None:
    """Who sells, who buys and the price, or None if no seller is within reach at any level."""
    most, sellers, chosen_at = 0, list[int](), None
    for demand in demands(limits, floor, shares):
        reached = demand.within_reach(asks)
        if reached and (total := demand.parts[reached].sum()) >= most:
            most, sellers, chosen_at = total, reached, demand
    sale = None
    for demand in demands(limits, floor, shares) if chosen_at else ():
        if chosen_at and demand.level <= chosen_at.level:
            dearest = max(sellers, key=demand.by_ask_for_help(asks))
            price = demand.price(asks[dearest], demand.parts[dearest], demand.parts[sellers].sum(), floor)
            if price <= demand.level:
                sale = Sale(sellers, chosen_at, demand, price, dearest)
    return sale


@dataclass(frozen=True)
class Rung:
    """What some buyers would get if they all offered one limit, and nobody else offered anything."""

    limit: int
    sellers: tuple[int, ...]
    """Those who come in at this limit, beside the sellers of the rungs below."""
    price: int


def ladder(demand: Demand, asks: Sequence[int], floor: int) -> list[Rung]:
    """Each limit at which these buyers would bring in more sellers, from the lowest up."""

    def least_limit(i: int) -> int:
        return max(floor, int(-(-asks[i] * demand.unit // demand.parts[i])))

    helpers = [i for i, part in enumerate(demand.parts) if part]
    rungs, total = [], 0
    for limit, group in groupby(sorted(helpers, key=demand.by_ask_for_help(asks)), least_limit):
        *_, dearest = sellers = tuple(group)
        total += demand.parts[list(sellers)].sum()
        rungs.append(Rung(limit, sellers, demand.price(asks[dearest], demand.parts[dearest], total, floor)))
    return rungs
