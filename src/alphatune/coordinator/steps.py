"""The coordinator's step in each phase of a market."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from alphatune.coordinator import divergence
from alphatune.coordinator.appraisal import appraiser_for
from alphatune.coordinator.boosting import rounds as boosting
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import TUNERS, Tuner
from alphatune.coordinator.tuning.local_round import Roles
from alphatune.errors import VerificationError
from alphatune.methods import appraisal_of
from alphatune.protocol.codec import Value
from alphatune.protocol.federation import MembersAbsent, Silence
from alphatune.protocol.messages import (
    Answer,
    Bid,
    Commit,
    Personalise,
    Request,
    Reveal,
    ScoreAllMetrics,
    SharedModels,
    TrainAlone,
)
from alphatune.records import attendance, files, phases
from alphatune.records.bodies import opened_offer
from alphatune.records.boosting import summands
from alphatune.records.entries import Absent, Appraised, Bidding, Opened, Personalised, Settled
from alphatune.records.files import sha256
from alphatune.records.shared_models import read_model
from alphatune.records.state import LedgerState, Phase
from alphatune.records.store import RunStore

Progress = Callable[[str, int, int], None]
"""It is told a phase's name, how much of the phase is done, and how much there is."""


@dataclass(frozen=True)
class StepContext:
    """What a step is given. It reads the store, and only the loop writes to it."""

    run: RunContext
    store: RunStore
    progress: Progress

    @property
    def state(self) -> LedgerState:
        return self.store.state

    @property
    def members(self) -> Sequence[str]:
        """Whom the phase under way asks."""
        assert self.state.phase
        return self.state.phase.members(self.state)

    def exchange(self) -> Exchange:
        assert self.state.phase
        return Exchange(self.run.federation, self.state.phase, self.state.round)

    def checkpointed(self, kind: type[Value]) -> Value:
        """The state that the step before must have left."""
        if state := self.store.checkpointed(kind):
            return state
        raise VerificationError(
            f"{self.store.folder / files.CHECKPOINT} does not hold the models of this run. "
            "Restore the whole directory from a backup, or run into a new directory"
        )


def open_market(context: StepContext) -> Step:
    run = context.run
    opened = Opened(terms=run.terms, nonce=secrets.token_hex(16), keys=dict(run.keys))
    schema = run.agreed.data_schema.model_dump_json(indent=2).encode()
    absent = [Absent.now(run.missed).entry(1)] if run.missed else []
    return Step([opened.entry(), run.agreed.entry(), *absent], outputs={files.SCHEMA: schema})


def appraise(context: StepContext) -> Step:
    run, t, exchange = context.run.among(context.state.present), context.state.round, context.exchange()
    method, run = appraiser_for(run.terms), replace(run, may_ask_gradients=_may_ask_gradients(context))
    step = method.step(run, exchange, context.checkpointed(method.state) if t > 1 else None, t)
    if t in appraisal_of(run.terms).credited_rounds(run.terms):
        divergence.require_stable_runs(run, exchange.training_losses.values(), t)
    return step


def preview(context: StepContext) -> Step:
    """Each member trains alone, and scores that and the reference on its validation rows."""
    spec, members, exchange = context.run.spec, context.members, context.exchange()
    reference = context.checkpointed(appraiser_for(context.run.terms).state).servers[0].model
    requests: list[Request[Answer]] = [TrainAlone(model=spec.initial)]
    if context.run.terms.personal.enabled:
        requests.append(Personalise(models={"fedavg": reference}))
    _train_at_home(context, exchange, [dict.fromkeys(members, request) for request in requests])
    request = ScoreAllMetrics(split="validation", models={"fedavg": reference})
    answers = list(exchange.ask_all(members, request))
    divergence.require_sound_model(
        context.run, "fedavg", answers, context.run.rows, _curve(context, "fedavg")
    )
    exported = spec.export(reference)
    record = Appraised(work=exchange.work, fedavg=sha256(exported))
    return Step([*(a.entry() for a in answers), record.entry()], outputs={files.FEDAVG: exported})


def offer(context: StepContext) -> Step:
    return Step([Bidding(terms=context.run.terms, trial=context.run.is_trial).entry()])


def commit(context: StepContext) -> Step:
    answers = context.exchange().ask_all(context.members, Commit(market=str(context.state.market)))
    return Step([answered.entry() for answered in answers])


def reveal(context: StepContext) -> Step:
    """The openings enter the ledger together. One that differs from its commitment has not opened it."""
    state = context.state
    request = Reveal(market=str(state.market), commitments=state.commitments)
    answers = list(context.exchange().ask_all(context.members, request))
    if unopened := [each.member for each in answers if not _opens(state, each.member, each.answer)]:
        raise MembersAbsent(dict.fromkeys(unopened, Silence(cause="not-opened")))
    return Step([answered.entry() for answered in answers])


def clear(context: StepContext) -> Step:
    """The ledger's reader applied the rule when the last bid was opened."""
    return Step([context.state.cleared.entry()])


