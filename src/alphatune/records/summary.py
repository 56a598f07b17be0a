"""result.json and the payment files, which are worked out from the ledger and add nothing to it."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Annotated, NotRequired, cast

from pydantic import Field, PlainSerializer
from typing_extensions import TypedDict

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen, added
from alphatune.mechanism import money
from alphatune.protocol.messages import Assessment
from alphatune.records import clearing, files, netting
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
    personal: NotRequired[float]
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
    """By member, then model, then metric, on test rows. None is undefined, or a model that it lacks."""
    score_errors: ScoreTable
    rows: dict[str, dict[str, int]]
    cost: Cost
    flags: list[Flag]
    ledger_hash: str
    asks: dict[str, Money] = Field(default_factory=dict)
    payment_ranges: dict[str, tuple[Money, Money]] = Field(default_factory=dict)
    """The 90% range of each payment under another seed. It is empty unless there were several pilots."""
    trained: list[str] = Field(default_factory=list)
    """The members who trained after the appraisal."""
    took_part: list[str] = Field(default_factory=list)
    """The members who steered the delivered model and received it."""
    privacy: dict[str, dict[str, float]] = Field(default_factory=dict)
    """By member, the `epsilon` and `delta` that it has spent. It is empty without `[privacy]`."""
    is_trial: bool = added(False)
    """Whether a sweep only tried these bids, so that no payment is owed. Only a trial's file has it."""

    def stored(self) -> str:
        """The content of result.json, which has only the fields of its format."""
        return (
            self.model_dump_json(indent=2, include={*FORMATS[self.format].result_fields, "is_trial"}) + "\n"
        )


def summarise(state: LedgerState) -> Summary:
    if not state.settled:
        raise VerificationError(
            f"the ledger ends at line {state.head.lines} with no settlement, so nobody pays: "
            "the run is unfinished, or lines were dropped"
        )
    terms, cleared, rounds = state.terms, state.cleared, state.tuning_rounds
    amount = partial(money.to_decimal, decimals=terms.rules.decimals)
    offered = clearing.offers(terms, state.appraisal, state.bids, state.withdrawn)
    ranges = clearing.payment_ranges(terms, state.appraisal, offered, cleared)
    return Summary(
        format=state.result_format.version,
        members=list(terms.members),
        currency=terms.rules.currency,
        bids={name: amount(state.bids[name]) for name in terms.members},
        payments={name: Decimal(payment) for name, payment in state.payments.items()},
        benefit=state.appraisal.benefit,
        benefit_error=state.appraisal.error,
        influence=cleared.influence,
        weights=rounds[-1].weights if rounds else dict.fromkeys(terms.members, 0.0),
        scores=_by_member(state, lambda assessment: assessment.scores),
        score_errors=_by_member(state, lambda assessment: assessment.errors),
        rows={name: counts.model_dump() for name, counts in state.agreed.rows.items()},
        cost=cost(state),
        flags=state.format.flags(state),
        ledger_hash=state.head.digest,
        asks=dict(zip(terms.members, map(amount, terms.ask_units), strict=True)),
        payment_ranges={
            name: (amount(low), amount(high))
            for name, (low, high) in zip(terms.members, ranges, strict=False)
        },
        trained=list(cleared.trained),
        took_part=list(cleared.took_part),
        privacy={name: spent.model_dump() for name, spent in sorted(state.settled.privacy.items())},
        is_trial=state.is_trial,
    )


def scored_models(state: LedgerState) -> list[str]:
    """The models that a result has scores for."""
    models, personal = ["solo", "fedavg", "delivered"], state.terms.personal.enabled
    return (
        models + ["personal"] * personal + ["trees"] * (personal and bool(state.agreed.data_schema.features))
    )


def _by_member(
    state: LedgerState, table: Callable[[Assessment], Mapping[str, dict[str, float | None]]]
) -> ScoreTable:
    """A member whose assessment is sealed is left out."""
    known = {name: table(assessment) for name, assessment in state.assessments.items()}
    models, metrics = scored_models(state), state.terms.metrics_for(state.agreed.data_schema)
    return {
        name: {model: known.get(name, {}).get(model) or dict.fromkeys(metrics) for model in models}
        for name in state.terms.members
        if name in known or name in state.withdrawn
    }


def cost(state: LedgerState) -> Cost:
    """The cost of the phases recorded so far."""
    unit = state.appraisal_rounds[0].reference_examples * state.terms.rounds
    work = {
        "appraisal": [record.work for record in state.appraisal_rounds],
        "solo": [state.appraised.work] if state.appraised else [],
        "tuning": [record.work for record in state.tuning_rounds],
        "personal": [state.personalised.work] if state.personalised else [],
    }
    every = [*chain(*work.values()), *([state.settled.work] if state.settled else [])]
    fields = {
        **{phase: sum(each.trained for each in done) / unit for phase, done in work.items()},
        "scoring": sum(each.scored for each in every) / unit,
        "bytes": Traffic(
            sent=sum(each.sent for each in every), received=sum(each.received for each in every)
        ),
    }
    return cast(Cost, {key: value for key, value in fields.items() if key in state.result_format.cost_fields})


def payment_files(state: LedgerState, summary: Summary) -> dict[str, bytes]:
    """The payment files, by name. A trial has none."""
    if state.is_trial:
        return {}
    currency, time = summary.currency, state.settled and state.settled.time
    members = [
        (name, summary.bids[name], earned, summary.payments[name], currency, spent)
        for name, (spent, earned) in netting.spent_and_earned(state).items()
    ]
    about = currency, state.terms.name, time.isoformat() if time else None
    dues = (due + about for due in netting.netted(state))
    tables: dict[str, Iterable[Sequence[object]]] = {
        files.PAYMENTS: [("member", "bid", "received", "payment", "currency", "spent"), *members],
        files.NETTED: chain(
            [("reference", "payer", "payee", "amount", "currency", "market", "settled")], dues
        ),
    }
    if summary.format == 1:  # Every bid is spent in full there, and the file has no column to say so.
        tables[files.PAYMENTS] = [row[:-1] for row in tables[files.PAYMENTS]]
    if state.cleared.transfers is not None:
        pairs = ((*transfer, currency) for transfer in netting.transfers(state.cleared))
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
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", "'"))
    return f"'{value}" if is_formula else value
