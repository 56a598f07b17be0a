"""Tuning by Algorithm 1: every candidate vector of weights trains its own model, and the worst drop out."""

from collections.abc import Mapping

import numpy as np

from alphatune.coordinator.aggregation import ServerState, WeightedMean, server_update
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.tuning import local_round
from alphatune.frozen import Frozen, stored_as
from alphatune.mechanism import halving, report_clipping
from alphatune.mechanism.fedex import Policy
from alphatune.mechanism.randomness import stream
from alphatune.protocol.messages import ScoreForTuning
from alphatune.protocol.model import Model
from alphatune.records.entries import Curve, TuningRound
from alphatune.records.ledger import Entry
from alphatune.terms import Terms, schedule


class Candidate(Frozen):
    weights: dict[str, float]
    server: ServerState = stored_as("lineage")
    policy: Policy


class HalvingState(Frozen):
    candidates: dict[int, Candidate]
    leader: int = 0

    @property
    def model(self) -> Model:
        return self.candidates[self.leader].server.model


def tune_round(context: RunContext, state: HalvingState | None, t: int, influence: dict[str, float]) -> Step:
    terms, exchange = context.terms, Exchange(context.federation, "tune", t)
    state = state or _start(context)
    alive, searched = _train(terms, exchange, t, state.candidates, influence)
    reports, leader = searched.reports, state.leader
    # Line 9 scores before line 10 trains. We score afterwards, so the model judged is the model kept.
    if alive and (keep := schedule.bracket(terms).get(t)):
        losses, scores = _evaluate(terms, exchange, alive, influence)
        reports += scores
        alive = {i: alive[i] for i in halving.best(losses, keep) if losses[i] is not None}
        leader = halving.best(losses, 1)[0]
    if not alive:
        raise local_round.all_diverged(t)
    leader = leader if leader in alive else min(alive)
    series = local_round.training_loss(searched.losses[leader], context.rows)
    record = TuningRound(
        work=exchange.work,
        influence=influence,
        weights=alive[leader].weights,
        theta=local_round.theta(terms, alive[leader].policy),
        diverged=tuple(sorted(set().union(*searched.diverged.values()))),
        candidates=tuple(tuple(c.weights.values()) for c in state.candidates.values()) if t == 1 else (),
        leader=leader,
        eliminated=tuple(index for index in state.candidates if index not in alive),
    )
    entries = [*reports, Curve(series=series).entry(t), record.entry(t)]
    return Step(entries, HalvingState(candidates=alive, leader=leader))


def _start(context: RunContext) -> HalvingState:
    terms, total = context.terms, sum(context.rows.values())
    if listed := terms.tuning.weights:
        vectors = [tuple(w.get(name, 0.0) / sum(w.values()) for name in terms.members) for w in listed]
    else:
        reference = [rows / total for rows in context.rows.values()]
        vectors = halving.candidates(
            reference, schedule.candidate_count(terms), stream(terms.seed, "candidates")
        )
    server, policy = ServerState(model=context.spec.initial), local_round.start_policy(terms)
    return HalvingState(
        candidates={
            index: Candidate(weights=dict(zip(terms.members, v, strict=True)), server=server, policy=policy)
            for index, v in enumerate(vectors)
        }
    )


def _train(
    terms: Terms, exchange: Exchange, t: int, candidates: Mapping[int, Candidate], influence: dict[str, float]
) -> tuple[dict[int, Candidate], local_round.Searched]:
    """The candidates a round later. One that diverged is gone, unless FedEx has another recipe to try."""
    merges = {index: WeightedMean() for index in candidates}
    searched = local_round.train(
        terms,
        exchange,
        t,
        {index: (c.server.model, c.policy) for index, c in candidates.items()},
        influence,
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
    answers = list(exchange.ask(dict.fromkeys(terms.members, requests)))
    scores = {(index, a.member): a.answer.score for index, a in answers if a.answer.score is not None}
    losses: dict[int, float | None] = dict.fromkeys(candidates)
    if sound := [i for i in candidates if all((i, name) in scores for name in terms.members)]:
        as_loss = terms.tuning.objective.as_loss
        table = np.array([[as_loss(scores[i, name]) for i in sound] for name in terms.members])
        if terms.rules.payment == "impartial":
            table = report_clipping.bound_vectors(table)
        weighted = np.einsum("c,ci->i", list(influence.values()), table)
        losses |= zip(sound, weighted.tolist(), strict=True)
    # In the ledger a member's scores follow the candidates' order, which is all that labels them.
    answers.sort(key=lambda pair: (pair[1].member, pair[0]))
    return losses, [answered.entry() for _, answered in answers]
