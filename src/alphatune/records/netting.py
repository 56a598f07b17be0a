"""Who owes whom once a market has settled, as payments that can be booked."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from alphatune.mechanism import money
from alphatune.records.entries import Cleared
from alphatune.records.state import LedgerState

_Flow = tuple[str, str, Decimal]


class Due(NamedTuple):
    reference: str
    payer: str
    payee: str
    amount: Decimal


@money.exactly()
def netted(state: LedgerState) -> list[Due]:
    """At most one payment for each pair of members. Its reference starts with the ledger's final hash."""
    cleared = state.cleared
    flows = sorted(_through_pot(cleared.payments) if cleared.transfers is None else _net(cleared))
    prefix = f"AT-{state.head.digest[:8].upper()}"
    return [Due(f"{prefix}-{number:03}", *flow) for number, flow in enumerate(flows, start=1)]


@money.exactly()
def spent_and_earned(state: LedgerState) -> dict[str, tuple[Decimal, Decimal]]:
    """The two sides of each member's payment. Under a rule with one pot, the whole bid is spent."""
    bids = {name: Decimal(bid) for name, bid in state.written_bids.items()}
    spent = bids if state.cleared.transfers is None else {name: 0 * bid for name, bid in bids.items()}
    for payer, paid in (state.cleared.transfers or {}).items():
        spent[payer] += sum(map(Decimal, paid.values()))
    return {name: (out, out - Decimal(state.payments[name])) for name, out in spent.items()}


def transferred(cleared: Cleared, payer: str, payee: str) -> Decimal:
    """What one member pays another before netting."""
    return Decimal((cleared.transfers or {}).get(payer, {}).get(payee, 0))


def transfers(cleared: Cleared) -> Iterator[_Flow]:
    """Each payer, payee and amount before netting. A rule with one pot has none."""
    for payer, paid in (cleared.transfers or {}).items():
        yield from ((payer, payee, Decimal(amount)) for payee, amount in paid.items())


def _net(cleared: Cleared) -> Iterator[_Flow]:
    for payer, payee, amount in transfers(cleared):
        if (left := amount - transferred(cleared, payee, payer)) > 0:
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
