"""Who owes whom once a market has settled, as payments that can be booked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from alphatune.records.entries import Transfer
from alphatune.records.state import LedgerState

_Flow = tuple[str, str, Decimal]


@dataclass(frozen=True)
class Due:
    reference: str
    payer: str
    payee: str
    amount: Decimal


def netted(state: LedgerState) -> list[Due]:
    """At most one payment for each pair of members. Its reference starts with the ledger's final hash."""
    cleared = state.cleared
    flows = sorted(_through_pot(cleared.payments) if cleared.transfers is None else _net(cleared.transfers))
    prefix = f"AT-{state.head.digest[:8].upper()}"
    return [Due(f"{prefix}-{number:03}", *flow) for number, flow in enumerate(flows, start=1)]


def spent_and_earned(state: LedgerState) -> dict[str, tuple[Decimal, Decimal]]:
    """The two sides of each member's payment. Under a rule with one pot, the whole bid is spent."""
    bids = {name: Decimal(bid) for name, bid in state.written_bids.items()}
    spent = bids if state.cleared.transfers is None else {name: 0 * bid for name, bid in bids.items()}
    for paid in state.cleared.transfers or ():
        spent[paid.payer] += Decimal(paid.amount)
    return {name: (out, out - Decimal(state.payments[name])) for name, out in spent.items()}


def _net(transfers: Sequence[Transfer]) -> Iterator[_Flow]:
    gross = {(paid.payer, paid.payee): Decimal(paid.amount) for paid in transfers}
    for (payer, payee), amount in gross.items():
        if (left := amount - gross.get((payee, payer), 0)) > 0:
            yield payer, payee, left


def _through_pot(payments: Mapping[str, str]) -> Iterator[_Flow]:
    """A pot has no bank account, so those who owe it pay those whom it owes, both in the order of names."""
    left = {name: Decimal(payment) for name, payment in payments.items()}
    payees = [name for name in reversed(left) if left[name] < 0]
    for payer in left:
        while left[payer] > 0:
            amount = min(left[payer], -left[payees[-1]])
            yield payer, payees[-1], amount
            left[payer] -= amount
            left[payees[-1]] += amount
            if not left[payees[-1]]:
                payees.pop()
