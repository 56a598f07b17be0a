"""Benefit as a weighted sum of coalitions' scores: leave-one-out (Eq. 4) and the Shapley value.

A coalition is a sorted tuple of names. A member's contrast gives the coefficient of each coalition, and
its benefit to k is Σ coefficient · (k's score of the model that the coalition trains).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

Coalition = tuple[str, ...]
Contrasts = dict[str, dict[Coalition, float]]


def without(members: Iterable[str], absent: str) -> Coalition:
    return tuple(name for name in members if name != absent)


def leave_one_out(members: Coalition) -> Contrasts:
    """Eq. 4: the score of the model that everyone trains, less the score of the one trained without i."""
    return {name: {members: 1.0, without(members, name): -1.0} for name in members}


def shapley(members: Coalition) -> Contrasts:
    """φ_i = Σ_{S∌i} |S|!(N−|S|−1)!/N! · (score(S ∪ i) − score(S)), over every coalition."""
    n = len(members)
    contrasts: Contrasts = {name: {} for name in members}
    for name, contrast in contrasts.items():
        for size in range(n):
            weight = 1 / (n * math.comb(n - 1, size))
            for others in combinations(without(members, name), size):
                contrast[tuple(sorted((*others, name)))] = weight
                contrast[others] = -weight
    return contrasts


def sampled_shapley(members: Coalition, permutations: int, rng: np.random.Generator) -> Contrasts:
    """Marginals averaged over random orders of arrival. Every second order is the last one reversed,
    so that each member arrives early as often as late."""
    contrasts: Contrasts = {name: defaultdict(float) for name in members}
    order: Sequence[str] = members
    for count in range(permutations):
        order = order[::-1] if count % 2 else [members[i] for i in rng.permutation(len(members))]
        for index, name in enumerate(order):
            contrasts[name][tuple(sorted(order[: index + 1]))] += 1 / permutations
            contrasts[name][tuple(sorted(order[:index]))] -= 1 / permutations
    return {name: dict(contrast) for name, contrast in contrasts.items()}


def involved(contrasts: Contrasts) -> list[Coalition]:
    """Every coalition that the contrasts need, largest first."""
    needed = {coalition for contrast in contrasts.values() for coalition in contrast}
    return sorted(needed, key=lambda coalition: (-len(coalition), coalition))


def probes(order: Sequence[str], absent: str, count: int, t: int) -> Coalition:
    """Who trains the shadow of `absent` in round t.

    Every shadow steps round `order` by the same offsets from its own index, so each member trains
    exactly `count` shadows a round.
    """
    n, index = len(order), order.index(absent)
    offsets = {1 + ((t - 1) * count + k) % (n - 1) for k in range(min(count, n - 1))}
    return tuple(sorted(order[(index + offset) % n] for offset in offsets))
