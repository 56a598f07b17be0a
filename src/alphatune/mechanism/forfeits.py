"""What a seller forfeits by being absent for some of the rounds, and which buyers keep it.

With `served` for its rounds out of `rounds`, a seller that was due an amount from a buyer earns

    ⌊amount · served / rounds⌋

and the buyer keeps the rest. Under a rule with one pot the amount is all that it was due from the pot, and
the bidders keep the rest in proportion to their bids.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from alphatune.mechanism.money import apportion
from alphatune.mechanism.rules.settlement import Offers, Settlement

Forfeits = Mapping[int, Sequence[int]]
"""By the index of an absent seller, what each member keeps."""


def forfeits(offers: Offers, settlement: Settlement, served: Mapping[int, Fraction]) -> Forfeits:
    """`served` has each absent seller's share of the rounds."""
    found = {i: _forfeit(offers, settlement, i, share) for i, share in served.items()}
    return {i: kept for i, kept in found.items() if any(kept)}


def after(settlement: Settlement, forfeited: Forfeits) -> Settlement:
    """The settlement once the buyers have kept what was forfeited."""
    payments = list(settlement.payments)
    transfers = None if settlement.transfers is None else [list(row) for row in settlement.transfers]
    for i, kept in forfeited.items():
        for k, amount in enumerate(kept):
            payments[i] += amount
            payments[k] -= amount
            if transfers:
                transfers[k][i] -= amount
    return replace(settlement, payments=payments, transfers=transfers)


def _forfeit(offers: Offers, settlement: Settlement, i: int, share: Fraction) -> list[int]:
    def unearned(amount: int) -> int:
        return amount - int(amount * share)

    # A custom rule may let a member spend what it earns, and even then it pays no more than its limit.
    room = offers.most(i) - settlement.payments[i]
    if settlement.transfers is None:
        total = unearned(offers.bids[i] - settlement.payments[i])
        return apportion(total, offers.bids) if total else []
    # What a newcomer pays for the earlier model was earned in an earlier market.
    earlier = {k: owed[i] for k, owed in offers.entry.items() if k not in settlement.left_out}
    kept = [unearned(paid[i] - earlier.get(k, 0)) for k, paid in enumerate(settlement.transfers)]
    others = [amount * (k != i) for k, amount in enumerate(kept)]
    return kept if sum(others) <= room else apportion(room, others)
