"""Applying the payment rule to the recorded benefit and the opened bids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from alphatune.errors import InputError, RunError
from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers, PaymentRule, Settle, Settlement, rule_named
from alphatune.mechanism.rules.ranges import moves
from alphatune.mechanism.rules.settlement import among_those_who_stay, faults
from alphatune.mechanism.vectors import Vector
from alphatune.records.entries import Cleared
from alphatune.records.state import Appraisal, LedgerState
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins


def offers(
    terms: Terms, appraisal: Appraisal, bids: Mapping[str, int], withdrawn: Sequence[str] = ()
) -> Offers:
    """What the rule is given for these bare bids. A member that is not in `bids` bids nothing."""
    rules, members = terms.rules, terms.members
    return Offers(
        members=members,
        bids=[bids.get(name, 0) for name in members],
        asks=terms.ask_units,
        reserve=rules.reserve_units,
        benefit=appraisal.benefit,
        error=appraisal.error,
        benefit_by_round=appraisal.benefit_by_round,
        rounds=terms.rounds,
        tau_alpha=rules.tau_alpha,
        tau_pay=rules.tau_pay,
        withdrawn=frozenset(map(members.index, withdrawn)),
        price=money.parse(rules.price or 0, rules.decimals),
        entry={k: owed for k, owed in _entry(terms).items() if members[k] not in withdrawn},
    )


def offers_in(state: LedgerState, *, are_opened: bool = True) -> Offers:
    """The offers that a ledger records, or else those of a market in which nobody has offered anything.

    The ask of a member that has nothing new to sell does not apply.
    """
    terms, members = state.terms, state.terms.members
    bare = offers(
        terms, state.appraisal, *((state.bids, state.withdrawn) if are_opened else ({}, state.unappraised))
    )
    opened, asks = (state.offers, state.asks) if are_opened else ({}, terms.asks)
    limits = {k: opened[name].limit for k, name in enumerate(members) if name in opened}
    return replace(
        bare,
        asks=[money.units_in(asks.get(name, "0")) * state.agreed.has_rows_to_sell(name) for name in members],
        limits={k: money.units_in(limit) for k, limit in limits.items() if limit is not None},
    )


def _entry(terms: Terms) -> dict[int, list[int]]:
    """The earlier price goes to those earlier sellers who are still members, in the earlier proportions."""
    start = terms.task.start
    if not (start and terms.rules.rule.has_price):
        return {}
    dues = {name: money.parse(amount, terms.rules.decimals) for name, amount in start.price.items()}
    if not any(weights := [dues.get(name, 0) for name in terms.members]):
        return {}
    owed = money.apportion(sum(dues.values()), weights)
    return {k: owed for k, name in enumerate(terms.members) if not terms.start_held_by(name)}


def settle(name: str, rule: PaymentRule, offered: Offers) -> Settlement:
    """The rule's answer, once it is seen to be one that can be invoiced."""
    assert rule.settle
    try:
        is_told = rule.has_price or not offered.withdrawn
        settlement = rule.settle(offered) if is_told else among_those_who_stay(rule.settle, offered)
        if not isinstance(settlement, Settlement):
            raise TypeError(f"it returns {type(settlement).__name__}, and not an alphatune.Settlement")
        fault = next(faults(offered, settlement), None)
    except Exception as error:  # A custom rule is the user's code, and may raise anything.
        raise RunError(
            f'the payment rule "{name}" fails, so nobody pays: {type(error).__name__}: {error}'
        ) from error
    if fault:
        raise RunError(f'the payment rule "{name}" is refused, so nobody pays: {fault}')
    return settlement


def custom_rule(terms: Terms, plugins: Plugins) -> Settle | None:
    """The user's own rule, if the terms name one. It is tried on made-up bids before any training."""
    if terms.rules.rule.settle:
        return None
    name, n = terms.rules.payment, len(terms.members)
    function, reserve = plugins.find(name), terms.rules.reserve_units
    benefit = [[0.1 * (1 + (i + 2 * k) % 3) for k in range(n)] for i in range(n)]
    appraisal = Appraisal({1: benefit}, {1: [[0.01] * n] * n}, range(1, 2))
    for bids in ({}, {terms.members[0]: 100 * reserve + 1, terms.members[-1]: 7 * reserve}):
        try:
            settle(name, rule_named(name, function), offers(terms, appraisal, bids))
        except RunError as error:
            raise InputError(f"rules.payment: on trial bids, {error}") from error
    return function


def payment_ranges(
    terms: Terms, appraisal: Appraisal, offered: Offers, cleared: Cleared
) -> list[tuple[int, int]]:
    """Each payment's range under another seed. There is none without two pilots, or for a custom rule."""
    rule = terms.rules.rule
    if len(appraisal.pilots) < 2 or not rule.settle:
        return []

    def settled_again(benefit: Vector) -> Sequence[int]:
        return settle(terms.rules.payment, rule, replace(offered, benefit=benefit.tolist())).payments

    pay = rule.repricer(offered) if rule.repricer else settled_again
    payments = map(money.units_in, cleared.payments.values())
    bounds = rule.bounds(offered, from_entry(terms, cleared))
    moved = moves(pay, np.array(appraisal.benefit), appraisal.pilots)
    return [
        (max(payment - down, least), min(payment + up, most))
        for payment, (down, up), (least, most) in zip(payments, moved, bounds, strict=True)
    ]


def as_entry(terms: Terms, settlement: Settlement) -> Cleared:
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
        price=written(settlement.price) if settlement.price else None,
        limits=dict(zip(names, map(written, settlement.limits), strict=False)),
    )


def from_entry(terms: Terms, cleared: Cleared) -> Settlement:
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
        price=money.units_in(cleared.price or "0"),
        limits=[*map(money.units_in, cleared.limits.values())],
    )
