"""Applying a payment rule as formats 1 and 2 did."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from alphatune.errors import RunError
from alphatune.frozen import Frozen
from alphatune.mechanism import money
from alphatune.mechanism.vectors import Vector
from alphatune.records.released import earned, impartial, paper
from alphatune.records.released.settlement import Offers, Settle, Settlement, among_those_who_stay, faults
from alphatune.records.released.terms import StoredTerms
from alphatune.records.state import LedgerState

Custom = Callable[[Any], Any]
"""A user's rule. It is given the offers of format 2, and returns something with a settlement's fields."""

_RULES: dict[str, Settle] = {"paper": paper.settle, "impartial": impartial.settle, "earned": earned.settle}
_T_95 = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833)
"""The 95th percentile of Student's t, from 1 degree of freedom."""


class Cleared(Frozen):
    """A settlement as the ledger writes it."""

    payments: dict[str, str]
    transfers: dict[str, dict[str, str]] | None
    influence: dict[str, float]
    trained: tuple[str, ...]
    took_part: tuple[str, ...]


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


def settle(name: str, offers: Offers, custom: Custom | None = None) -> Settlement | None:
    """What the named rule decides, or None for a custom rule whose code is not at hand."""
    if name == "earned":
        return earned.settle(offers)
    if name in _RULES:
        return _without_withdrawn(_RULES[name], offers)
    return _settle_custom(name, custom, offers) if custom else None


def _without_withdrawn(rule: Settle, offers: Offers) -> Settlement:
    return among_those_who_stay(rule, offers) if offers.withdrawn else rule(offers)


def _settle_custom(name: str, custom: Custom, offers: Offers) -> Settlement:
    def rule(offered: Offers) -> Settlement:
        answer = custom(offered)
        return Settlement(*(getattr(answer, field.name) for field in fields(Settlement)))

    try:
        settlement = _without_withdrawn(rule, offers)
        fault = next(faults(offers, settlement), None)
    except Exception as error:  # A custom rule is the user's code, and may raise anything.
        raise RunError(f'the payment rule "{name}" fails: {type(error).__name__}: {error}') from error
    if fault:
        raise RunError(f'the payment rule "{name}" is refused: {fault}')
    return settlement


def as_entry(terms: StoredTerms, settlement: Settlement) -> Cleared:
    names, matrix = terms.members, settlement.transfers

    def written(units: int) -> str:
        return money.format_units(units, terms.rules.decimals)

    transfers = {
        payer: {payee: written(units) for payee, units in zip(names, row, strict=True) if units}
        for payer, row in zip(names, matrix or (), strict=False)
        if any(row)
    }
    return Cleared(
        payments=dict(zip(names, map(written, settlement.payments), strict=True)),
        transfers=None if matrix is None else transfers,
        influence=dict(zip(names, map(float, settlement.influence), strict=True)),
        trained=tuple(name for i, name in enumerate(names) if i not in settlement.not_training),
        took_part=tuple(name for i, name in enumerate(names) if i not in settlement.left_out),
    )


def from_entry(terms: StoredTerms, cleared: Cleared) -> Settlement:
    """The inverse of `as_entry`, so that a settlement can be checked without its rule.

    It does not check how the amounts are written. That shows when the settlement is written again.
    """
    names = terms.members
    if not tuple(cleared.payments) == tuple(cleared.influence) == names:
        raise ValueError("its members are not those of the terms")

    def paid_by(payees: Mapping[str, str]) -> list[int]:
        return [money.units_in(payees[name]) if name in payees else 0 for name in names]

    paid = cleared.transfers
    return Settlement(
        payments=[*map(money.units_in, cleared.payments.values())],
        influence=[*cleared.influence.values()],
        transfers=None if paid is None else [paid_by(paid.get(name, {})) for name in names],
        not_training=frozenset(i for i, name in enumerate(names) if name not in cleared.trained),
        left_out=frozenset(i for i, name in enumerate(names) if name not in cleared.took_part),
    )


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
