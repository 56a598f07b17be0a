"""In-run appraisal (after Wang et al. 2024): an update is credited for pointing toward a member's lower loss.

Benefit is a weighted mean of `mechanism.credit` over a pilot's rounds. In a round from the model w to w′,
each member's validation gradient is taken at (w + w′)/2, with its own offsets added to the outputs.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, bounded, server_update
from alphatune.coordinator.appraisal.reference import AppraisalState, ReferenceRound, sound_update
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.divergence import diverged
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.stopping import Stopping, take_in
from alphatune.mechanism import credit
from alphatune.mechanism.vectors import Vector
from alphatune.methods import appraisal_of, settled_rounds
from alphatune.protocol.codec import Array
from alphatune.protocol.messages import PilotGradient, Train
from alphatune.protocol.model import Update, blend
from alphatune.records.entries import Pilots
from alphatune.records.ledger import Entry

_DIGITS = 6
"""Benefit is recorded to so many significant digits, which is far more than its error supports."""


class PilotState(AppraisalState):
    """`servers` holds the pilots, and once they have ended only the first."""

    benefit: Array
    """The sums so far, by pilot, helper and member helped."""
    members: tuple[str, ...] = ()
    """Whose sums those are."""
    steps: tuple[tuple[Array, ...], ...] = ()
    """The last few steps of each pilot, with the latest first."""
    stopping: Stopping | None = None


def appraise_round(context: RunContext, exchange: Exchange, state: PilotState | None, t: int) -> Step:
    terms, reference, last = context.terms, ReferenceRound(context), settled_rounds(context.terms)[-1]
    state = state or _start(context)
    updates = _train(context, exchange, state.servers, reference, are_pilots=t <= last)
    weights = context.rows_for_sale if t <= last else context.rows
    servers = [_stepped(context, weights, *pair) for pair in zip(state.servers, updates, strict=True)]
    if t > last:
        return _fedavg_round(context, exchange, reference, servers[0], state.stopping, t)
    there = np.isin(state.members, terms.members)
    benefit = state.benefit[:, there][:, :, there]
    if context.may_ask_gradients:
        gradients = _gradients(context, exchange, state.servers, servers, t)
        benefit = benefit + credit.round_weights(last)[t - 1] * _credit(state, updates, gradients)
    entries = reference.entries(exchange, t)
    if t < last:
        steps = _steps(state, servers)
        return Step(
            entries, PilotState(servers=tuple(servers), benefit=benefit, members=terms.members, steps=steps)
        )
    written = f"{{:.{_DIGITS}g}}".format
    rounded = [[[*map(float, map(written, row.tolist()))] for row in matrix] for matrix in benefit]
    return Step(
        [Pilots(benefit=rounded).entry(t), *entries], PilotState(servers=(servers[0],), benefit=np.zeros(0))
    )


def cost(context: RunContext) -> Cost:
    terms, n = context.terms, len(context.terms.members)
    pilots, last = terms.appraisal.folds, settled_rounds(terms)[-1]
    later = appraisal_of(terms).rounds(terms) - last
    sample = 1 if terms.training.steps else terms.appraisal.sample
    runs = (pilots * last * sample + later) / terms.rounds
    return Cost(
        runs,
        n * (4 * pilots * last + (2 + terms.training.early_stopping) * later),
        context.workloads.appraisal.models_held,
        models_sent=2 * pilots * last + (1 + terms.training.early_stopping) * later,
        models_returned=n * (2 * pilots * last + later),
        models_spared=n * (pilots * (last - 1) + terms.training.early_stopping * later),
    )


def _fedavg_round(
    context: RunContext,
    exchange: Exchange,
    reference: ReferenceRound,
    server: ServerState,
    stopping: Stopping | None,
    t: int,
) -> Step:
    """The end of a round after the pilots. FedAvg stops early as tuning does, with a say for each row."""
    terms, scores = context.terms, list[Entry]()
    if terms.training.early_stopping:
        stopping, scores = take_in(terms, exchange, stopping, server.model, context.rows)
        if t == terms.rounds:
            server, stopping = ServerState(model=stopping.best), None
    state = PilotState(servers=(server,), benefit=np.zeros(0), stopping=stopping)
    return Step([*scores, *reference.entries(exchange, t)], state)


def _start(context: RunContext) -> PilotState:
    pilots, n = context.terms.appraisal.folds, len(context.terms.members)
    servers = tuple(ServerState(model=context.spec.initial_for(pilot)) for pilot in range(pilots))
    return PilotState(
        servers=servers, benefit=np.zeros((pilots, n, n)), members=context.terms.members, steps=((),) * pilots
    )


def _train(
    context: RunContext,
    exchange: Exchange,
    servers: Sequence[ServerState],
    reference: ReferenceRound,
    are_pilots: bool,
) -> list[list[Update]]:
    """Each member's update to each run, by run and then in name order."""
    requests = {
        name: {
            index: Train(model=run.model, pilot=index if are_pilots else None)
            for index, run in enumerate(servers)
        }
        for name in context.terms.members
    }
    updates: list[list[Update]] = [[] for _ in servers]
    for index, answered in exchange.ask(requests):
        updates[index].append(sound_update(context, answered, servers[index].model))
        if not index:
            reference.note(answered)
    return updates


def _stepped(
    context: RunContext, weights: Mapping[str, int], server: ServerState, updates: Sequence[Update]
) -> ServerState:
    """A member with no rows for sale has no weight, and has trained on all its rows."""
    settings, mean = context.terms.training.hyperparameters(), WeightedMean()
    efforts = {name: settings.effort(rows or context.rows[name]) for name, rows in weights.items()}
    server, within = bounded(server, dict(zip(weights, updates, strict=True)), efforts)
    for name, update in within.items():
        mean.add(update, weights[name])
    return server_update(server, mean.mean(), context.terms.training)


def _gradients(
    context: RunContext,
    exchange: Exchange,
    before: Sequence[ServerState],
    after: Sequence[ServerState],
    t: int,
) -> list[list[Vector]]:
    """Each member's validation gradient halfway through each pilot's step, by pilot and then by name."""
    requests = {
        pilot: PilotGradient(model=blend(old.model, new.model, 0.5), pilot=pilot)
        for pilot, (old, new) in enumerate(zip(before, after, strict=True))
    }
    gradients: list[list[Vector]] = [[] for _ in before]
    for pilot, answered in exchange.ask(dict.fromkeys(context.terms.members, requests)):
        if (gradient := answered.answer.gradient) is None:
            where = f"on the validation rows of {answered.member} in round {t}"
            raise diverged(
                f"training diverged, and a pilot has no finite loss {where}", context.terms.training
            )
        gradients[pilot].append(gradient)
    return gradients


def _credit(
    state: PilotState, updates: Sequence[Sequence[Update]], gradients: Sequence[Sequence[Vector]]
) -> Vector:
    """One round's credit, by pilot, helper and member helped."""
    earned = [
        credit.of_round(
            [update.delta for update in own], at_members, [*steps[:1], run.model.parameters, *steps[1:]]
        )
        for own, at_members, run, steps in zip(updates, gradients, state.servers, state.steps, strict=True)
    ]
    return np.stack(earned)


def _steps(before: PilotState, after: Sequence[ServerState]) -> tuple[tuple[Array, ...], ...]:
    return tuple(
        (new.model.parameters - old.model.parameters, *earlier)[: credit.STEPS_KEPT]
        for old, new, earlier in zip(before.servers, after, before.steps, strict=True)
    )
