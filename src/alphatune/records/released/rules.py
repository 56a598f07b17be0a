"""Applying a payment rule as formats 1 and 2 did.

The paper's rule is the live one, since the paper fixes it and tests hold it to known answers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers, PaymentRule, Settle, paper
from alphatune.mechanism.rules.settlement import Settlement, among_those_who_stay
from alphatune.mechanism.vectors import Vector
from alphatune.records import clearing
from alphatune.records.released import earned, impartial
from alphatune.records.released.terms import StoredTerms
from alphatune.records.state import LedgerState

_RULES: dict[str, Settle] = {"paper": paper.settle, "impartial": impartial.settle, "earned": earned.settle}
_T_95 = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833)
"""The 95th percentile of Student's t, from 1 degree of freedom."""


def offers_in(terms: StoredTerms, state: LedgerState) -> Offers:
    return Offers(
        members=terms.members,
        bids=[state.bids[name] for name in terms.members],
        asks=[terms.units(terms.asks.get(name, 0)) for name in terms.members],
        reserve=terms.units(terms.rules.reserve),
        benefit=state.appraisal.benefit,
        error=state.appraisal.error,
        benefit_by_round=state.appraisal.benefit_by_round,
        rounds=terms.rounds,
        tau_alpha=terms.rules.tau_alpha,
        tau_pay=terms.rules.tau_pay,
        withdrawn=frozenset(map(terms.members.index, state.withdrawn)),
    )


def settle(name: str, offers: Offers, custom: Settle | None = None) -> Settlement | None:
    """What the named rule decides, or None for a custom rule whose code is not at hand."""
    if not (rule := _RULES.get(name, custom)):
        return None
    if name in _RULES:
        return (
            rule(offers) if name == "earned" or not offers.withdrawn else among_those_who_stay(rule, offers)
        )
    return clearing.settle(name, PaymentRule(rule), offers)


def payment_ranges(terms: StoredTerms, state: LedgerState) -> list[tuple[int, int]]:
    """Each payment's range under another seed. There is none without two pilots, or for a custom rule."""
    name, pilots, offers = terms.rules.payment, state.appraisal.pilots, offers_in(terms, state)
    if len(pilots) < 2 or name not in _RULES:
        return []

    def settled_again(benefit: Vector) -> Sequence[int]:
        settlement = settle(name, replace(offers, benefit=benefit.tolist()))
        assert settlement
        return settlement.payments

    trained, bids = set(map(terms.members.index, state.cleared.trained)), offers.bids
    pay = earned.repricer(offers, trained) if name == "earned" else settled_again
    mean, reach = np.array(offers.benefit), _T_95[len(pilots) - 2]
    reach *= math.sqrt(2 / (len(pilots) * (len(pilots) - 1)))
    sides = [[pay(mean + way * reach * (pilot - mean)) for way in (1, -1)] for pilot in pilots]
    ranges = []
    for i, (estimate, written) in enumerate(zip(pay(mean), state.payments.values(), strict=True)):
        pairs = [(one[i] - estimate, other[i] - estimate) for one, other in sides]
        down, up = (math.isqrt(sum(pick(0, *pair) ** 2 for pair in pairs)) for pick in (min, max))
        payment, most = money.units_in(written), bids[i] - offers.asks[i] * (i in trained)
        ranges.append((max(payment - down, bids[i] - sum(bids)), min(payment + up, most)))
    return ranges
