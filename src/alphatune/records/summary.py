"""result.json and the payment files, which are worked out from the books and add nothing to them."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import PlainSerializer
from typing_extensions import TypedDict

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen
from alphatune.mechanism import money
from alphatune.mechanism.rules import impartial
from alphatune.records import files, flags
from alphatune.records.flags import Flag
from alphatune.records.state import LedgerState

Money = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", when_used="json")]
ScoreTable = dict[str, dict[str, dict[str, float | None]]]


class Traffic(TypedDict):
    sent: int
    received: int


class Cost(TypedDict):
    """Examples processed, over the training examples of one reference run."""

    appraisal: float
    solo: float
    tuning: float
    scoring: float
    bytes: Traffic


class Summary(Frozen):
    """The fields of result.json."""

    format: Literal[1] = 1
    members: list[str]
    currency: str
    bids: dict[str, Money]
    payments: dict[str, Money]
    """Positive pays, negative receives."""
    benefit: list[list[float]]
    benefit_error: list[list[float]]
    influence: dict[str, float]
    weights: dict[str, float]
    scores: ScoreTable
    """By member, then `solo`, `fedavg` or `delivered`, then metric, on test rows."""
    score_errors: ScoreTable
    rows: dict[str, dict[str, int]]
    cost: Cost
    flags: list[Flag]
    ledger_hash: str


def summarise(state: LedgerState) -> Summary:
    if not state.settled:
        raise VerificationError(
            f"the ledger ends at line {state.head.lines} with no settlement, so nobody pays: "
            "the run is unfinished, or lines were dropped"
        )
    terms, last = state.terms, state.tuning_rounds[-1]
    return Summary(
        members=list(terms.members),
        currency=terms.rules.currency,
        bids={name: money.to_decimal(state.bids[name], terms.rules.decimals) for name in terms.members},
        payments={name: Decimal(amount) for name, amount in state.payments.items()},
        benefit=state.appraisal.benefit,
        benefit_error=state.appraisal.error,
        influence=last.influence,
        weights=last.weights,
        scores={name: assessment.scores for name, assessment in state.assessments.items()},
        score_errors={name: assessment.errors for name, assessment in state.assessments.items()},
        rows={name: counts.model_dump() for name, counts in state.agreed.rows.items()},
        cost=cost(state),
        flags=flags.raised(state),
        ledger_hash=state.head.digest,
    )


def cost(state: LedgerState) -> Cost:
    """Of the phases recorded so far."""
    unit = sum(record.reference_examples for record in state.appraisal_rounds)
    appraisal = [record.work for record in state.appraisal_rounds]
    solo = [state.appraised.work] if state.appraised else []
    tuning = [record.work for record in state.tuning_rounds]
    every = appraisal + solo + tuning + ([state.settled.work] if state.settled else [])
    return Cost(
        appraisal=sum(work.trained for work in appraisal) / unit,
        solo=sum(work.trained for work in solo) / unit,
        tuning=sum(work.trained for work in tuning) / unit,
        scoring=sum(work.scored for work in every) / unit,
        bytes=Traffic(sent=sum(work.sent for work in every), received=sum(work.received for work in every)),
    )


def transfers(state: LedgerState) -> list[tuple[str, str, Decimal]]:
    """Payer, payee and amount under the impartial rule. The paper's rule has a pot and no pairs."""
    terms, appraisal = state.terms, state.appraisal
    if terms.rules.payment != "impartial":
        return []
    paid = impartial.transfers(state.bid_units, appraisal.benefit, appraisal.error)
    return [
        (payer, payee, money.to_decimal(units, terms.rules.decimals))
        for payer, row in zip(terms.members, paid, strict=True)
        for payee, units in zip(terms.members, row, strict=True)
        if units
    ]


def payment_files(state: LedgerState, summary: Summary) -> dict[str, bytes]:
    currency, bids, payments = summary.currency, summary.bids, summary.payments
    rows = [(name, bids[name], bids[name] - payments[name], payments[name], currency) for name in bids]
    written = {files.PAYMENTS: spreadsheet([("member", "bid", "received", "payment", "currency"), *rows])}
    if state.terms.rules.payment == "impartial":
        pairs = [(*transfer, currency) for transfer in transfers(state)]
        written[files.TRANSFERS] = spreadsheet([("payer", "payee", "amount", "currency"), *pairs])
    return written


def spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    # Excel reads UTF-8 only after a byte-order mark, which ASCII does not need and programs trip over.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _cell(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{value}" if is_formula else value
