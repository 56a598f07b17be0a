"""The earned rule: a bid is the most that a member will pay, and it pays only for measured help.

With B for benefit and e for its error, bidder k offers each other member i this share of its bid:

    S_ik = max(B[i][k] − e[i][k]/2, 0) / Σ_j max(B[j][k], 0)

The sum includes k, so a buyer does not pay for what its own rows taught, or for help that is in doubt.
A member whose ask cannot be met does not train, and its shares go to meeting the asks of the rest.
"""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from fractions import Fraction

from alphatune.mechanism.money import apportion, as_recorded
from alphatune.mechanism.rules.base import Matrix, Offers, Settlement, net_payments

Shares = Mapping[int, Sequence[Fraction]]
"""S_ik as `[k][i]`, for each member k whose bid counts."""


def shares(benefit: Matrix, error: Matrix, k: int) -> list[Fraction]:
    """S_ik for every i. It is 0 for k itself, and for everyone if nothing helped k."""
    helped = [max(as_recorded(row[k]), Fraction()) for row in benefit]
    whole = sum(helped, Fraction())
    return [
        max(help - as_recorded(error[i][k]) / 2, Fraction()) / whole if help and i != k else Fraction()
        for i, help in enumerate(helped)
    ]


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
    """What k pays i, as `[k][i]`: a willing member's parts, or its ask if that is more, divided by reach."""
    n, offered = len(offers.members), _offered(offers)
    reach, paid = _reach(offers, offered, willing), [[0] * n for _ in range(n)]
    for i in willing:
        parts = [math.floor(offers.bids[k] * row[i]) for k, row in offered.items()]
        most = [math.floor(row[i]) for row in reach.values()]
        if sum(parts) < offers.asks[i] and (whole := sum(most)):
            parts = apportion(offers.asks[i], [Fraction(each, whole) for each in most])
        for k, part in zip(offered, parts, strict=True):
            paid[k][i] = part
    return paid


def settle(offers: Offers) -> Settlement:
    everyone, willing = frozenset(range(len(offers.members))), willing_members(offers)
    paid = transfers(offers, willing)
    spent = [sum(row) for row in paid]
    is_free = not any(offers.asks[i] for i in willing)
    taking_part = {k for k in everyone if spent[k]} | {
        i for i in willing if is_free or any(row[i] for row in paid)
    }
    influence = _influence(offers, spent, taking_part)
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


def _influence(offers: Offers, spent: Sequence[int], taking_part: Set[int]) -> list[float]:
    """Influence follows spent_i + reserve·Σ_k S_ik among those who take part, or is equal if that is 0."""
    places = range(len(spent))
    columns = [[*map(float, shares(offers.benefit, offers.error, k))] for k in places]
    stakes = [
        (spent[i] + offers.reserve * math.fsum(s[i] for s in columns)) * (i in taking_part) for i in places
    ]
    stakes = stakes if any(stakes) else [float(i in taking_part) for i in places]
    whole = math.fsum(stakes) or 1.0
    return [stake / whole for stake in stakes]
