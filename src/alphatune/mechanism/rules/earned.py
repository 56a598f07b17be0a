"""The earned rule: a bid is the most that a member will pay, and it pays only for measured help.

With B for benefit and e for its error, bidder k offers each other member i this share of its bid:

    S_ik = max(B[i][k] − e[i][k]/2, 0) / Σ_j max(B[j][k], 0)

The sum includes k, so a buyer does not pay for what its own rows taught, or for help that is in doubt.
A member whose ask cannot be met does not train, and its shares go to meeting the asks of the rest.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction

from alphatune.mechanism.money import apportion, as_recorded
from alphatune.mechanism.rules.base import Matrix, Offers, Settlement, net_payments

Shares = Mapping[int, Sequence[Fraction]]
"""S_ik as `[k][i]`, for each member k whose bid counts."""
Spending = Mapping[int, Sequence[int]]
"""What k pays i, as `[k][i]`. A member that pays nobody may be missing."""


@dataclass(frozen=True)
class Quote:
    """What one member's bid would bring if nobody else bid."""

    paid: Sequence[int]
    """What it would pay each member."""
    training: Set[int]
    influence: float


def all_help(benefit: Matrix, k: int) -> Fraction:
    """Σ_j max(B[j][k], 0), which includes what k's own rows taught."""
    return sum((as_recorded(row[k]) for row in benefit if row[k] > 0), Fraction())


def shares(benefit: Matrix, error: Matrix, k: int) -> list[Fraction]:
    """S_ik for every i. It is 0 for k itself, and for everyone if nothing helped k."""
    whole, nothing = all_help(benefit, k), Fraction()
    return [
        max(as_recorded(row[k]) - as_recorded(error[i][k]) / 2, nothing) / whole
        if row[k] > 0 and i != k
        else nothing
        for i, row in enumerate(benefit)
    ]


def share_sums(offers: Offers) -> list[float]:
    """Σ_k S_ik for every i: how many members' reserves its help earns."""
    columns = [map(float, shares(offers.benefit, offers.error, k)) for k in range(len(offers.members))]
    return [math.fsum(row) for row in zip(*columns, strict=True)]


def counted_bids(offers: Offers) -> list[int]:
    """Where anyone asks, a bid under the reserve counts as 0, so that a token bid buys no entry."""
    least = offers.reserve if any(offers.asks) else 0
    return [bid if bid >= least else 0 for bid in offers.bids]


def willing_members(offers: Offers) -> set[int]:
    """Those left once each member whose ask is out of reach has dropped out, the furthest from it first.

    That order goes by the reach before rounding, so that a higher lone bid can never lose a seller.
    """
    offered, willing = _offered(offers), set(range(len(offers.members))) - offers.withdrawn
    while True:
        reach = _reach(offers, offered, willing)
        short = {
            i: sum((row[i] for row in reach.values()), Fraction()) / offers.asks[i]
            for i in willing
            if offers.asks[i] and sum(math.floor(row[i]) for row in reach.values()) < offers.asks[i]
        }
        if not short:
            return willing
        # Those whom no bid reaches would go one by one, and their going changes nobody's reach.
        willing -= {i for i in short if not short[i]} or {min(short, key=lambda i: (short[i], -i))}


def transfers(offers: Offers, willing: Set[int]) -> list[list[int]]:
    """What k pays i, as `[k][i]`, for every pair of members."""
    n, paid = len(offers.members), _spending(offers, _offered(offers), willing)
    return [paid.get(k) or [0] * n for k in range(n)]


def settle(offers: Offers) -> Settlement:
    everyone, willing = frozenset(range(len(offers.members))), willing_members(offers)
    paid = transfers(offers, willing)
    taking_part = _taking_part(offers, willing, dict(enumerate(paid)))
    influence = _influence(offers, dict(enumerate(paid)), taking_part, share_sums(offers))
    return Settlement.of_transfers(
        paid, influence, not_training=everyone - (taking_part & willing), left_out=everyone - taking_part
    )


