"""Tuning by Algorithm 1: every candidate vector of weights trains its own model, and the worst drop out."""

from collections.abc import Mapping

import numpy as np

from alphatune.coordinator import search
from alphatune.coordinator.exchange import Exchange
from alphatune.coordinator.merging import Lineage, Merge, advance
from alphatune.coordinator.sitting import Sitting, Step
from alphatune.frozen import Frozen
from alphatune.mechanism import halving, say
from alphatune.mechanism.fedex import Policy
from alphatune.mechanism.randomness import stream
from alphatune.protocol.messages import Evaluate
from alphatune.protocol.model import Model
from alphatune.records.entries import Curve, TuningRound
from alphatune.records.ledger import Entry
from alphatune.terms import Terms, schedule


class Candidate(Frozen):
    weights: dict[str, float]
    lineage: Lineage
    policy: Policy


class HalvingState(Frozen):
    candidates: dict[int, Candidate]
    leader: int = 0

    @property
    def model(self) -> Model:
        return self.candidates[self.leader].lineage.model


def tune_round(sitting: Sitting, state: HalvingState | None, t: int, influence: dict[str, float]) -> Step:
    terms, exchange = sitting.terms, Exchange(sitting.federation, "tune", t)
    state = state or _start(sitting)
    alive, searched = _train(terms, exchange, t, state.candidates, influence)
    reports, leader = searched.reports, state.leader
    # Line 9 scores before line 10 trains. We score afterwards, so the model judged is the model kept.
    if alive and (keep := schedule.bracket(terms).get(t)):
        losses, scores = _evaluate(terms, exchange, alive, influence)
        reports += scores
        alive = {i: alive[i] for i in halving.best(losses, keep) if losses[i] is not None}
        leader = halving.best(losses, 1)[0]
    if not alive:
        raise search.all_diverged(t)
    leader = leader if leader in alive else min(alive)
    series = search.training_loss(searched.losses[leader], sitting.rows)
    record = TuningRound(
        work=exchange.work,
        influence=influence,
        weights=alive[leader].weights,
        theta=search.theta(terms, alive[leader].policy),
        diverged=tuple(sorted(set().union(*searched.diverged.values()))),
        candidates=tuple(tuple(c.weights.values()) for c in state.candidates.values()) if t == 1 else (),
        leader=leader,
        eliminated=tuple(index for index in state.candidates if index not in alive),
    )
    entries = [*reports, Curve(series=series).entry(t), record.entry(t)]
    return Step(entries, HalvingState(candidates=alive, leader=leader))


def _start(sitting: Sitting) -> HalvingState:
    terms, total = sitting.terms, sum(sitting.rows.values())
    if listed := terms.tuning.weights:
        vectors = [tuple(w.get(name, 0.0) / sum(w.values()) for name in terms.members) for w in listed]
    else:
        reference = [rows / total for rows in sitting.rows.values()]
        vectors = halving.candidates(
            reference, schedule.candidate_count(terms), stream(terms.seed, "candidates")
        )
    lineage, policy = Lineage(model=sitting.blueprint.initial), search.start_policy(terms)
    return HalvingState(
        candidates={
            index: Candidate(weights=dict(zip(terms.members, v, strict=True)), lineage=lineage, policy=policy)
            for index, v in enumerate(vectors)
        }
    )


def _train(
    terms: Terms, exchange: Exchange, t: int, candidates: Mapping[int, Candidate], influence: dict[str, float]
) -> tuple[dict[int, Candidate], search.Searched]:
    """The candidates a round later. One that diverged is gone, unless FedEx has another recipe to try."""
    merges = {index: Merge() for index in candidates}
    searched = search.train(
        terms,
        exchange,
        t,
        {index: (c.lineage.model, c.policy) for index, c in candidates.items()},
        influence,
        lambda index, name, update: merges[index].add(update, candidates[index].weights[name]),
    )
    alive = {}
    for index, old in candidates.items():
        merge = merges.pop(index)
        if terms.training.searched or not any(old.weights[name] for name in searched.diverged[index]):
            lineage = advance(old.lineage, merge.mean(), terms.training) if merge.weight else old.lineage
            alive[index] = Candidate(weights=old.weights, lineage=lineage, policy=searched.policies[index])
    return alive, searched


def _evaluate(
    terms: Terms, exchange: Exchange, candidates: Mapping[int, Candidate], influence: dict[str, float]
) -> tuple[dict[int, float | None], list[Entry]]:
    """Line 17: each candidate's influence-weighted score as a loss, or None if it has none."""
    requests = {index: Evaluate(model=c.lineage.model) for index, c in candidates.items()}
    answers = list(exchange.ask(dict.fromkeys(terms.members, requests)))
    scores = {(index, a.member): a.answer.score for index, a in answers if a.answer.score is not None}
    losses: dict[int, float | None] = dict.fromkeys(candidates)
    if sound := [i for i in candidates if all((i, name) in scores for name in terms.members)]:
        as_loss = terms.tuning.objective.as_loss
        table = np.array([[as_loss(scores[i, name]) for i in sound] for name in terms.members])
        if terms.rules.payment == "impartial":
            table = say.bound_vectors(table)
        weighted = np.einsum("c,ci->i", list(influence.values()), table)
        losses |= zip(sound, weighted.tolist(), strict=True)
    # In the ledger a member's scores follow the candidates' order, which is all that labels them.
    answers.sort(key=lambda pair: (pair[1].member, pair[0]))
    return losses, [answered.entry("score") for _, answered in answers]
