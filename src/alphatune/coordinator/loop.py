"""The coordinator's one loop, which takes the step that the ledger shows to be due.

The ledger says what comes next and the checkpoint holds the models, so starting and resuming are the same.
"""

from dataclasses import replace

from alphatune.coordinator.context import RunContext
from alphatune.coordinator.steps import STEPS, Progress, StepContext
from alphatune.errors import RunError
from alphatune.protocol.federation import MembersAbsent, Silence
from alphatune.records import attendance, phases
from alphatune.records.entries import Absent, Voided
from alphatune.records.recorder import RecordedFederation, Recorder
from alphatune.records.shared_models import keep_start
from alphatune.records.state import LedgerState, Phase
from alphatune.records.store import RunStore


def run(context: RunContext, store: RunStore, progress: Progress, before: Phase | None = None) -> None:
    """Take every step that is left, or only those before a phase. Raises `RunError` if the market is void."""
    state, recorder = store.state, Recorder(store.folder, store.state)
    context = replace(context, federation=RecordedFederation(context.federation, recorder))
    if start := context.terms.task.start:
        keep_start(store.folder, start)
    while state.phase and phases.between(state.phase, before):
        if reason := attendance.reason_to_void(state):
            void(store, reason)
        elif missed := _missed(context, state):
            store.commit_between_steps(Absent.now(missed).entry(state.round))
        else:
            _take_step(StepContext(context, store, progress), recorder)
    require_not_void(state)


def _missed(context: RunContext, state: LedgerState) -> dict[str, Silence]:
    """A member that was absent when a run was continued is dropped at the first step that could ask it."""
    if not (state.phase and state.phase.asks_members):
        return {}
    return {name: silence for name, silence in context.missed.items() if name in state.present}


def _take_step(context: StepContext, recorder: Recorder) -> None:
    """If members are absent, nothing of the step is kept but that, and the ledger says what is due next."""
    store, state = context.store, context.state
    assert state.phase
    phase, t = state.phase, state.round
    if phase.has_rounds:
        context.progress(phase.name, t - 1, phase.steps(state))
    try:
        with recorder.step():
            step = STEPS[phase](context)
            entries = recorder.conclude(step.entries)
    except MembersAbsent as absent:
        store.commit_between_steps(Absent.now(absent.members).entry(t))
        return
    store.commit(entries, step.state, step.outputs)
    if phase.has_rounds:
        context.progress(phase.name, t, phase.steps(state))


def void(store: RunStore, reason: str) -> None:
    store.commit([Voided(reason=reason).entry(store.state.round)])


def require_not_void(state: LedgerState) -> None:
    if state.voided:
        raise RunError(f"the market is void, so nobody pays: {state.voided.reason}")