def repricer(offers: Offers) -> Callable[[Matrix], Sequence[int]]:
    """The payments for another benefit matrix, with the same members willing."""
    willing = willing_members(offers)
    return lambda benefit: net_payments(transfers(replace(offers, benefit=benefit), willing))


def entry_bids(offers: Offers, k: int) -> dict[int, int]:
    """For each seller with an ask that member k can bring in alone, the least bid that does, lowest first."""
    offered, asks = shares(offers.benefit, offers.error, k), offers.asks
    sellers = [i for i, share in enumerate(offered) if share and i not in offers.withdrawn]
    whole, in_already = (
        sum(offered, Fraction()),
        sum((offered[i] for i in sellers if not asks[i]), Fraction()),
    )
    bids = {}
    for i in sorted((i for i in sellers if asks[i]), key=lambda i: (asks[i] / offered[i], i)):
        in_already += offered[i]
        bids[i] = max(offers.reserve, math.ceil(asks[i] * in_already / (offered[i] * whole)))
    return bids


def quote(
    offers: Offers,
    k: int,
    bid: int,
    own: Sequence[Fraction],
    entries: Mapping[int, int],
    sums: Sequence[float],
) -> Quote:
    """What `settle` gives k for a lone bid, in time linear in N, from parts that are worked out once.

    `own` are the `shares` of k, `entries` its `entry_bids`, and `sums` the `share_sums`.
    """
    places = range(len(offers.members))
    lone = replace(offers, bids=[bid * (i == k) for i in places])
    willing = {i for i in places if not offers.asks[i] or entries.get(i, math.inf) <= bid} - offers.withdrawn
    paid = _spending(lone, {k: own} if counted_bids(lone)[k] else {}, willing)
    taking_part = _taking_part(lone, willing, paid)
    influence = _influence(lone, paid, taking_part, sums)[k]
    return Quote(paid.get(k) or [0] * len(places), taking_part & willing, influence)


def _offered(offers: Offers) -> Shares:
    return {k: shares(offers.benefit, offers.error, k) for k, bid in enumerate(counted_bids(offers)) if bid}


def _reach(offers: Offers, offered: Shares, willing: Set[int]) -> Shares:
    """What k could pay i, before rounding: bid_k · S_ik · Σ_j S_jk / Σ_{j willing} S_jk."""
    reach = {}
    for k, row in offered.items():
        left = sum((row[j] for j in willing), Fraction())
        per_share = offers.bids[k] * sum(row, Fraction()) / left if left else 0
        reach[k] = [share * per_share for share in row]
    return reach


def _spending(offers: Offers, offered: Shares, willing: Set[int]) -> dict[int, list[int]]:
    """A willing member gets its parts, or its ask if that is more, which the bidders divide by reach."""
    reach = _reach(offers, offered, willing) if any(offers.asks) else {}
    paid = {k: [0] * len(offers.members) for k in offered}
    for i in willing:
        parts = [math.floor(offers.bids[k] * row[i]) for k, row in offered.items()]
        most = [math.floor(row[i]) for row in reach.values()]
        if sum(parts) < offers.asks[i] and (whole := sum(most)):
            parts = apportion(offers.asks[i], [Fraction(each, whole) for each in most])
        for k, part in zip(offered, parts, strict=True):
            paid[k][i] = part
    return paid


def _taking_part(offers: Offers, willing: Set[int], paid: Spending) -> set[int]:
    """Those who spend, and the willing who earn. If none of the willing has an ask, all of them take part."""
    is_free = not any(offers.asks[i] for i in willing)
    sellers = {i for i in willing if is_free or any(row[i] for row in paid.values())}
    return sellers | {k for k, row in paid.items() if any(row)}


def _influence(offers: Offers, paid: Spending, taking_part: Set[int], sums: Sequence[float]) -> list[float]:
    """Influence follows spent_i + reserve·Σ_k S_ik among those who take part, or is equal if that is 0."""
    places = range(len(offers.members))
    stakes = [(sum(paid.get(i, ())) + offers.reserve * sums[i]) * (i in taking_part) for i in places]
    stakes = stakes if any(stakes) else [float(i in taking_part) for i in places]
    whole = math.fsum(stakes) or 1.0
    return [stake / whole for stake in stakes]
