"""Tuning by Algorithm 1: every candidate vector of weights trains its own model, and the worst drop out."""

from collections.abc import Mapping

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, server_update
from alphatune.coordinator.context import Cost, RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import local_round
from alphatune.coordinator.tuning.local_round import Roles
from alphatune.frozen import Frozen
from alphatune.mechanism import halving, report_clipping
from alphatune.mechanism.fedex import Policy
from alphatune.mechanism.randomness import stream
from alphatune.protocol.messages import ScoreForTuning
from alphatune.protocol.model import Model
from alphatune.records.entries import Curve, TuningRound
from alphatune.records.ledger import Entry
from alphatune.terms import Terms


class Candidate(Frozen):
    weights: dict[str, float]
    server: ServerState
    policy: Policy


class HalvingState(Frozen):
    candidates: dict[int, Candidate]
    leader: int = 0

    @property
    def model(self) -> Model:
        return self.candidates[self.leader].server.model


def tune_round(
    context: RunContext, exchange: Exchange, state: HalvingState | None, t: int, roles: Roles
) -> Step:
    terms = context.terms
    state = state or _start(context, roles)
    candidates = {index: _among_trainers(c, roles) for index, c in state.candidates.items()}
    alive, searched = _train(terms, exchange, t, candidates, roles)
    reports, leader = searched.reports, state.leader
    # Line 9 scores before line 10 trains. We score afterwards, so the model judged is the model kept.
    if alive and (keep := context.workloads.tuning.survivors.get(t)):
        losses, scores = _evaluate(terms, exchange, alive, roles.influence)
        reports += scores
        alive = {i: alive[i] for i in halving.best(losses, keep) if losses[i] is not None}
        leader = halving.best(losses, 1)[0]
    if not alive:
        raise local_round.all_diverged(terms, t)
    leader = leader if leader in alive else min(alive)
    series = local_round.training_loss(searched.losses[leader], context.rows)
    record = TuningRound(
        work=exchange.work,
        influence=roles.for_everyone(roles.influence),
        weights=roles.for_everyone(alive[leader].weights),
        theta=local_round.theta(terms, alive[leader].policy),
        diverged=tuple(sorted(set().union(*searched.diverged.values()))),
        candidates=tuple(tuple(roles.for_everyone(c.weights).values()) for c in state.candidates.values())
        if t == 1
        else (),
        leader=leader,
        eliminated=tuple(index for index in state.candidates if index not in alive),
    )
    entries = [*reports, Curve(series=series).entry(t), record.entry(t)]
    return Step(entries, HalvingState(candidates=alive, leader=leader))


def cost(context: RunContext) -> Cost:
    terms, workload, n = context.terms, context.workloads.tuning, len(context.terms.members)
    count, survivors = workload.models, workload.survivors
    trained = halving.model_rounds(count, survivors, terms.rounds)
    moved = n * (2 * trained + count + sum(survivors.values()))
    held = workload.models_held
    return Cost(trained / terms.rounds, moved, held, models_sent=trained, models_returned=n * trained)


def _start(context: RunContext, roles: Roles) -> HalvingState:
    terms, total = context.terms, sum(roles.trainers.values())
    reference = tuple(rows / total for rows in roles.trainers.values())
    if listed := terms.tuning.weights:
        # A listed candidate that gives weight only to members who do not train has the reference's weights.
        sums = [sum(weight for name, weight in w.items() if name in roles.trainers) for w in listed]
        vectors = [
            tuple(w.get(name, 0.0) / whole for name in roles.trainers) if whole else reference
            for w, whole in zip(listed, sums, strict=True)
        ]
    else:
        vectors = halving.candidates(
            reference, context.workloads.tuning.models, stream(terms.seed, "candidates")
        )
    server, policy = ServerState(model=context.spec.start()), local_round.start_policy(terms)
    return HalvingState(
        candidates={
            index: Candidate(weights=dict(zip(roles.trainers, v, strict=True)), server=server, policy=policy)
            for index, v in enumerate(vectors)
        }
    )


def _among_trainers(candidate: Candidate, roles: Roles) -> Candidate:
    """An absent member's weight goes to the others in proportion, or by their rows if they had none."""
    if candidate.weights.keys() == roles.trainers.keys():
        return candidate
    left = {name: candidate.weights[name] for name in roles.trainers}
    shares: Mapping[str, float] = left if any(left.values()) else roles.trainers
    total = sum(shares.values())
    return candidate.model_copy(update={"weights": {name: share / total for name, share in shares.items()}})


def _train(
    terms: Terms, exchange: Exchange, t: int, candidates: Mapping[int, Candidate], roles: Roles
) -> tuple[dict[int, Candidate], local_round.Searched]:
    """The candidates a round later. One that diverged is gone, unless FedEx has other settings to try."""
    merges = {index: WeightedMean() for index in candidates}
    searched = local_round.train(
        terms,
        exchange,
        t,
        {index: (c.server.model, c.policy) for index, c in candidates.items()},
        roles,
        lambda index, name, update: merges[index].add(update, candidates[index].weights[name]),
    )
    alive = {}
    for index, old in candidates.items():
        merge = merges.pop(index)
        if terms.training.searched or not any(old.weights[name] for name in searched.diverged[index]):
            server = server_update(old.server, merge.mean(), terms.training) if merge.weight else old.server
            alive[index] = Candidate(weights=old.weights, server=server, policy=searched.policies[index])
    return alive, searched


def _evaluate(
    terms: Terms, exchange: Exchange, candidates: Mapping[int, Candidate], influence: dict[str, float]
) -> tuple[dict[int, float | None], list[Entry]]:
    """Line 17: each candidate's influence-weighted score as a loss, or None if it has none."""
    requests = {index: ScoreForTuning(model=c.server.model) for index, c in candidates.items()}
    answers = list(exchange.ask(dict.fromkeys(influence, requests)))
    scores = {(index, a.member): a.answer.score for index, a in answers if a.answer.score is not None}
    losses: dict[int, float | None] = dict.fromkeys(candidates)
    if sound := [i for i in candidates if all((i, name) in scores for name in influence)]:
        as_loss = terms.tuning.objective.as_loss
        table = np.array([[as_loss(scores[i, name]) for i in sound] for name in influence])
        if terms.rules.rule.clips_reports:
            table = report_clipping.bound_vectors(table)
        weighted = np.einsum("c,ci->i", list(influence.values()), table)
        losses |= zip(sound, weighted.tolist(), strict=True)
    # In the ledger a member's scores follow the candidates' order, which is all that labels them.
    answers.sort(key=lambda pair: (pair[1].member, pair[0]))
    return losses, [answered.entry() for _, answered in answers]
