"""Appraisal by retraining (Eq. 4): `exact`, `probe`, `shapley`, and the user's own.

Each keeps one run for each coalition that its contrasts name. The coalition of everyone is the reference.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, length, server_update
from alphatune.coordinator.appraisal.reference import AppraisalState, ReferenceRound, sound_update
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Answered, Exchange
from alphatune.mechanism import cheating, coalitions
from alphatune.mechanism.coalitions import Coalition, Contrasts
from alphatune.mechanism.randomness import stream
from alphatune.methods import scored_rounds
from alphatune.methods.retraining import trained_coalitions
from alphatune.protocol.federation import BATCH_BYTES
from alphatune.protocol.messages import Benefit, MeasureBenefit, Train
from alphatune.protocol.model import Model, Update


def appraise_round(context: RunContext, exchange: Exchange, state: AppraisalState | None, t: int) -> Step:
    terms, everyone = context.terms, context.terms.members
    contrasts = context.workloads.appraisal.contrasts
    involved = trained_coalitions(everyone, contrasts)
    servers = state.servers if state else [ServerState(model=context.spec.initial)] * len(involved)
    runs = dict(zip(involved, servers, strict=True))
    reference = ReferenceRound(context)
    probed = _probed_shadows(context, t)
    trained = _train(context, exchange, runs, probed, reference)
    for coalition, update in _merged(trained, probed, context.rows):
        runs[coalition] = server_update(runs[coalition], update, terms.training)
    reports = []
    if t in scored_rounds(terms):
        models = {coalition: run.model for coalition, run in runs.items()}
        reports = list(_compare(exchange, everyone, contrasts, models))
    entries = [report.entry() for report in reports] + reference.entries(exchange, t, stretch=trained.stretch)
    return Step(entries, AppraisalState(servers=tuple(runs.values())))


def cost(context: RunContext) -> Cost:
    terms, workload, n = context.terms, context.workloads.appraisal, len(context.terms.members)
    trained = [coalition for coalition in trained_coalitions(terms.members, workload.contrasts) if coalition]
    scorings = len(scored_rounds(terms)) * n * len(trained)
    sent = terms.rounds * len(trained)
    if workload.probes:
        runs = 1 + workload.probes
        updates = terms.rounds * runs * n
        return Cost(runs, 2 * updates + scorings, workload.models_held, sent, updates)
    examples = {name: terms.training.hyperparameters().examples(rows) for name, rows in context.rows.items()}
    work = sum(examples[name] for coalition in trained for name in coalition) / sum(examples.values())
    updates = terms.rounds * sum(map(len, trained))
    return Cost(work, 2 * updates + scorings, workload.models_held, sent, updates)


class _Probed(NamedTuple):
    """A shadow that only some of its members train."""

    absent: str
    probes: Coalition


@dataclass(frozen=True)
class _Trained:
    means: dict[Coalition, WeightedMean] = field(default_factory=lambda: defaultdict(WeightedMean))
    """The merge of each run that all its members trained."""
    kept: dict[Coalition, dict[str, Update]] = field(default_factory=lambda: defaultdict(dict))
    """Each member's own update, where a probed shadow's estimate needs it."""
    stretch: dict[str, float] = field(default_factory=dict)
    """How much longer each member's updates to the shadows were; see `mechanism.cheating.stretch`."""


def _probed_shadows(context: RunContext, t: int) -> dict[Coalition, _Probed]:
    everyone, count = context.terms.members, context.workloads.appraisal.probes
    if not 0 < count < len(everyone) - 1:
        return {}
    order = [everyone[i] for i in stream(context.terms.seed, "probes").permutation(len(everyone))]
    return {
        coalitions.without(everyone, name): _Probed(name, coalitions.probes(order, name, count, t))
        for name in everyone
    }


