"""One round of local training for each tuned model, with FedEx choosing its settings (Algorithm 1, 5-15)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from alphatune.coordinator.aggregation import usable
from alphatune.coordinator.divergence import diverged
from alphatune.coordinator.exchange import Exchange
from alphatune.errors import RunError
from alphatune.mechanism import fedex, report_clipping
from alphatune.mechanism.fedex import Draw, Policy
from alphatune.mechanism.randomness import stream
from alphatune.protocol.messages import Train, Trained
from alphatune.protocol.model import Model, Update
from alphatune.records.ledger import Entry
from alphatune.terms import Terms


@dataclass(frozen=True)
class Roles:
    """Who does what in a round of tuning, as the payment rule decided."""

    members: tuple[str, ...]
    trainers: dict[str, int]
    """Those who train, with their rows."""
    influence: dict[str, float]
    """Those who score the models, with their influence."""
    steers: bool = True
    """Whether they also give the gradients that move the weights."""

    def for_everyone(self, shares: Mapping[str, float]) -> dict[str, float]:
        """The ledger lists every member, with zero for one that has no share."""
        return {name: shares.get(name, 0.0) for name in self.members}


@dataclass(frozen=True)
class Searched:
    policies: dict[int, Policy]
    diverged: dict[int, list[str]]
    """For each model, the members whose update was left out."""
    losses: dict[int, dict[str, float]]
    reports: list[Entry]
    efforts: dict[int, dict[str, float]]
    """For each model, each member's effort under the settings that it drew."""


def start_policy(terms: Terms) -> Policy:
    return fedex.start([len(values) for values in terms.training.searched.values()])


def theta(terms: Terms, policy: Policy) -> dict[str, tuple[float, ...]]:
    return {key: tuple(f.theta) for key, f in zip(terms.training.searched, policy.factors, strict=True)}


def training_loss(losses: Mapping[str, float], rows: Mapping[str, int]) -> dict[str, float]:
    """A point of the delivered model's learning curve, weighted as the reference's is."""
    if not losses:
        return {}
    total = sum(rows[name] for name in losses)
    return {"delivered training loss": sum(loss * rows[name] for name, loss in losses.items()) / total}


def all_diverged(terms: Terms, t: int) -> RunError:
    return diverged(f"every model diverged in round {t} of tuning", terms.training)


def train(
    terms: Terms,
    exchange: Exchange,
    t: int,
    runs: Mapping[int, tuple[Model, Policy]],
    roles: Roles,
    collect: Callable[[int, str, Update], None],
) -> Searched:
    """Have every trainer train every model, and hand each sound update to `collect` as it arrives."""
    keys = list(terms.training.searched)
    draws = {
        (index, name): fedex.draw(policy, stream(terms.seed, "fedex", t, name, index)) if keys else ()
        for index, (_, policy) in runs.items()
        for name in roles.trainers
    }
    requests = {
        name: {
            index: Train(model=model, choice=dict(zip(keys, draws[index, name], strict=True)))
            for index, (model, _) in runs.items()
        }
        for name in roles.trainers
    }
    efforts = {
        index: {
            name: terms.training.hyperparameters(requests[name][index].choice).effort(rows)
            for name, rows in roles.trainers.items()
        }
        for index in runs
    }
    searched = Searched({}, {index: [] for index in runs}, {index: {} for index in runs}, [], efforts)
    scores: dict[int, dict[str, float]] = {index: {} for index in runs}
    for index, answered in exchange.ask(requests):
        name, trained = answered.member, answered.answer
        if not (update := usable(trained.update, runs[index][0])):
            searched.diverged[index].append(name)
            continue
        collect(index, name, update)
        if not terms.privacy:
            searched.losses[index][name] = trained.loss or 0.0
        if keys:
            scores[index][name] = _score(terms, trained)
            searched.reports.append(answered.entry())
    for index, (_, policy) in runs.items():
        own = {name: draws[index, name] for name in roles.trainers}
        searched.policies[index] = (
            _learn(terms, policy, own, scores[index], roles.influence) if keys else policy
        )
    return searched


def _score(terms: Terms, trained: Trained) -> float:
    keys = terms.tuning.fedex
    return keys.objective.as_loss((trained.after or 0.0) - ((trained.before or 0.0) if keys.diff else 0.0))


def _learn(
    terms: Terms,
    policy: Policy,
    draws: Mapping[str, Draw],
    scores: Mapping[str, float],
    influence: Mapping[str, float],
) -> Policy:
    keys, reported = terms.tuning.fedex, np.array(list(scores.values()))
    if terms.rules.rule.clips_reports:
        reported = report_clipping.bound_scalars(reported, policy.baseline)
    settings = fedex.Settings(keys.schedule, keys.step, keys.discount, keys.entropy_cutoff)
    policy = fedex.update(
        policy,
        settings,
        [draws[name] for name in scores],
        reported.tolist(),
        [influence.get(n, 0.0) for n in scores],
    )
    for name in draws:
        if name not in scores:
            policy = fedex.penalise(policy, draws[name])
    return policy
