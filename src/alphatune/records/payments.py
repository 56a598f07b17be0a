"""Who owes whom once a market has settled, and the files from which that is booked."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, timedelta
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

from alphatune.mechanism import money
from alphatune.records import files
from alphatune.records.entries import Cleared
from alphatune.records.state import LedgerState
from alphatune.records.summary import Summary, spent_and_earned
from alphatune.terms.party import OPERATOR

_Flow = tuple[str, str, Decimal]
_BEFORE_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=(?:"|[^\S\t\r\n])*[=+\-@'＝＋－＠])""")
"""Where a spreadsheet could begin a cell that it would run. Many also part cells at a semicolon or a tab."""


class Due(NamedTuple):
    reference: str
    """It is also the number of the invoice."""
    payer: str
    payee: str
    amount: Decimal
    is_fee: bool = False


@money.exactly()
def netted(state: LedgerState, summary: Summary) -> list[Due]:
    """All that settles a market: at most one payment for each pair of members, and then each fee."""
    cleared = state.billed
    flows = sorted(_through_pot(cleared.payments) if cleared.transfers is None else _net(cleared))
    fees = [(name, OPERATOR, fee) for name, fee in summary.fees.items() if fee]
    # The day tells one quarter from the next, and the ledger's final hash one market from another.
    day = f"{issued:%Y%m%d}-" if (issued := invoice_date(state)) else ""
    prefix = f"AT-{day}{state.head.digest[:8].upper()}"
    return [
        *(Due(f"{prefix}-{number:03}", *flow) for number, flow in enumerate(flows, start=1)),
        *(Due(f"{prefix}-F{number:03}", *flow, is_fee=True) for number, flow in enumerate(fees, start=1)),
    ]


def invoice_date(state: LedgerState) -> date | None:
    """The day of settlement in UTC, so that no party's clock plays a part. Released formats have none."""
    time = state.settled.time if state.settled and state.is_latest else None
    return time.astimezone(UTC).date() if time else None


def due_date(state: LedgerState) -> date | None:
    issued = invoice_date(state)
    return issued and issued + timedelta(days=state.terms.rules.due_days)


def transferred(cleared: Cleared, payer: str, payee: str) -> Decimal:
    """What one member pays another before netting."""
    return Decimal((cleared.transfers or {}).get(payer, {}).get(payee, 0))


def transfers(cleared: Cleared) -> Iterator[_Flow]:
    """Each payer, payee and amount before netting. A licensed seller pays part of its price to itself."""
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


def payment_files(state: LedgerState, summary: Summary) -> dict[str, bytes]:
    """The payment files, by name. A trial has none."""
    if state.is_trial:
        return {}
    currency, time = summary.currency, state.settled and state.settled.time
    members = [
        (
            name,
            summary.bids[name],
            earned,
            summary.payments[name],
            currency,
            spent,
            summary.limits[name],
            summary.fees[name],
        )
        for name, (spent, earned) in spent_and_earned(state).items()
    ]
    about = currency, state.terms.name, time.isoformat() if time else None, due_date(state)
    dues = ((*due[:4], *about, "fee" if due.is_fee else "trade") for due in netted(state, summary))
    tables: dict[str, Iterable[Sequence[object]]] = {
        files.PAYMENTS: [
            ("member", "bid", "received", "payment", "currency", "spent", "limit", "fee"),
            *members,
        ],
        files.NETTED: chain(
            [("reference", "payer", "payee", "amount", "currency", "market", "settled", "due", "kind")], dues
        ),
    }
    if state.billed.transfers is not None:
        pairs = ((*transfer, currency) for transfer in transfers(state.billed))
        tables[files.TRANSFERS] = chain([("payer", "payee", "amount", "currency")], pairs)
    return {name: spreadsheet(rows) for name, rows in tables.items()}


def spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    # Excel reads UTF-8 only after a byte-order mark, which ASCII does not need and programs trip over.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return _BEFORE_FORMULA.sub("'", value) if isinstance(value, str) else value
