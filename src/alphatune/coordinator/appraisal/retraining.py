"""Appraisal by retraining (Eq. 4): `exact`, `probe` and `shapley`.

Each keeps one run for each coalition that its contrasts name. The coalition of everyone is the reference.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby

from alphatune.coordinator.aggregation import ServerState, WeightedMean, length, server_update
from alphatune.coordinator.appraisal import probe
from alphatune.coordinator.appraisal.reference import AppraisalState, ReferenceRound, sound_update
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Answered, Exchange
from alphatune.mechanism import coalitions, guard
from alphatune.mechanism.coalitions import Coalition, Contrasts
from alphatune.mechanism.randomness import stream
from alphatune.protocol.federation import BATCH_BYTES
from alphatune.protocol.messages import Benefit, MeasureBenefit, Train
from alphatune.protocol.model import Model, Update
from alphatune.terms import Terms, schedule


def appraise_round(context: RunContext, state: AppraisalState | None, t: int) -> Step:
    terms, everyone = context.terms, context.terms.members
    contrasts = schedule.contrasts(terms)
    involved = coalitions.involved(contrasts)
    servers = state.servers if state else [ServerState(model=context.spec.initial)] * len(involved)
    runs = dict(zip(involved, servers, strict=True))
    exchange, reference = Exchange(context.federation, "appraise", t), ReferenceRound(context)
    merged, stretch = _train(context, exchange, runs, reference, t)
    for coalition, update in merged:
        runs[coalition] = server_update(runs[coalition], update, terms.training)
    reports = []
    if t in terms.scored_rounds:
        models = {coalition: run.model for coalition, run in runs.items()}
        reports = list(_compare(exchange, everyone, contrasts, models))
    return reference.step(exchange, t, reports, AppraisalState(servers=tuple(runs.values())), stretch)


def _probes(terms: Terms, t: int) -> dict[Coalition, tuple[str, Coalition]]:
    """For each shadow that only some of its members train: who is absent from it, and who trains it."""
    everyone, count = terms.members, terms.appraisal.probes
    if terms.appraisal.method != "probe" or count >= len(everyone) - 1:
        return {}
    order = [everyone[i] for i in stream(terms.seed, "probes").permutation(len(everyone))]
    return {
        coalitions.without(everyone, name): (name, coalitions.probes(order, name, count, t))
        for name in everyone
    }


def _train(
    context: RunContext,
    exchange: Exchange,
    runs: Mapping[Coalition, ServerState],
    reference: ReferenceRound,
    t: int,
) -> tuple[Iterator[tuple[Coalition, Update]], dict[str, float]]:
    """Every run's merged update, made as it is asked for, and what the guard saw of each member."""
    everyone, rows, probes = context.terms.members, context.rows, _probes(context.terms, t)
    requests: dict[str, dict[Coalition, Train]] = defaultdict(dict)
    for coalition, run in runs.items():
        request = Train(model=run.model)
        for name in probes[coalition][1] if coalition in probes else coalition:
            requests[name][coalition] = request
    merges: dict[Coalition, WeightedMean] = defaultdict(WeightedMean)
    kept: dict[Coalition, dict[str, Update]] = defaultdict(dict)
    stretch = {}
    for name, answers in groupby(exchange.ask(requests), key=lambda pair: pair[1].member):
        lengths = {}
        for coalition, answered in answers:
            update = sound_update(answered, runs[coalition].model)
            if len(coalition) >= len(everyone) - 1:
                lengths[coalition] = length(update.delta)
            if coalition == everyone:
                reference.note(answered)
            if probes:
                kept[coalition][name] = update
            if coalition not in probes:
                merges[coalition].add(update, rows[name])
        own = lengths.pop(everyone)
        if lengths:
            stretch[name] = guard.stretch(list(lengths.values()), own)

    def merged() -> Iterator[tuple[Coalition, Update]]:
        whole = merges.pop(everyone).mean()
        yield everyone, whole
        while merges:
            coalition, merge = merges.popitem()
            yield coalition, merge.mean()
        for shadow, (absent, _) in probes.items():
            others = probe.without_member(whole, kept[everyone][absent], rows[absent] / sum(rows.values()))
            on_reference = {name: kept[everyone][name] for name in shadow}
            yield shadow, probe.estimate(others, on_reference, kept.pop(shadow), rows)

    return merged(), stretch


def _compare(
    exchange: Exchange, members: Coalition, contrasts: Contrasts, models: Mapping[Coalition, Model]
) -> Iterator[Answered[Benefit]]:
    requests = {}
    for place, part in enumerate(_within_byte_limit(contrasts, models[members].nbytes)):
        index = {coalition: i for i, coalition in enumerate(coalitions.involved(part))}
        requests[place] = MeasureBenefit(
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
