"""result.json and the payment files, which are worked out from the ledger and add nothing to it."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Annotated, Any

from pydantic import AwareDatetime, Field, PlainSerializer
from typing_extensions import TypedDict

from alphatune.frozen import Frozen, unless_default
from alphatune.mechanism import money
from alphatune.protocol.federation import Cause
from alphatune.protocol.messages import Assessment
from alphatune.records import attendance, clearing, phases
from alphatune.records.flags import Flag, flags
from alphatune.records.forecasts import Gain, gains
from alphatune.records.ledger import Version
from alphatune.records.state import BASELINE, LedgerState
from alphatune.tasks import scored_metrics

Money = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", when_used="json")]
ScoreTable = dict[str, dict[str, dict[str, float | None]]]


class Traffic(TypedDict):
    sent: int
    received: int


Cost = dict[str, float | Traffic]
"""By phase and for `scoring`, the examples processed over those of one FedAvg run, and the `bytes` moved."""


class AbsentMember(TypedDict):
    """When and why a member was dropped, and what that cost it."""

    phase: str
    round: int
    cause: Cause
    waited: float
    time: AwareDatetime
    served: int | None
    rounds: int | None
    """It trained in `served` of so many rounds. Both are None unless it was to train."""
    forfeited: Money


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
    asks: dict[str, Money]
    payment_ranges: dict[str, tuple[Money, Money]]
    """The 90% range of each payment under another seed. It needs several pilots, and no forfeit."""
    trained: list[str]
    """The members who trained after the appraisal."""
    took_part: list[str]
    """The members who steered the delivered model and received it."""
    privacy: dict[str, dict[str, float]]
    """By member, the `epsilon` and `delta` that it has spent. It is empty without `[privacy]`."""
    limits: dict[str, Money]
    """The limits that the rule used. Under a rule without limits they are the bids."""
    spent: dict[str, Money]
    fees: dict[str, Money]
    """What each member owes the operator, which is no part of `payments`."""
    price: Money
    """The price of a licence, which is zero in a free market."""
    licensed: list[str]
    """The same list as `took_part`."""
    absent: dict[str, AbsentMember] = Field(default_factory=dict)
    """The members that were dropped."""
    forecasts: dict[str, Gain] = Field(default_factory=dict)
    """What each member was told to expect before the offers, unless its preview is sealed."""
    is_trial: bool = unless_default(False)
    """Whether a sweep only tried these bids, so that no payment is owed. Only a trial's file has it."""


def summarise(state: LedgerState) -> Summary:
    assert state.settled
    terms, cleared, rounds = state.terms, state.cleared, state.tuning_rounds
    amount = partial(money.to_decimal, decimals=terms.rules.decimals)
    offered = clearing.offers_in(state)
    ranges = [] if state.forfeits else clearing.payment_ranges(terms, state.appraisal, offered, cleared)
    return Summary(
        format=state.version,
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
        flags=flags(state),
        ledger_hash=state.head.digest,
        asks={name: amount(money.units_in(state.asks.get(name, "0"))) for name in terms.members},
        payment_ranges={
            name: (amount(low), amount(high))
            for name, (low, high) in zip(terms.members, ranges, strict=False)
        },
        trained=list(cleared.trained),
        took_part=list(cleared.took_part),
        privacy=_privacy_spent(state),
        absent={name: _absent_member(state, name) for name in sorted(state.absent)},
        forecasts=gains(state),
        is_trial=state.is_trial,
        **_licence_fields(state),
    )


def _privacy_spent(state: LedgerState) -> dict[str, dict[str, float]]:
    """An absent member may have spent more than it last said, so it is given all that the terms allow."""
    assert state.settled
    if not (keys := state.terms.privacy):
        return {}
    spent = {name: said.model_dump() for name, said in state.settled.privacy.items()}
    for name, absence in state.absent.items():
        if absence.phase == phases.AGREE.name:
            spent[name] = {"epsilon": 0.0, "delta": 0.0}
        elif absence.precedes_preview or not absence.withdraws:
            spent[name] = {"epsilon": keys.epsilon, "delta": keys.delta}
    return dict(sorted(spent.items()))


def _absent_member(state: LedgerState, name: str) -> AbsentMember:
    absence, is_seller = state.absent[name], name in state.cleared.trained
    forfeited = sum(map(money.units_in, state.forfeits.get(name, {}).values()))
    return AbsentMember(
        phase=absence.phase,
        round=absence.round,
        cause=absence.cause,
        waited=absence.waited,
        time=absence.time,
        served=attendance.rounds_served(state, name) if is_seller else None,
        rounds=attendance.rounds_in_all(state) if is_seller else None,
        forfeited=money.to_decimal(forfeited, state.terms.rules.decimals),
    )


@money.exactly()
def spent_and_earned(state: LedgerState) -> dict[str, tuple[Decimal, Decimal]]:
    """The two sides of each member's payment. Under a rule with one pot, a bid is spent unless forfeited."""
    bids = {name: Decimal(bid) for name, bid in state.written_bids.items()}
    if (transfers := state.billed.transfers) is None:
        forfeits = state.forfeits.values()
        spent = {
            name: bid - sum(Decimal(kept.get(name, 0)) for kept in forfeits) for name, bid in bids.items()
        }
    else:
        spent = {
            name: sum(map(Decimal, transfers.get(name, {}).values()), 0 * bid) for name, bid in bids.items()
        }
    return {name: (out, out - Decimal(state.payments[name])) for name, out in spent.items()}


def fees_in(state: LedgerState) -> dict[str, Decimal]:
    """What each member owes the operator, which is no part of its payment."""
    rules, sides = state.terms.rules, spent_and_earned(state)
    fees = {name: rules.fee_on(max(0, money.units_in(f"{earned:f}"))) for name, (_, earned) in sides.items()}
    return {name: money.to_decimal(fee, rules.decimals) for name, fee in fees.items()}


def _licence_fields(state: LedgerState) -> dict[str, Any]:
    """The fields of a result that say who is licensed and at what cost. A free market has them too."""
    rules, cleared, sides = state.terms.rules, state.cleared, spent_and_earned(state)
    return {
        "limits": {name: Decimal(limit) for name, limit in (cleared.limits or state.written_bids).items()},
        "spent": {name: spent for name, (spent, _) in sides.items()},
        "fees": fees_in(state),
        "price": Decimal(cleared.price or money.format_units(0, rules.decimals)),
        "licensed": list(cleared.took_part),
    }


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
    models, metrics = scored_models(state), scored_metrics(state.terms, state.agreed.data_schema)
    return {
        name: {model: known.get(name, {}).get(model) or dict.fromkeys(metrics) for model in models}
        | {model: scores for model, scores in known.get(name, {}).items() if model == BASELINE}
        for name in state.terms.members
        if name in known or name in state.withdrawn or name in state.absent
    }


def cost(state: LedgerState) -> Cost:
    """The cost of the phases recorded so far."""
    unit = state.appraisal_rounds[0].reference_examples * state.terms.rounds
    of_networks = [phase for phase in phases.PHASES if phase.label and phase is not phases.BOOST]
    work = {phase.label: state.work.get(phase.name, []) for phase in of_networks}
    every = [*chain(*state.work.values())]
    return {
        **{label: sum(each.trained for each in done) / unit for label, done in work.items()},
        "scoring": sum(each.scored for each in every) / unit,
        "bytes": Traffic(
            sent=sum(each.sent for each in every), received=sum(each.received for each in every)
        ),
    }


def result_file(summary: Summary) -> str:
    return summary.model_dump_json(indent=2) + "\n"
