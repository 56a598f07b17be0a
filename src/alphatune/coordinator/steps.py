"""The coordinator's step in each phase that opens, trains or settles a market."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from alphatune.coordinator import divergence
from alphatune.coordinator.appraisal import appraiser_for
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import TUNERS, Tuner
from alphatune.coordinator.tuning.local_round import Roles
from alphatune.errors import VerificationError
from alphatune.protocol.codec import Value
from alphatune.protocol.messages import (
    Answer,
    Personalise,
    Request,
    ScoreAllMetrics,
    SharedModels,
    TrainAlone,
)
from alphatune.records import files
from alphatune.records.entries import Appraised, Opened, Personalised, Settled
from alphatune.records.ledger import sha256
from alphatune.records.shared_models import read_model
from alphatune.records.state import LedgerState
from alphatune.records.store import RunStore

Progress = Callable[[str, int, int], None]
"""It is told a phase's name, how much of the phase is done, and how much there is."""


@dataclass(frozen=True)
class Turn:
    """What a step is given. It reads the store, and only the loop writes to it."""

    context: RunContext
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
        return Exchange(self.context.federation, self.state.phase, self.state.round)

    def checkpointed(self, kind: type[Value]) -> Value:
        """The state that the step before must have left."""
        if state := self.store.checkpointed(kind):
            return state
        raise VerificationError(
            f"{self.store.folder / files.CHECKPOINT} does not hold the models of this run. "
            "Restore the whole directory from a backup, or run into a new directory"
        )


def open_market(turn: Turn) -> Step:
    context = turn.context
    opened = Opened(terms=context.terms, nonce=secrets.token_hex(16), keys=dict(context.keys))
    schema = context.agreed.data_schema.model_dump_json(indent=2).encode()
    return Step([opened.entry(), context.agreed.entry()], outputs={files.SCHEMA: schema})


def appraise(turn: Turn) -> Step:
    context, terms, t, exchange = turn.context, turn.context.terms, turn.state.round, turn.exchange()
    method = appraiser_for(terms)
    step = method.step(context, exchange, turn.checkpointed(method.state) if t > 1 else None, t)
    if t in terms.appraisal.facts.credited_rounds(terms):
        divergence.require_stable_runs(context, exchange.training_losses.values(), t)
    return step


def preview(turn: Turn) -> Step:
    """Each member trains alone, and scores that and the reference on its validation rows."""
    spec, members, exchange = turn.context.spec, turn.members, turn.exchange()
    reference = turn.checkpointed(appraiser_for(turn.context.terms).state).servers[0].model
    requests: list[Request[Answer]] = [TrainAlone(model=spec.initial)]
    if turn.context.terms.personal.enabled:
        requests.append(Personalise(models={"fedavg": reference}))
    _train_at_home(turn, exchange, [dict.fromkeys(members, request) for request in requests])
    request = ScoreAllMetrics(split="validation", models={"fedavg": reference})
    answers = list(exchange.ask_all(members, request))
    divergence.require_sound_model(turn.context, "fedavg", answers, turn.context.rows, _curve(turn, "fedavg"))
    exported = spec.export(reference)
    record = Appraised(work=exchange.work, fedavg=sha256(exported))
    return Step([*(a.entry() for a in answers), record.entry()], outputs={files.FEDAVG: exported})


def tune(turn: Turn) -> Step:
    context, state, t = turn.context, turn.state, turn.state.round
    method, rows, influence = _tuner(turn), context.rows, state.influence[t - 1]
    roles = Roles(
        members=context.terms.members,
        trainers={name: rows[name] for name in state.cleared.trained},
        influence={name: influence[name] for name in turn.members},
        share=context.agreed.share,
    )
    return method.step(context, turn.exchange(), turn.checkpointed(method.state) if t > 1 else None, t, roles)


def personalise(turn: Turn) -> Step:
    """Each member that took part fine-tunes the delivered model. All tuned the free one before the bids."""
    exchange, held = turn.exchange(), _shared_models(turn)
    _train_at_home(turn, exchange, [{name: Personalise(models=held[name]) for name in turn.members}])
    return Step([Personalised(work=exchange.work).entry()], turn.checkpointed(_tuner(turn).state))


def settle(turn: Turn) -> Step:
    state, exchange, held = turn.state, turn.exchange(), _shared_models(turn)
    requests = {name: {None: ScoreAllMetrics(split="test", models=held[name])} for name in turn.members}
    answers = [answered for _, answered in exchange.ask(requests)]
    if state.tuning_rounds:
        # FedEx's curve includes settings that it tried and dropped, so a leap in it proves nothing.
        curve = () if state.terms.training.searched else _curve(turn, "delivered")
        divergence.require_sound_model(
            turn.context, "delivered", answers, state.tuning_rounds[-1].weights, curve
        )
    delivered = held[state.cleared.took_part[0]]["delivered"] if state.cleared.took_part else None
    outputs = {files.MODEL: turn.context.spec.export(delivered)} if delivered else {}
    record = Settled(
        work=exchange.work,
        model=sha256(outputs[files.MODEL]) if outputs else None,
        payments=state.payments,
        privacy=state.spent | {a.member: a.answer.spent for a in answers if a.answer.spent},
        time=datetime.now(UTC).replace(microsecond=0) if state.format.records_clearing else None,
    )
    return Step([*(a.entry() for a in answers), record.entry()], outputs=outputs)


def _train_at_home(turn: Turn, exchange: Exchange, passes: Sequence[Mapping[str, Request[Answer]]]) -> None:
    """Ask each pass in turn, since a later one builds on the files of an earlier. Progress counts members."""
    assert turn.state.phase
    name, total = turn.state.phase.name, len(turn.members)
    answers = (a for requests in passes for a in exchange.ask({k: {None: r} for k, r in requests.items()}))
    turn.progress(name, 0, total)
    for done, _ in enumerate(answers, start=1):
        turn.progress(name, done // len(passes), total)


def _curve(turn: Turn, model: str) -> Iterable[float]:
    return turn.state.curves.get(f"{model} training loss", {}).values()


def _tuner(turn: Turn) -> Tuner:
    return TUNERS[turn.context.terms.tuning.method]


def _shared_models(turn: Turn) -> dict[str, SharedModels]:
    """The finished models that each member may be sent. Only those who took part get the delivered one."""
    content = read_model(turn.store.folder, files.FEDAVG, turn.state)
    free: SharedModels = {"fedavg": turn.context.spec.restore(content)}
    held = dict.fromkeys(turn.members, free)
    if took_part := turn.state.cleared.took_part:
        tuned = turn.checkpointed(_tuner(turn).state)
        held |= dict.fromkeys(took_part, free | {"delivered": tuned.model})
    return held
