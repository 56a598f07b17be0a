"""result.json and the payment files, which are worked out from the ledger and add nothing to it."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Annotated

from pydantic import Field, PlainSerializer
from typing_extensions import TypedDict

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen
from alphatune.mechanism import money
from alphatune.records import files
from alphatune.records.flags import Flag
from alphatune.records.formats import FORMATS
from alphatune.records.ledger import Version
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

    format: Version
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
    trained: list[str] = Field(default_factory=list)
    """The members who trained after the appraisal."""
    took_part: list[str] = Field(default_factory=list)
    """The members who steered the delivered model and received it."""

    def stored(self) -> str:
        """The content of result.json, which has only the fields of its format."""
        return self.model_dump_json(indent=2, include=set(FORMATS[self.format].result_fields)) + "\n"


def summarise(state: LedgerState) -> Summary:
    if not state.settled:
        raise VerificationError(
            f"the ledger ends at line {state.head.lines} with no settlement, so nobody pays: "
            "the run is unfinished, or lines were dropped"
        )
    terms, cleared, rounds = state.terms, state.cleared, state.tuning_rounds
    return Summary(
        format=state.result_format.version,
        members=list(terms.members),
        currency=terms.rules.currency,
        bids={name: money.to_decimal(state.bids[name], terms.rules.decimals) for name in terms.members},
        payments={name: Decimal(amount) for name, amount in state.payments.items()},
        benefit=state.appraisal.benefit,
        benefit_error=state.appraisal.error,
        influence=cleared.influence,
        weights=rounds[-1].weights if rounds else dict.fromkeys(terms.members, 0.0),
        scores={name: assessment.scores for name, assessment in state.assessments.items()},
        score_errors={name: assessment.errors for name, assessment in state.assessments.items()},
        rows={name: counts.model_dump() for name, counts in state.agreed.rows.items()},
        cost=cost(state),
        flags=state.format.flags(state),
        ledger_hash=state.head.digest,
        trained=list(cleared.trained),
        took_part=list(cleared.took_part),
    )


def cost(state: LedgerState) -> Cost:
    """The cost of the phases recorded so far."""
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
    """Each payer, payee and amount. A rule with one pot has none."""
    return [(paid.payer, paid.payee, Decimal(paid.amount)) for paid in state.cleared.transfers or ()]


def payment_files(state: LedgerState, summary: Summary) -> dict[str, bytes]:
    currency, bids, payments = summary.currency, summary.bids, summary.payments
    rows = [(name, bids[name], bids[name] - payments[name], payments[name], currency) for name in bids]
    written = {files.PAYMENTS: spreadsheet([("member", "bid", "received", "payment", "currency"), *rows])}
    if state.cleared.transfers is not None:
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
