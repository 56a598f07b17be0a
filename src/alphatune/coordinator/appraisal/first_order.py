"""The paper's one-run shortcut: benefit ≈ ⟨validation gradient, ε⟩, where ε estimates `shadow − reference`.

Xue et al. (2021) carry ε along the reference run by ε ← M ε + d. Here d is the round's merge without the
member less the full merge, and M = Σ_j q_j Π_steps (I − lr·H_j). Members compute the products with M.
"""

from collections.abc import Sequence

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, length, server_update
from alphatune.coordinator.appraisal.reference import AppraisalState, Drift, ReferenceRound, sound_update
from alphatune.coordinator.appraisal.retraining import without_member
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.mechanism.coalitions import without
from alphatune.mechanism.vectors import Vector
from alphatune.methods import scored_rounds
from alphatune.protocol.messages import EstimateBenefit, Train


def appraise_round(context: RunContext, exchange: Exchange, state: AppraisalState | None, t: int) -> Step:
    terms, rows, everyone = context.terms, context.rows, context.terms.members
    state = state or _start(context)
    run, drifts = state.servers[0], dict(zip(everyone, state.drifts, strict=True))
    reference = ReferenceRound(context)
    requests = {
        name: {
            None: Train(
                model=run.model,
                tangents=tuple(drifts[i].epsilon for i in without(everyone, name)),
            )
        }
        for name in everyone
    }
    merge, updates, total = WeightedMean(), {}, sum(rows.values())
    carried = {name: np.zeros(run.model.parameters.size) for name in everyone}
    for _, answered in exchange.ask(requests):
        name = answered.member
        updates[name] = sound_update(context, answered, run.model)
        merge.add(updates[name], rows[name])
        reference.note(answered)
        for absent, tangent in zip(without(everyone, name), answered.answer.tangents, strict=True):
            carried[absent] += tangent.astype(np.float64) * (rows[name] / (total - rows[absent]))
    whole = merge.mean()
    for name in everyone:
        d = without_member(whole, updates[name], rows[name] / total).delta - whole.delta
        may_drop = terms.appraisal.curvature == "outer-product"
        drifts[name] = _recur(drifts[name], carried[name], d, context.spec.sizes, may_drop)
    run = server_update(run, whole, terms.training)
    project = EstimateBenefit(
        model=run.model, directions={name: drift.epsilon for name, drift in drifts.items()}
    )
    reports = list(exchange.ask_all(everyone, project)) if t in scored_rounds(terms) else []
    entries = [report.entry() for report in reports] + reference.entries(exchange, t)
    return Step(entries, AppraisalState(servers=(run,), drifts=(*drifts.values(),)))


def cost(context: RunContext) -> Cost:
    terms, n = context.terms, len(context.terms.members)
    moved = 2 * terms.rounds * n * n + len(scored_rounds(terms)) * n * (n + 1)
    runs = 2 if terms.appraisal.curvature == "outer-product" else n
    return Cost(
        runs,
        moved,
        context.workloads.appraisal.models_held,
        models_sent=terms.rounds * (1 + n),
        models_returned=terms.rounds * n * n,
    )


def _start(context: RunContext) -> AppraisalState:
    spec = context.spec
    drift = Drift(epsilon=np.zeros_like(spec.initial.parameters), dropped=(False,) * len(spec.sizes))
    return AppraisalState(
        servers=(ServerState(model=spec.initial),), drifts=(drift,) * len(context.terms.members)
    )


def _recur(drift: Drift, carried: Vector, d: Vector, sizes: Sequence[int], may_drop: bool) -> Drift:
    """ε ← M ε + d. Under the outer-product H, a tensor drops its M term for good once ‖Mε‖ > ‖ε‖."""
    cuts = np.cumsum(sizes)[:-1]
    tensors = zip(drift.dropped, np.split(carried, cuts), np.split(drift.epsilon, cuts), strict=True)
    # The slack keeps rounding from counting as growth where M is the identity.
    dropped = tuple(was or (may_drop and length(new) > 1.000001 * length(old)) for was, new, old in tensors)
    epsilon = np.where(np.repeat(dropped, sizes), 0.0, carried) + d
    return Drift(epsilon=epsilon.astype(drift.epsilon.dtype), dropped=dropped)
