"""FedEx (Eq. 6; Khodak et al. 2021): exponentiated gradient over hyper-parameter choices.

    g_j = Σ_{c drew j} influence_c · (s_c − λ) / θ_j        θ ← normalise(θ · exp(−η g))

Eq. 6 has one distribution over whole configurations. We keep one for each key, as the FedEx authors do,
and the paper's form is the case of a single key. Lower scores are better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from alphatune.mechanism.vectors import normalise_logs

Schedule = Literal["auto", "aggressive", "adaptive", "constant", "scale"]
Draw = tuple[int, ...]
"""The index of one value for each key."""

_SUSPECT, _CULPRIT = math.log(4), math.log(1e9)


@dataclass(frozen=True)
class Settings:
    schedule: Schedule
    step: float | None
    discount: float
    entropy_cutoff: float


@dataclass(frozen=True)
class Factor:
    """The distribution over one key's values."""

    log_theta: tuple[float, ...]
    squared_norms: float = 0.0

    @property
    def theta(self) -> list[float]:
        return [math.exp(log) for log in self.log_theta]


@dataclass(frozen=True)
class Policy:
    factors: tuple[Factor, ...]
    rounds: int = 0
    discounted_scores: float = 0.0
    discounted_rounds: float = 0.0
    frozen: bool = False

    @property
    def baseline(self) -> float:
        """λ: the discounted mean of earlier rounds' scores, and 0 at first."""
        return self.discounted_scores / self.discounted_rounds if self.rounds else 0.0

    @property
    def entropy(self) -> float:
        return -sum(math.exp(log) * log for factor in self.factors for log in factor.log_theta)


def start(sizes: Sequence[int]) -> Policy:
    return Policy(tuple(Factor((-math.log(size),) * size) for size in sizes))


def draw(policy: Policy, rng: np.random.Generator) -> Draw:
    """A sample from θ, or its mode once it is frozen."""
    if policy.frozen:
        return tuple(int(np.argmax(factor.log_theta)) for factor in policy.factors)
    return tuple(int(rng.choice(len(factor.log_theta), p=factor.theta)) for factor in policy.factors)


def update(
    policy: Policy,
    settings: Settings,
    draws: Sequence[Draw],
    scores: Sequence[float],
    influence: Sequence[float],
) -> Policy:
    """Eq. 6 for one round, given each member's draw, score and influence."""
    if policy.frozen or not sum(influence):
        return policy
    weights = np.asarray(influence) / sum(influence)
    advantages = weights * (np.asarray(scores) - policy.baseline)
    factors = tuple(
        _descend(factor, settings, policy.rounds + 1, [d[key] for d in draws], advantages.tolist())
        for key, factor in enumerate(policy.factors)
    )
    updated = Policy(
        factors,
        rounds=policy.rounds + 1,
        discounted_scores=settings.discount * policy.discounted_scores + math.fsum(weights * scores),
        discounted_rounds=settings.discount * policy.discounted_rounds + 1,
    )
    return replace(updated, frozen=updated.entropy < settings.entropy_cutoff)


def penalise(policy: Policy, diverged: Draw) -> Policy:
    """Make the values of a diverged draw less likely, since it has no score to learn from.

    A key's first value is spared, as the reference trained with it. A lone other value is all but ruled out.
    """
    penalty = _CULPRIT if np.count_nonzero(diverged) == 1 else _SUSPECT
    factors = []
    for factor, drawn in zip(policy.factors, diverged, strict=True):
        logs = np.array(factor.log_theta)
        logs[drawn] -= penalty if drawn else 0.0
        factors.append(replace(factor, log_theta=normalise_logs(logs)))
    return replace(policy, factors=tuple(factors), frozen=False)


def _descend(
    factor: Factor, settings: Settings, t: int, drawn: Sequence[int], advantages: Sequence[float]
) -> Factor:
    theta = factor.theta
    gradient = np.zeros(len(theta))
    for j, advantage in zip(drawn, advantages, strict=True):
        gradient[j] += advantage / theta[j]
    norm = float(np.abs(gradient).max())
    if norm < 1e-150:  # zero, or so near it that its square is
        return factor
    squared_norms = factor.squared_norms + norm**2
    default_step = math.sqrt(2 * math.log(len(theta)))
    schedule = {
        "auto": 1 / math.sqrt(t),
        "aggressive": 1 / norm,
        "adaptive": 1 / math.sqrt(squared_norms),
        "constant": 1.0,
        "scale": default_step,
    }
    step = (settings.step or default_step) * schedule[settings.schedule]
    return Factor(normalise_logs(np.array(factor.log_theta) - step * gradient), squared_norms)
