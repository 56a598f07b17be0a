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
from alphatune.mechanism import impartial, money
from alphatune.records import files, findings
from alphatune.records.books import Books
from alphatune.records.findings import Flag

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


def summarise(books: Books) -> Summary:
    if not books.settled:
        raise VerificationError(
            f"the ledger ends at line {books.head.lines} with no settlement, so nobody pays: "
            "the run is unfinished, or lines were dropped"
        )
    terms, last = books.terms, books.tuning_rounds[-1]
    return Summary(
        members=list(terms.members),
        currency=terms.rules.currency,
        bids={name: money.to_decimal(books.bids[name], terms.rules.decimals) for name in terms.members},
        payments={name: Decimal(amount) for name, amount in books.payments.items()},
        benefit=books.appraisal.benefit,
        benefit_error=books.appraisal.error,
        influence=last.influence,
        weights=last.weights,
        scores={name: assessment.scores for name, assessment in books.assessments.items()},
        score_errors={name: assessment.errors for name, assessment in books.assessments.items()},
        rows={name: counts.model_dump() for name, counts in books.agreed.rows.items()},
        cost=cost(books),
        flags=findings.flags(books),
        ledger_hash=books.head.digest,
    )


def cost(books: Books) -> Cost:
    """Of the phases recorded so far."""
    unit = sum(record.reference_examples for record in books.appraisal_rounds)
    appraisal = [record.work for record in books.appraisal_rounds]
    solo = [books.appraised.work] if books.appraised else []
    tuning = [record.work for record in books.tuning_rounds]
    every = appraisal + solo + tuning + ([books.settled.work] if books.settled else [])
    return Cost(
        appraisal=sum(work.trained for work in appraisal) / unit,
        solo=sum(work.trained for work in solo) / unit,
        tuning=sum(work.trained for work in tuning) / unit,
        scoring=sum(work.scored for work in every) / unit,
        bytes=Traffic(sent=sum(work.sent for work in every), received=sum(work.received for work in every)),
    )


def transfers(books: Books) -> list[tuple[str, str, Decimal]]:
    """Payer, payee and amount under the impartial rule. The paper's rule has a pot and no pairs."""
    terms, appraisal = books.terms, books.appraisal
    if terms.rules.payment != "impartial":
        return []
    paid = impartial.transfers(books.bid_units, appraisal.benefit, appraisal.error)
    return [
        (payer, payee, money.to_decimal(units, terms.rules.decimals))
        for payer, row in zip(terms.members, paid, strict=True)
        for payee, units in zip(terms.members, row, strict=True)
        if units
    ]


def payment_files(books: Books, summary: Summary) -> dict[str, bytes]:
    currency, bids, payments = summary.currency, summary.bids, summary.payments
    rows = [(name, bids[name], bids[name] - payments[name], payments[name], currency) for name in bids]
    written = {files.PAYMENTS: spreadsheet([("member", "bid", "received", "payment", "currency"), *rows])}
    if books.terms.rules.payment == "impartial":
        pairs = [(*transfer, currency) for transfer in transfers(books)]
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
