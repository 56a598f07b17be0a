"""The earned rule: a bid is the most that a member will pay, and it pays only for measured help.

With B for benefit and e for its error, bidder k offers each other member i this share of its bid:

    S_ik = max(B[i][k] − e[i][k]/2, 0) / Σ_j max(B[j][k], 0)

The sum includes k, so a buyer does not pay for what its own rows taught, or for help that is in doubt.
A member whose ask cannot be met does not train, and its shares go to meeting the asks of the rest.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from alphatune.mechanism.money import Amounts, as_whole_numbers
from alphatune.mechanism.rules import asks
from alphatune.mechanism.rules.asks import Bids, Shares, row_sums
from alphatune.mechanism.rules.settlement import Matrix, Offers, Settlement
from alphatune.mechanism.vectors import Vector


@dataclass(frozen=True)
class Quote:
    """What one member's bid would bring if nobody else bid."""

    paid: Sequence[int]
    """What it would pay each member."""
    training: Set[int]
    influence: float


def column(matrix: Matrix, k: int) -> list[float]:
    """What a matrix of benefit or of errors says of each member's help to member k."""
    return [row[k] for row in matrix]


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
    paid[_bidders(offers)] = asks.spending(bids, offers.asks, willing)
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
        paid = asks.spending(bids, offers.asks, willing)
        net = -paid.sum(axis=0)
        net[bidders] += paid.sum(axis=1)
        return [*map(int, net)]

    return payments


def entry_bids(offers: Offers, own: Shares) -> dict[int, int]:
    """The least lone bid that brings in each seller with an ask, lowest first. `own` are its `shares`."""
    parts, asked = own.parts, offers.asks
    sellers = [i for i, part in enumerate(parts) if part and i not in offers.withdrawn]
    on_offer, in_already, bids = sum(parts), sum(parts[i] for i in sellers if not asked[i]), {}
    # Scaled by this, two unequal ratios of ask to share are still unequal after rounding down.
    scale = own.whole**2
    for i in sorted((i for i in sellers if asked[i]), key=lambda i: asked[i] * scale // parts[i]):
        in_already += parts[i]
        bids[i] = max(offers.reserve, -(-asked[i] * in_already * own.whole // (parts[i] * on_offer)))
    return bids


def quote(offers: Offers, k: int, bid: int, own: Shares, entries: Mapping[int, int], sums: Vector) -> Quote:
    """What `settle` gives k for a lone bid, in time linear in N, from parts that are worked out once.

    `own` are the `shares` of k, `entries` its `entry_bids`, and `sums` the `share_sums`.
    """
    n, asked = len(offers.members), offers.asks
    willing = {i for i in range(n) if not asked[i] or entries.get(i, math.inf) <= bid} - offers.withdrawn
    lone = Bids.exact([bid if bid >= _least_bid(offers) else 0], [own], n)
    (paid,), spent = asks.spending(lone, asked, willing), np.zeros(n, object)
    spent[k] = paid.sum()
    taking_part = _taking_part(offers, willing, spent, paid)
    return Quote(paid.tolist(), taking_part & willing, _influence(offers, spent, taking_part, sums)[k])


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
    return asks.willing(bids, offers.asks, set(range(len(offers.members))) - offers.withdrawn)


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
