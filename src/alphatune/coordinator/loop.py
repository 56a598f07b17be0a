"""The order of a market: agree, appraise, bid, tune, settle.

The books say what comes next and the checkpoint holds the models, so starting and resuming are the same.
"""

import secrets
from collections.abc import Callable

from alphatune.coordinator.appraisal import first_order, retraining
from alphatune.coordinator.appraisal.reference import AppraisalState
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import halving, steering
from alphatune.errors import InputError, RunError, VerificationError
from alphatune.mechanism import money
from alphatune.protocol.codec import Value
from alphatune.protocol.federation import Withheld
from alphatune.protocol.messages import Commit, Reveal, ScoreAllMetrics, TrainAlone
from alphatune.protocol.model import Model
from alphatune.records import files
from alphatune.records.entries import Appraised, Bidding, Opened, Settled, Voided
from alphatune.records.ledger import sha256
from alphatune.records.state import LedgerState
from alphatune.records.store import RunStore
from alphatune.records.verification import check_model
from alphatune.terms.difference import differences

Progress = Callable[[str, int, int], None]
"""Told a phase, how much of it is done, and how much there is."""


def appraise(context: RunContext, store: RunStore, progress: Progress) -> None:
    """Everything that comes before the bids."""
    state, terms = store.state, context.terms
    require_not_void(state)
    if not state.head.lines:
        _commit(store, _open(context))
    method = first_order if terms.appraisal.method == "first-order" else retraining
    for t in range(len(state.appraisal_rounds) + 1, terms.rounds + 1):
        progress("appraise", t - 1, terms.rounds)
        _commit(store, method.appraise_round(context, store.checkpointed(AppraisalState), t))
        progress("appraise", t, terms.rounds)
    if not state.appraised:
        _commit(store, _preview(context, _state(store, AppraisalState).servers[0].model, progress))


def trade(context: RunContext, store: RunStore, progress: Progress) -> None:
    """Bids, tuning and settlement, on a finished appraisal."""
    state, terms = store.state, context.terms
    if not state.market:
        store.commit([Bidding(terms=terms).entry()])
    if not state.commitments:
        _commit(store, _seal_bids(context, state))
    if not state.bids:
        _commit(store, _open_bids(context, state))
    require_not_void(state)
    by_halving = terms.tuning.method == "halving"
    for t in range(len(state.tuning_rounds) + 1, terms.rounds + 1):
        progress("tune", t - 1, terms.rounds)
        influence = state.influence[t - 1]
        if by_halving:
            _commit(
                store, halving.tune_round(context, store.checkpointed(halving.HalvingState), t, influence)
            )
        else:
            _commit(
                store, steering.tune_round(context, store.checkpointed(steering.SteeringState), t, influence)
            )
        progress("tune", t, terms.rounds)
    if not state.settled:
        tuned = _state(store, halving.HalvingState) if by_halving else _state(store, steering.SteeringState)
        _commit(store, _settle(context, state, _fedavg(context, store), tuned.model))


def void(store: RunStore, reason: str) -> None:
    store.commit([Voided(reason=reason).entry(store.state.round)])


def require_not_void(state: LedgerState) -> None:
    if state.voided:
        raise RunError(f"the market is void, so nobody pays: {state.voided.reason}")


def require_match(context: RunContext, state: LedgerState, where: str, *, whole_terms: bool) -> None:
    """Refuse records that were made with other data, or with terms that differ where they must not."""
    if not state.head.lines:
        return
    was, now = (
        terms.model_dump(mode="json") if whole_terms else terms.appraisal_binding()
        for terms in (state.terms, context.terms)
    )
    changes = [f"{key} was {old} and is now {new}" for key, old, new in differences(was, now)]
    theirs, ours = state.agreed, context.agreed
    if not changes:
        changed = [name for name in ours.rows if theirs.fingerprints[name] != ours.fingerprints[name]]
        changes = [f"the data of {name} has changed" for name in changed]
    if not changes and state.keys != context.keys:
        changes = ["the members' keys differ; a market runs wholly on one machine or wholly deployed"]
    if not changes and (theirs.data_schema, theirs.network, theirs.initial) != (
        ours.data_schema,
        ours.network,
        ours.initial,
    ):
        changes = ["the schema, the network or its initial weights have changed"]
    if changes:
        raise InputError(*(f"{where} was made for another market: {change}" for change in changes))


def _commit(store: RunStore, step: Step) -> None:
    store.commit(step.entries, step.state, step.outputs)


def _state(store: RunStore, kind: type[Value]) -> Value:
    if state := store.checkpointed(kind):
        return state
    raise VerificationError(f"{store.folder / files.CHECKPOINT} does not hold the models of this run")


def _fedavg(context: RunContext, store: RunStore) -> Model:
    content = (store.folder / files.FEDAVG).read_bytes()
    check_model(files.FEDAVG, content, store.state)
    return context.spec.restore(content)


def _open(context: RunContext) -> Step:
    opened = Opened(terms=context.terms, nonce=secrets.token_hex(16), keys=dict(context.keys))
    schema = context.agreed.data_schema.model_dump_json(indent=2).encode()
    return Step([opened.entry(), context.agreed.entry()], outputs={files.SCHEMA: schema})


def _preview(context: RunContext, reference: Model, progress: Progress) -> Step:
    members, exchange = context.terms.members, Exchange(context.federation, "solo")
    progress("solo", 0, len(members))
    for done, _ in enumerate(exchange.ask_all(members, TrainAlone(model=context.spec.initial)), start=1):
        progress("solo", done, len(members))
    previews = list(
        exchange.ask_all(members, ScoreAllMetrics(split="validation", models={"fedavg": reference}))
    )
    exported = context.spec.export(reference)
    record = Appraised(work=exchange.work, fedavg=sha256(exported))
    return Step([*(a.entry() for a in previews), record.entry()], outputs={files.FEDAVG: exported})


def _seal_bids(context: RunContext, state: LedgerState) -> Step:
    answers = Exchange(context.federation, "bid").ask_all(
        context.terms.members, Commit(market=str(state.market))
    )
    return Step([answered.entry() for answered in answers])


def _open_bids(context: RunContext, state: LedgerState) -> Step:
    """Bids may have been seen by now, so a commitment that is not opened ends the market for good."""
    request = Reveal(market=str(state.market), commitments=state.commitments)
    try:
        answers = list(Exchange(context.federation, "bid").ask_all(context.terms.members, request))
    except Withheld as error:
        return Step([Voided(reason=str(error)).entry()])
    for answered in answers:
        name, bid = answered.member, answered.answer
        try:
            money.parse(bid.amount, context.terms.rules.decimals)
            if bid.commitment(request.market, name) != state.commitments[name]:
                raise ValueError("it differs from the commitment")
        except ValueError as error:
            return Step([Voided(reason=f"the bid of {name} was refused: {error}").entry()])
    return Step([answered.entry() for answered in answers])


def _settle(context: RunContext, state: LedgerState, fedavg: Model, delivered: Model) -> Step:
    exchange = Exchange(context.federation, "settle")
    request = ScoreAllMetrics(split="test", models={"fedavg": fedavg, "delivered": delivered})
    entries = [answered.entry() for answered in exchange.ask_all(context.terms.members, request)]
    exported = context.spec.export(delivered)
    record = Settled(work=exchange.work, model=sha256(exported), payments=state.payments)
    return Step([*entries, record.entry()], outputs={files.MODEL: exported})
