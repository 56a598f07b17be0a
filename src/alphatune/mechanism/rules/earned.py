"""The earned rule: all who take the model pay one price, and the money goes to those who helped them.

The model has a price if the terms set one, or if a seller that asks something is within reach of the limits.
Otherwise the market is free: those who ask nothing train and take the model, and only bids are paid.
`shares` says what help is, and `price` how the sellers and the price are found.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from alphatune.mechanism.money import Amounts, apportioned
from alphatune.mechanism.rules import price
from alphatune.mechanism.rules.price import Sale
from alphatune.mechanism.rules.settlement import Offers, Settlement
from alphatune.mechanism.rules.shares import Shares, rounded_shares, row_sums, shares
from alphatune.mechanism.vectors import Vector

Payments = dict[int, Amounts]
"""By payer, what it pays each member."""


@dataclass(frozen=True)
class Clearing:
    """What the rule decides, with each kind of payment apart so that a statement can show its working."""

    limits: list[int]
    bids: list[int]
    """The bids as far as they count."""
    sale: Sale | None
    licensed: set[int]
    trained: set[int]
    for_licences: Payments
    for_bids: Payments
    for_entry: Payments
    """What newcomers pay for the earlier model."""

    def transfers(self) -> Amounts:
        """What k pays i, as `[k, i]`. A licensed seller's share of its own price is on the diagonal."""
        paid = np.zeros((len(self.limits), len(self.limits)), object)
        for payments in (self.for_licences, self.for_bids, self.for_entry):
            for k, amounts in payments.items():
                paid[k] += amounts
        return paid


def settle(offers: Offers) -> Settlement:
    cleared, everyone = clear(offers), frozenset(range(len(offers.members)))
    paid = cleared.transfers()
    return Settlement(
        payments=(paid.sum(axis=1) - paid.sum(axis=0)).tolist(),
        influence=influence(offers, cleared),
        transfers=paid.tolist(),
        not_training=everyone - cleared.trained,
        left_out=everyone - cleared.licensed,
        price=cleared.sale.price if cleared.sale else 0,
        limits=cleared.limits,
    )


def floor_of(offers: Offers) -> int:
    return offers.price or offers.reserve


def clear(offers: Offers, shares_of: Callable[[int], Shares] | None = None) -> Clearing:
    """A newcomer pays for the earlier model first, and offers only what is then left of its limit."""
    shares_of = shares_of or cache(partial(shares, offers))
    limits = [_limit(offers, k, shares_of) for k in range(len(offers.members))]
    left = [limit - sum(offers.entry.get(k, ())) for k, limit in enumerate(limits)]
    bids = [max(0, min(bid, left[k])) if k in offers.entry else bid for k, bid in enumerate(offers.bids)]
    entering = {k for k in offers.entry if left[k] >= 0}
    asking_nothing = {i for i, ask in enumerate(offers.asks) if not ask} - offers.withdrawn
    sale = price.sell(left, offers.asks, floor_of(offers), shares_of)
    for_licences: Payments = {}
    for_bids: Payments = {}
    if sale and (offers.price or not asking_nothing.issuperset(sale.sellers)):
        licensed = set(sale.licensed.buyers)
        trained = {*sale.sellers, *(licensed & asking_nothing)}
        for_licences = _pot(sale, len(bids))
        for_bids = {k: _above_price(bids[k], shares_of(k), sale) for k in sorted(licensed) if bids[k]}
    elif offers.price:
        sale, licensed, trained = None, entering, entering & asking_nothing
    else:
        # Where anyone asks, a token bid must buy no entry.
        bids = [bid if bid >= offers.reserve or not any(offers.asks) else 0 for bid in bids]
        is_willing = _mask(asking_nothing, len(bids))
        for_bids = {k: shares_of(k).of_bid(bid) * is_willing for k, bid in enumerate(bids) if bid}
        spending = {k for k, amounts in for_bids.items() if amounts.any()}
        sale, licensed = None, (asking_nothing | spending).difference(offers.entry) | entering
        trained = asking_nothing if licensed else set()
    for_entry = {k: np.array(offers.entry[k], object) for k in sorted(licensed & entering)}
    return Clearing(limits, bids, sale, licensed, trained, for_licences, for_bids, for_entry)


