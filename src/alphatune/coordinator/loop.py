"""The coordinator's one loop, which takes the step that the ledger shows to be due.

The ledger says what comes next and the checkpoint holds the models, so starting and resuming are the same.
"""

from dataclasses import replace

from alphatune.coordinator.context import RunContext
from alphatune.coordinator.steps import STEPS, Progress, StepContext
from alphatune.errors import RunError
from alphatune.records import phases
from alphatune.records.entries import Voided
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
        phase, t = state.phase, state.round
        if phase.has_rounds:
            progress(phase.name, t - 1, phase.steps(state))
        with recorder.step():
            step = STEPS[phase](StepContext(context, store, progress))
            entries = recorder.conclude(step.entries)
        store.commit(entries, step.state, step.outputs)
        if phase.has_rounds:
            progress(phase.name, t, phase.steps(state))
    require_not_void(state)


def void(store: RunStore, reason: str) -> None:
    store.commit([Voided(reason=reason).entry(store.state.round)])


def require_not_void(state: LedgerState) -> None:
    if state.voided:
        raise RunError(f"the market is void, so nobody pays: {state.voided.reason}")
