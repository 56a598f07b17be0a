"""Tuning by steering: one model, whose aggregation weights follow the members' validation gradients."""

import math
from collections.abc import Mapping

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, bounded, length, server_update
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.stopping import Stopping, take_in
from alphatune.coordinator.tuning import local_round
from alphatune.coordinator.tuning.local_round import Roles
from alphatune.frozen import Frozen
from alphatune.mechanism import report_clipping, steering
from alphatune.mechanism.fedex import Policy
from alphatune.mechanism.steering import WeightState
from alphatune.mechanism.vectors import Vector, inner_products
from alphatune.methods.tuning import holds_all_gradients
from alphatune.protocol.messages import ScoreForTuning
from alphatune.protocol.model import Model, Update, blend, dot
from alphatune.records.entries import Curve, TuningRound
from alphatune.records.ledger import Entry
from alphatune.terms import Terms


class SteeringState(Frozen):
    server: ServerState
    policy: Policy
    weight_state: WeightState
    trainers: tuple[str, ...]
    """Whose weights those are."""
    model: Model
    """What would be delivered: the best under early stopping, or else the mean of the last rounds' models."""
    stopping: Stopping | None = None


def tune_round(
    context: RunContext, exchange: Exchange, state: SteeringState | None, t: int, roles: Roles
) -> Step:
    terms, influence = context.terms, roles.influence
    state = state or SteeringState(
        server=ServerState(model=context.spec.start()),
        policy=local_round.start_policy(terms),
        weight_state=steering.start(list(roles.trainers.values())),
        trainers=tuple(roles.trainers),
        model=context.spec.start(),
    )
    updates: dict[str, Update] = {}
    runs = {0: (state.server.model, state.policy)}
    searched = local_round.train(
        terms, exchange, t, runs, roles, lambda _, name, u: updates.update({name: u})
    )
    if not updates and not terms.training.searched:
        raise local_round.all_diverged(terms, t)
    if terms.rules.rule.clips_reports:
        noted, updates = bounded(state.server, updates, searched.efforts[0])
        state = state.model_copy(update={"server": noted})
    weight_state = steering.among(state.weight_state, [name in roles.trainers for name in state.trainers])
    weights = dict(zip(roles.trainers, weight_state.weights, strict=True))
    merge = WeightedMean()
    for name, update in updates.items():
        merge.add(update, weights[name])
    server, reports = state.server, searched.reports
    series = local_round.training_loss(searched.losses[0], context.rows)
    stopping = state.stopping
    if merge.weight:
        merged = merge.mean()
        server = server_update(server, merged, terms.training)
        if roles.steers:
            gradients, noise, scores, entries = _weight_gradients(
                terms, exchange, roles, server.model, updates, merged
            )
            if not (scores or terms.privacy):
                raise local_round.all_diverged(terms, t)
            products = np.einsum("c,ci->i", list(influence.values()), gradients)
            weight_state = steering.steer(weight_state, products, t / terms.rounds, noise)
            reports += entries
            if len(scores) == len(influence):
                series["delivered objective"] = math.fsum(influence[name] * scores[name] for name in scores)
        if terms.training.early_stopping:
            stopping, on_average = take_in(terms, exchange, stopping, server.model, influence)
            reports += on_average
    record = TuningRound(
        work=exchange.work,
        influence=roles.for_everyone(influence),
        weights=roles.for_everyone(weights),
        theta=local_round.theta(terms, searched.policies[0]),
        diverged=tuple(searched.diverged[0]),
    )
    share = steering.share_of_delivery(t, terms.rounds)
    model = stopping.best if stopping else blend(state.model, server.model, share)
    state = SteeringState(
        server=server,
        policy=searched.policies[0],
        weight_state=weight_state,
        trainers=tuple(roles.trainers),
        model=model,
        stopping=stopping,
    )
    return Step([*reports, Curve(series=series).entry(t), record.entry(t)], state)


def cost(context: RunContext) -> Cost:
    n, stops = len(context.terms.members), context.terms.training.early_stopping
    return Cost(
        1,
        (4 + stops) * n * context.terms.rounds,
        context.workloads.tuning.models_held,
        models_sent=(1 + stops) * context.terms.rounds,
        models_returned=2 * n * context.terms.rounds,
        models_spared=(1 + stops) * n * (context.terms.rounds - 1),
    )


def _weight_gradients(
    terms: Terms,
    exchange: Exchange,
    roles: Roles,
    model: Model,
    updates: Mapping[str, Update],
    merged: Update,
) -> tuple[Vector, float, dict[str, float], list[Entry]]:
    """g[c][i] = ⟨∇_c, Δ_i − d⟩, the gradient of c's score in i's weight. It is zero if Δ_i was left out.

    The number beside g is the deviation of the noise on the weighted sum of its rows. A private gradient is
    nearly all noise, so the size of its coordinates gives that.
    """
    gradients, scores, entries = np.zeros((len(roles.influence), len(roles.trainers))), {}, []
    deltas = [updates.get(name, merged).delta for name in roles.trainers]
    held: dict[int, Vector] = {}
    sizes = np.zeros(len(roles.influence))
    for c, answered in enumerate(
        exchange.ask_all([*roles.influence], ScoreForTuning(model=model, gradient=True))
    ):
        entries.append(answered.entry())
        score, gradient = answered.answer.score, answered.answer.gradient
        if score is not None and gradient is not None:
            scores[answered.member] = score
        if gradient is None or (score is None and not terms.privacy):
            continue
        if terms.privacy:
            sizes[c] = length(gradient) / math.sqrt(len(gradient))
        if holds_all_gradients(terms):
            held[c] = gradient
        else:
            along = dot(gradient, merged.delta)
            gradients[c] = [dot(gradient, delta) - along for delta in deltas]
    if held:
        products = inner_products([*held.values()], [*deltas, merged.delta])
        gradients[[*held]] = products[:, :-1] - products[:, -1:]
    clipped = report_clipping.bound_vectors(gradients) if terms.rules.rule.clips_reports else gradients
    noise = 0.0
    if terms.privacy:
        # A report that was bounded has as much less noise, so that a huge one cannot stop the steering.
        kept = np.ptp(clipped, axis=1) / np.ptp(gradients, axis=1).clip(min=np.finfo(float).tiny)
        spread = max(length(delta - merged.delta) for delta in deltas)
        noise = spread * math.hypot(*(sizes * kept * [*roles.influence.values()]))
    return clipped, noise, scores, entries