def _train(
    context: RunContext,
    exchange: Exchange,
    runs: Mapping[Coalition, ServerState],
    probed: Mapping[Coalition, _Probed],
    reference: ReferenceRound,
) -> _Trained:
    everyone, rows, trained = context.terms.members, context.rows, _Trained()
    requests: dict[str, dict[Coalition, Train]] = defaultdict(dict)
    for coalition, run in runs.items():
        for name in probed[coalition].probes if coalition in probed else coalition:
            requests[name][coalition] = Train(model=run.model)
    for name, answers in groupby(exchange.ask(requests), key=lambda pair: pair[1].member):
        lengths = {}
        for coalition, answered in answers:
            update = sound_update(context, answered, runs[coalition].model)
            if len(coalition) >= len(everyone) - 1:
                lengths[coalition] = length(update.delta)
            if coalition == everyone:
                reference.note(answered)
            if probed:
                trained.kept[coalition][name] = update
            if coalition not in probed:
                trained.means[coalition].add(update, rows[name])
        own = lengths.pop(everyone)
        if lengths:
            trained.stretch[name] = cheating.stretch(list(lengths.values()), own)
    return trained


def _merged(
    trained: _Trained, probed: Mapping[Coalition, _Probed], rows: Mapping[str, int]
) -> Iterator[tuple[Coalition, Update]]:
    """Every run's merged update. Each is made when it is asked for and then let go, to spare memory."""
    everyone = tuple(rows)
    whole, on_reference = trained.means.pop(everyone).mean(), trained.kept[everyone]
    yield everyone, whole
    while trained.means:
        coalition, mean = trained.means.popitem()
        yield coalition, mean.mean()
    for shadow, (absent, _) in probed.items():
        others = without_member(whole, on_reference[absent], rows[absent] / sum(rows.values()))
        theirs = {name: on_reference[name] for name in shadow}
        yield shadow, _probed_merge(others, theirs, trained.kept.pop(shadow), rows)


def without_member(everyone: Update, own: Update, share: float) -> Update:
    """Take a member with `share` of the weight out of a merge: Σ_j q_j Δ_j(w), in one step for any N."""
    return Update(
        delta=(everyone.delta - share * own.delta.astype(np.float64)) / (1 - share),
        buffers=(everyone.buffers - share * own.buffers.astype(np.float64)) / (1 - share),
        counters=everyone.counters,
    )


def _probed_merge(
    others: Update,
    on_reference: Mapping[str, Update],
    on_shadow: Mapping[str, Update],
    rows: Mapping[str, int],
) -> Update:
    """The merge of a shadow s, estimated from the updates to the reference w and those of a few probes P.

        Σ_j q_j Δ_j(w) + Σ_{j∈P} (q_j / Σ_P q) · (Δ_j(s) − Δ_j(w))

    The unbiased factor (N−1)/|P| in place of 1/Σ_P q diverges when one member holds most of the rows.
    `others` is the first sum, `on_reference` has every other member's Δ(w), and `on_shadow` the probes' Δ(s).
    """
    before, after = WeightedMean(), WeightedMean()
    for name, update in on_shadow.items():
        before.add(on_reference[name], rows[name])
        after.add(update, rows[name])
    reference, shadow = before.mean(), after.mean()
    buffers = others.buffers + shadow.buffers - reference.buffers
    if buffers.size:
        # Kept between values that members really sent, each entry is a convex average of them.
        sent = np.stack([update.buffers for update in (*on_reference.values(), *on_shadow.values())])
        buffers = np.clip(buffers, sent.min(axis=0), sent.max(axis=0))
    return Update(
        delta=others.delta + shadow.delta - reference.delta, buffers=buffers, counters=shadow.counters
    )


def _compare(
    exchange: Exchange, members: Coalition, contrasts: Contrasts, models: Mapping[Coalition, Model]
) -> Iterator[Answered[Benefit]]:
    requests = {}
    for number, part in enumerate(_within_byte_limit(contrasts, models[members].nbytes)):
        index = {coalition: i for i, coalition in enumerate(coalitions.involved(part))}
        requests[number] = MeasureBenefit(
            models=tuple(models[coalition] for coalition in index),
            contrasts={
                name: {index[c]: weight for c, weight in terms.items()} for name, terms in part.items()
            },
        )
    return (answered for _, answered in exchange.ask(dict.fromkeys(members, requests)))


def _within_byte_limit(contrasts: Contrasts, model_bytes: int) -> Iterator[Contrasts]:
    """Split the contrasts so that few models travel at once. One member's contrast is never split."""
    part: Contrasts = {}
    needed: set[Coalition] = set()
    for name, contrast in contrasts.items():
        more = contrast.keys() - needed
        if part and more and (len(needed) + len(more)) * model_bytes > BATCH_BYTES:
            yield part
            part, needed = {}, set()
        part[name] = contrast
        needed.update(contrast)
    yield part
