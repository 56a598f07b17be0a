"""result.json and the payment files of formats 1 and 2."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Literal

from alphatune.mechanism import money
from alphatune.records.released import rules
from alphatune.records.released.flags import flags
from alphatune.records.released.ledger import stored_in
from alphatune.records.released.terms import fits_format_1
from alphatune.records.state import LedgerState
from alphatune.records.summary import Cost, ScoreTable, Summary, Traffic

_Flow = tuple[str, str, Decimal]
_FIELDS_OF_1 = (
    "format members currency bids payments benefit benefit_error influence weights scores score_errors rows "
    "cost flags ledger_hash is_trial"
)
_FIELDS = {1: _FIELDS_OF_1, 2: f"{_FIELDS_OF_1} asks trained took_part payment_ranges privacy"}


def summarise(state: LedgerState) -> Summary:
    assert state.settled
    terms, cleared, rounds = stored_in(state).terms, state.cleared, state.tuning_rounds
    amount = partial(money.to_decimal, decimals=terms.rules.decimals)
    ranges = zip(terms.members, rules.payment_ranges(terms, state), strict=False)
    bids = {name: amount(state.bids[name]) for name in terms.members}
    return Summary(
        format=_result_format(state),
        members=list(terms.members),
        currency=state.terms.rules.currency,
        bids=bids,
        payments={name: Decimal(payment) for name, payment in cleared.payments.items()},
        benefit=state.appraisal.benefit,
        benefit_error=state.appraisal.error,
        influence=cleared.influence,
        weights=rounds[-1].weights if rounds else dict.fromkeys(terms.members, 0.0),
        scores=_by_member(state, {name: own.scores for name, own in state.assessments.items()}),
        score_errors=_by_member(state, {name: own.errors for name, own in state.assessments.items()}),
        rows={name: counts.model_dump() for name, counts in state.agreed.rows.items()},
        cost=cost(state),
        flags=flags(state),
        ledger_hash=state.head.digest,
        asks={name: amount(terms.units(terms.asks.get(name, 0))) for name in terms.members},
        payment_ranges={name: (amount(low), amount(high)) for name, (low, high) in ranges},
        trained=list(cleared.trained),
        took_part=list(cleared.took_part),
        privacy={name: spent.model_dump() for name, spent in sorted(state.settled.privacy.items())},
        is_trial=state.is_trial,
        limits=bids,
        spent=_spent(state, bids),
        fees=dict.fromkeys(terms.members, amount(0)),
        price=amount(0),
        licensed=list(cleared.took_part),
    )


@money.exactly()
def _spent(state: LedgerState, bids: Mapping[str, Decimal]) -> dict[str, Decimal]:
    if (paid := state.cleared.transfers) is None:
        return dict(bids)
    return {name: sum(map(Decimal, paid.get(name, {}).values()), 0 * bid) for name, bid in bids.items()}


def result_file(summary: Summary) -> str:
    return summary.model_dump_json(indent=2, include=set(_FIELDS[summary.format].split())) + "\n"


def cost(state: LedgerState) -> Cost:
    appraisal = stored_in(state).rounds
    unit = appraisal[0].reference_examples * stored_in(state).terms.rounds
    work = {
        "appraisal": [record.work for record in appraisal],
        "solo": [state.appraised.work] if state.appraised else [],
        "tuning": [record.work for record in state.tuning_rounds],
    }
    if _result_format(state) > 1:
        work["personal"] = [state.personalised.work] if state.personalised else []
    every = [*chain(*work.values()), *([state.settled.work] if state.settled else [])]
    return {
        **{phase: sum(each.trained for each in done) / unit for phase, done in work.items()},
        "scoring": sum(each.scored for each in every) / unit,
        "bytes": Traffic(
            sent=sum(each.sent for each in every), received=sum(each.received for each in every)
        ),
    }


@money.exactly()
def payment_files(state: LedgerState, summary: Summary) -> dict[str, bytes]:
    """The payment files, by name."""
    currency, time, paid = summary.currency, state.settled and state.settled.time, state.cleared.transfers
    flows = [
        (payer, payee, Decimal(amount))
        for payer, row in (paid or {}).items()
        for payee, amount in row.items()
    ]
    spent = dict(summary.bids) if paid is None else {name: 0 * bid for name, bid in summary.bids.items()}
    for payer, _, amount in flows:
        spent[payer] += amount
    members = [
        ("member", "bid", "received", "payment", "currency", "spent"),
        *(
            (n, summary.bids[n], spent[n] - net, net, currency, spent[n])
            for n, net in summary.payments.items()
        ),
    ]
    netted = enumerate(sorted(_through_pot(state.payments) if paid is None else _net(flows)), start=1)
    prefix, about = (
        f"AT-{state.head.digest[:8].upper()}",
        (currency, state.terms.name, time and time.isoformat()),
    )
    tables: dict[str, Sequence[Sequence[object]]] = {
        "payments.csv": members if summary.format > 1 else [row[:-1] for row in members],
        "netted.csv": [
            ("reference", "payer", "payee", "amount", "currency", "market", "settled"),
            *((f"{prefix}-{number:03}", *flow, *about) for number, flow in netted),
        ],
    }
    if paid is not None:
        tables["transfers.csv"] = [
            ("payer", "payee", "amount", "currency"),
            *((*flow, currency) for flow in flows),
        ]
    return {name: _spreadsheet(rows) for name, rows in tables.items()}


def _result_format(state: LedgerState) -> Literal[1, 2]:
    """Release 0.2.0 wrote result.json in format 1 wherever that could describe the market."""
    return 1 if fits_format_1(stored_in(state).keys) and not state.withdrawn else 2


def _by_member(state: LedgerState, known: ScoreTable) -> ScoreTable:
    terms, schema = stored_in(state).terms, state.agreed.data_schema
    models, nulls = ["solo", "fedavg", "delivered"], dict.fromkeys(terms.metrics(schema))
    if terms.personal.enabled:
        models += ["personal", "trees"] if schema.features else ["personal"]
    return {
        name: {model: known.get(name, {}).get(model) or nulls for model in models}
        for name in terms.members
        if name in known or name in state.withdrawn
    }


def _net(flows: Sequence[_Flow]) -> Iterator[_Flow]:
    amounts = {(payer, payee): amount for payer, payee, amount in flows}
    for payer, payee, amount in flows:
        if (left := amount - amounts.get((payee, payer), 0)) > 0:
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


def _spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    # Excel reads UTF-8 only after a byte-order mark, which ASCII does not need and programs trip over.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{value}" if is_formula else value
