"""One price for all who take the model, after the cost sharing of Moulin and Shenker.

The levels are the distinct limits at or above the floor. For a level L:

    K(L)      = the members whose limit is at least L
    help_i(L) = Σ_{k in K(L)} T_ik
    W(L)      = the members with help_i(L) > 0 and L · help_i(L) ≥ ask_i

The sellers W are the W(L) with the largest total help. The licensed are the K(L) of the lowest level at which
this price is at most L:

    price(L) = max(floor, ⌈ max_{i in W}(ask_i / help_i(L)) · Σ_{i in W} help_i(L) / |K(L)| ⌉)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import compress, groupby

import numpy as np

from alphatune.mechanism.rules.demand import Demand, Estimate
from alphatune.mechanism.rules.shares import Shares

_SLACK = 1e-9
"""It is far more than the relative error of an estimate, so no level is passed over that could be chosen."""


@dataclass(frozen=True)
class Sale:
    sellers: list[int]
    chosen_at: Demand
    """The level at which the sellers were chosen."""
    licensed: Demand
    price: int
    dearest: int
    """The seller that asks most for its help, and so sets the rate at which all are paid."""


def sell(
    limits: Sequence[int], asks: Sequence[int], floor: int, shares: Callable[[int], Shares]
) -> Sale | None:
    """Who sells, who buys and the price, or None if no seller is within reach at any level."""
    estimate = Estimate.of(limits, floor, shares)
    most, sellers, chosen_at = Fraction(), list[int](), None
    for level in _levels_that_may_choose(estimate, asks):
        demand = Demand.at(level, limits, shares)
        reached = demand.within_reach(asks)
        if (total := Fraction(sum(demand.parts[reached]), demand.unit)) > most:
            most, sellers, chosen_at = total, reached, demand
    if not chosen_at:
        return None
    for level in _levels_that_may_pay(estimate, asks, sellers, chosen_at.level):
        demand = Demand.at(level, limits, shares)
        dearest = max(sellers, key=demand.by_ask_for_help(asks))
        price = demand.price(asks[dearest], demand.parts[dearest], demand.parts[sellers].sum(), floor)
        if price <= level:
            return Sale(sellers, chosen_at, demand, price, dearest)
    raise AssertionError("the level at which the sellers were chosen covers their price")


def _levels_that_may_choose(estimate: Estimate, asks: Sequence[int]) -> list[int]:
    """The levels whose W(L) could have the largest total help, from the lowest up."""
    surely, perhaps = (
        (estimate.help > 0) & (estimate.highest_asks * (1 + slack) >= np.array(asks, float))
        for slack in (-_SLACK, _SLACK)
    )
    least, most = ((estimate.help * reached).sum(axis=1) for reached in (surely, perhaps))
    may_win = (most > 0) & (most * (1 + _SLACK) >= least.max(initial=0))
    # A level loses to the one below it if that reaches all its sellers too.
    may_win[1:] &= (perhaps[1:] & ~surely[:-1]).any(axis=1)
    return [*compress(estimate.levels, may_win)]


def _levels_that_may_pay(
    estimate: Estimate, asks: Sequence[int], sellers: Sequence[int], highest: int
) -> list[int]:
    """The levels up to `highest` that could cover the price of these sellers, from the lowest up."""
    count = estimate.levels.index(highest) + 1
    levels, help = estimate.levels[:count], estimate.help[:count, sellers]
    rates = (np.array(asks, float)[sellers] / help).max(axis=1)
    prices = rates * help.sum(axis=1) / estimate.buyers[:count]
    return [*compress(levels, prices <= np.array(levels, float) * (1 + _SLACK))]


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
