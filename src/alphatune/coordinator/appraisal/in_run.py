"""In-run appraisal (after Wang et al. 2024): each update is credited with how fast it lowers a member's loss.

In each round of each pilot, with updates Δ, from the model w to w′:

    benefit[i][k] −= ⟨g_k, Δ_i⟩

g_k is the gradient of k's validation loss at (w + w′)/2, with k's own offsets added to the outputs.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from threadpoolctl import ThreadpoolController

from alphatune.coordinator.aggregation import ServerState, WeightedMean, length, server_update
from alphatune.coordinator.appraisal.reference import AppraisalState, ReferenceRound, sound_update
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.divergence import diverged
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.stopping import Stopping, take_in
from alphatune.mechanism import cheating
from alphatune.mechanism.vectors import Vector
from alphatune.methods import appraisal_of, settled_rounds
from alphatune.protocol.codec import Array
from alphatune.protocol.messages import PilotGradient, Train
from alphatune.protocol.model import Update, blend, dot
from alphatune.records.entries import Pilots
from alphatune.records.ledger import Entry

_BLAS = ThreadpoolController()
_DIGITS = 6
"""Benefit is recorded to so many significant digits, which is far more than its error supports."""


class PilotState(AppraisalState):
    """`servers` holds the pilots, and once they have ended only the first."""

    benefit: Array
    """The sums so far, by pilot, helper and member helped."""
    replayable: tuple[Array, ...] = ()
    """The first pilot's last merged update and last step, which a member could send back as its own."""
    stopping: Stopping | None = None


def appraise_round(context: RunContext, exchange: Exchange, state: PilotState | None, t: int) -> Step:
    terms, reference, last = context.terms, ReferenceRound(context), settled_rounds(context.terms)[-1]
    state = state or _start(context)
    updates = _train(context, exchange, state.servers, reference, are_pilots=t <= last)
    merged = [_merge(context.rows_for_sale if t <= last else context.rows, own) for own in updates]
    servers = [server_update(*pair, terms.training) for pair in zip(state.servers, merged, strict=True)]
    if t > last:
        return _fedavg_round(context, exchange, reference, servers[0], state.stopping, t)
    gradients = _gradients(context, exchange, state.servers, servers, t)
    credit = np.stack([_credit(context, *pair) for pair in zip(updates, gradients, strict=True)])
    seen = {
        "lengths": _lengths(terms.members, updates),
        "novelty": _novelty(terms.members, updates[0], merged[0], state.replayable),
    }
    # Under privacy noise sets an update's length and direction, so neither would show a cheat.
    entries = reference.entries(exchange, t, **({} if terms.privacy else seen))
    benefit, step = state.benefit + credit, servers[0].model.parameters - state.servers[0].model.parameters
    if t < last:
        return Step(
            entries, PilotState(servers=tuple(servers), benefit=benefit, replayable=(merged[0].delta, step))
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
    return PilotState(servers=servers, benefit=np.zeros((pilots, n, n)))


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
            index: Train(
                model=run.model, pilot=index if are_pilots else None, share=context.agreed.share(name)
            )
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


def _merge(weights: Mapping[str, int], updates: Sequence[Update]) -> Update:
    mean = WeightedMean()
    for update, rows in zip(updates, weights.values(), strict=True):
        mean.add(update, rows)
    return mean.mean()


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


def _credit(context: RunContext, updates: Sequence[Update], gradients: Sequence[Vector]) -> Vector:
    """−⟨g_k, Δ_i⟩ as `[i][k]`.

    An epoch's update already grows with the rows, and weighting it again would pay two sellers for merging.
    An update of a fixed number of steps does not grow, so it is weighted.
    """
    deltas, rows = (
        np.stack([update.delta for update in updates], dtype=np.float64),
        [*context.rows_for_sale.values()],
    )
    with _BLAS.limit(limits=1, user_api="blas"):  # BLAS rounds by its thread count.
        credit: Vector = -deltas @ np.stack(gradients, dtype=np.float64).T
    return credit * (np.array(rows) / np.mean(rows))[:, None] if context.terms.training.steps else credit


def _lengths(members: Sequence[str], updates: Sequence[Sequence[Update]]) -> dict[str, float]:
    by_member = zip(members, zip(*updates, strict=True), strict=True)
    return {name: math.fsum(length(update.delta) for update in own) / len(own) for name, own in by_member}


def _novelty(
    members: Sequence[str], updates: Sequence[Update], merged: Update, earlier: Sequence[Vector]
) -> dict[str, float]:
    def cosines(delta: Vector) -> list[float]:
        return [dot(delta, step) / (length(delta) * length(step) or 1.0) for step in earlier]

    of_merge = cosines(merged.delta)
    return {
        name: cheating.novelty(zip(cosines(update.delta), of_merge, strict=True))
        for name, update in zip(members, updates, strict=True)
        if earlier
    }
