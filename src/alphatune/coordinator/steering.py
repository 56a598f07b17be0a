"""Tuning by steering: one model, whose aggregation weights follow the members' validation gradients."""

import math
from collections.abc import Mapping

import numpy as np

from alphatune.coordinator import search
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.merging import Lineage, Merge, advance
from alphatune.coordinator.sitting import Sitting, Step
from alphatune.frozen import Frozen
from alphatune.mechanism import say, steering
from alphatune.mechanism.fedex import Policy
from alphatune.mechanism.simplex import Vector
from alphatune.mechanism.steering import Helm
from alphatune.protocol.messages import Evaluate
from alphatune.protocol.model import Model, Update, dot
from alphatune.records.entries import Curve, TuningRound
from alphatune.records.ledger import Entry
from alphatune.terms import Terms


class SteeringState(Frozen):
    lineage: Lineage
    policy: Policy
    helm: Helm
    model: Model
    """What would be delivered: the mean of the models of the last rounds so far."""


def tune_round(sitting: Sitting, state: SteeringState | None, t: int, influence: dict[str, float]) -> Step:
    terms, exchange = sitting.terms, Exchange(sitting.federation, "tune", t)
    state = state or SteeringState(
        lineage=Lineage(model=sitting.blueprint.initial),
        policy=search.start_policy(terms),
        helm=steering.start(list(sitting.rows.values())),
        model=sitting.blueprint.initial,
    )
    updates: dict[str, Update] = {}
    runs = {0: (state.lineage.model, state.policy)}
    searched = search.train(terms, exchange, t, runs, influence, lambda _, name, u: updates.update({name: u}))
    if not updates and not terms.training.searched:
        raise search.all_diverged(t)
    weights = dict(zip(terms.members, state.helm.weights, strict=True))
    merge = Merge()
    for name, update in updates.items():
        merge.add(update, weights[name])
    lineage, helm, reports = state.lineage, state.helm, searched.reports
    series = search.training_loss(searched.losses[0], sitting.rows)
    if merge.weight:
        merged = merge.mean()
        lineage = advance(lineage, merged, terms.training)
        slopes, scores, entries = _slopes(terms, exchange, lineage.model, updates, merged)
        if not scores:
            raise search.all_diverged(t)
        helm = steering.steer(helm, np.einsum("c,ci->i", list(influence.values()), slopes), t / terms.rounds)
        reports += entries
        if len(scores) == len(influence):
            series["delivered objective"] = math.fsum(influence[name] * scores[name] for name in scores)
    record = TuningRound(
        work=exchange.work,
        influence=influence,
        weights=weights,
        theta=search.theta(terms, searched.policies[0]),
        diverged=tuple(searched.diverged[0]),
    )
    model = _blend(state.model, lineage.model, steering.share_of_delivery(t, terms.rounds))
    state = SteeringState(lineage=lineage, policy=searched.policies[0], helm=helm, model=model)
    return Step([*reports, Curve(series=series).entry(t), record.entry(t)], state)


def _blend(mean: Model, latest: Model, share: float) -> Model:
    if share == 1:
        return latest
    return Model(
        parameters=(1 - share) * mean.parameters + share * latest.parameters,
        buffers=(1 - share) * mean.buffers + share * latest.buffers,
        counters=latest.counters,
    )


def _slopes(
    terms: Terms, exchange: Exchange, model: Model, updates: Mapping[str, Update], merged: Update
) -> tuple[Vector, dict[str, float], list[Entry]]:
    """slope[c][i] = ⟨∇_c, Δ_i − d⟩, which is zero where member i's update was left out."""
    slopes, scores, entries = np.zeros((len(terms.members),) * 2), {}, []
    for c, answered in enumerate(exchange.ask_all(terms.members, Evaluate(model=model, gradient=True))):
        entries.append(answered.entry("score"))
        score, gradient = answered.answer.score, answered.answer.gradient
        if score is not None and gradient is not None:
            scores[answered.member] = score
            along = dot(gradient, merged.delta)
            slopes[c] = [
                dot(gradient, updates[i].delta) - along if i in updates else 0 for i in terms.members
            ]
    return (say.bound_vectors(slopes) if terms.rules.payment == "impartial" else slopes), scores, entries