def _limit(offers: Offers, k: int, shares_of: Callable[[int], Shares]) -> int:
    """Without a stated limit it is ⌊bid · Σ_i S_ik⌋, so a bare bid pays only for measured help."""
    if k in offers.limits:
        return offers.limits[k]
    return offers.bids[k] * shares_of(k).total // shares_of(k).whole if offers.bids[k] else 0


def _mask(members: Collection[int], count: int) -> Amounts:
    mask = np.zeros(count, object)
    mask[list(members)] = 1
    return mask


def _pot(sale: Sale, count: int) -> Payments:
    """The pot is divided by help. Each buyer in turn then pays its price towards what is still due."""
    buyers = sale.licensed.buyers
    due, paid = apportioned(sale.price * len(buyers), sale.licensed.parts * _mask(sale.sellers, count)), {}
    for k in buyers:
        paid[k] = apportioned(sale.price, due)
        due = due - paid[k]
    return paid


def _above_price(bid: int, own: Shares, sale: Sale) -> Amounts:
    """A buyer spends its sellers' shares of its bid, if that is more than the price. T divides the excess."""
    is_seller = _mask(sale.sellers, len(own.parts))
    if (excess := own.of_bid(bid) @ is_seller - sale.price) <= 0:
        return 0 * is_seller
    return apportioned(excess, np.array(own.parts, object) * is_seller)


def influence(offers: Offers, cleared: Clearing) -> list[float]:
    """Among the licensed it follows spent_i + reserve · Σ_k S_ik, or is equal if that is 0.

    The sum is over the licensed, and in a free market over all members.
    """
    count = len(offers.members)
    helped = sorted(cleared.licensed if cleared.sale else set(range(count)) - offers.withdrawn)
    stakes = offers.reserve * row_sums(rounded_shares(offers, np.array(offers.benefit, float), helped).T)
    for payments in (cleared.for_licences, cleared.for_bids):
        for k, amounts in payments.items():
            stakes[k] += amounts.sum()
    is_licensed = _mask(cleared.licensed, count).astype(float)
    stakes = stakes * is_licensed if stakes @ is_licensed else is_licensed
    return [*map(float, stakes / (math.fsum(stakes) or 1.0))]


def repricer(offers: Offers) -> Callable[[Vector], Sequence[int]]:
    """An estimate in floats of the payments for another benefit matrix, with the same sellers and buyers."""
    cleared, count = clear(offers), len(offers.members)
    sale, buyers = cleared.sale, sorted({*cleared.for_licences, *cleared.for_bids})
    is_seller = _mask(sale.sellers if sale else cleared.trained, count).astype(float)
    bids = np.array([cleared.bids[k] for k in buyers], float)[:, None]

    def payments(benefit: Vector) -> list[int]:
        given = rounded_shares(offers, benefit, buyers)
        paid = np.floor(bids * given) * is_seller
        if sale:
            help = _scaled(given).sum(axis=0) * is_seller
            rate = np.divide(offers.asks, help, out=np.zeros(count), where=help > 0).max()
            cost = np.clip(rate * help.sum() / len(buyers), floor_of(offers), sale.licensed.level)
            excess = np.maximum(paid.sum(axis=1, keepdims=True) - cost, 0)
            paid = cost * _scaled(help[None]) + excess * _scaled(given * is_seller)
        net = -paid.sum(axis=0)
        net[buyers] += paid.sum(axis=1)
        return [*map(round, net)]

    return payments


def _scaled(rows: Vector) -> Vector:
    sums = row_sums(rows)
    return np.divide(rows, np.where(sums, sums, 1.0)[:, None])