def tune(context: StepContext) -> Step:
    run, state, t = context.run, context.state, context.state.round
    method = _tuner(context)
    roles = Roles(
        members=run.terms.members,
        trainers={name: run.rows[name] for name in attendance.trainers(state)},
        influence=attendance.influence(state, state.influence[t - 1]),
        steers=bool(attendance.licensed(state)) and _may_ask_gradients(context),
    )
    return method.step(
        run, context.exchange(), context.checkpointed(method.state) if t > 1 else None, t, roles
    )


def boost(context: StepContext) -> Step:
    run, state, exchange = context.run, context.state, context.exchange()
    trainers, before = summands(state), _tuned(context)
    if state.round == 1:
        before = boosting.start(run, exchange, before.model, trainers, state.cleared.took_part)
    influence = attendance.influence(state, state.cleared.influence)
    return boosting.boost_round(run, exchange, before, state.round, trainers, influence)


def personalise(context: StepContext) -> Step:
    """Each member that took part fine-tunes the delivered model. All tuned the free one before the bids."""
    exchange, held = context.exchange(), _shared_models(context)
    _train_at_home(context, exchange, [{name: Personalise(models=held[name]) for name in context.members}])
    return Step([Personalised(work=exchange.work).entry()], _tuned(context))


def settle(context: StepContext) -> Step:
    state, exchange, held = context.state, context.exchange(), _shared_models(context)
    requests = {name: {None: ScoreAllMetrics(split="test", models=held[name])} for name in context.members}
    answers = [answered for _, answered in exchange.ask(requests)]
    if state.tuning_rounds:
        # FedEx's curve includes settings that it tried and dropped, so a leap in it proves nothing.
        curve = () if state.terms.training.searched else _curve(context, "delivered")
        divergence.require_sound_model(
            context.run, "delivered", answers, state.tuning_rounds[-1].weights, curve
        )
    delivered = held[state.cleared.took_part[0]]["delivered"] if state.cleared.took_part else None
    outputs = {files.MODEL: context.run.spec.export(delivered)} if delivered else {}
    record = Settled(
        work=exchange.work,
        model=sha256(outputs[files.MODEL]) if outputs else None,
        payments=state.payments,
        privacy=state.spent | {a.member: a.answer.spent for a in answers if a.answer.spent},
        time=datetime.now(UTC).replace(microsecond=0),
    )
    return Step([*(a.entry() for a in answers), record.entry()], outputs=outputs)


def _opens(state: LedgerState, name: str, bid: Bid) -> bool:
    try:
        opened_offer(state.terms, name, bid)
    except ValueError:
        return False
    return bid.commitment(str(state.market), name) == state.commitments[name]


def _may_ask_gradients(context: StepContext) -> bool:
    """A private member may have given this round's gradient before an absence, and another would cost more.

    Its training is asked for with the same model as before, and so costs nothing.
    """
    return not (context.state.terms.privacy and attendance.is_retaken(context.state))


def _train_at_home(
    context: StepContext, exchange: Exchange, passes: Sequence[Mapping[str, Request[Answer]]]
) -> None:
    """Ask each pass in turn, since a later one builds on the files of an earlier. Progress counts members."""
    assert context.state.phase
    name, total = context.state.phase.name, len(context.members)
    answers = (a for requests in passes for a in exchange.ask({k: {None: r} for k, r in requests.items()}))
    context.progress(name, 0, total)
    for done, _ in enumerate(answers, start=1):
        context.progress(name, done // len(passes), total)


def _curve(context: StepContext, model: str) -> Iterable[float]:
    return context.state.curves.get(f"{model} training loss", {}).values()


def _tuner(context: StepContext) -> Tuner:
    return TUNERS[context.run.terms.tuning.method]


def _tuned(context: StepContext) -> Any:
    """What tuning or boosting left, or None if nobody trained, as when a newcomer buys an earlier model."""
    if context.state.boosting_rounds:
        return context.checkpointed(boosting.BoostingState)
    return context.checkpointed(_tuner(context).state) if context.state.cleared.trained else None


def _shared_models(context: StepContext) -> dict[str, SharedModels]:
    """The finished models that each member may be sent. Only the licensed get the delivered one."""
    content = read_model(context.store.folder, files.FEDAVG, context.state)
    free: SharedModels = {"fedavg": context.run.spec.restore(content)}
    held = dict.fromkeys(context.members, free)
    if took_part := context.state.cleared.took_part:
        model = tuned.model if (tuned := _tuned(context)) else context.run.spec.earlier()
        held |= dict.fromkeys(took_part, free | {"delivered": model})
    return held


STEPS: Mapping[Phase, Callable[[StepContext], Step]] = {
    phases.OPEN: open_market,
    phases.APPRAISE: appraise,
    phases.SOLO: preview,
    phases.OFFER: offer,
    phases.COMMIT: commit,
    phases.REVEAL: reveal,
    phases.CLEAR: clear,
    phases.TUNE: tune,
    phases.BOOST: boost,
    phases.PERSONAL: personalise,
    phases.SETTLE: settle,
}
"""The agreement has no step of its own, since it is recorded together with the opening."""
