"""Successive halving over fixed aggregation weights (Algorithm 1, lines 16 to 19)."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

_CUTS_AT = (Fraction(1, 6), Fraction(1, 3), Fraction(2, 3))
_LEAN = 0.8


def candidates(reference: Sequence[float], count: int, rng: np.random.Generator) -> list[tuple[float, ...]]:
    """The reference's weights, one vector leaning to each member, and Dirichlet draws. No bid enters."""
    n = len(reference)
    leaning = _LEAN * np.eye(n) + (1 - _LEAN) * np.asarray(reference)
    drawn = rng.dirichlet(np.ones(n), size=max(count - n - 1, 1))
    return [tuple(weights) for weights in np.vstack([reference, leaning, drawn]).tolist()]


def schedule(count: int, rate: int, rounds: int, cuts: Sequence[int] | None = None) -> dict[int, int]:
    """How many candidates survive each round that eliminates some. One is left at the end."""
    survivors: dict[int, int] = {}
    previous = 0
    for wanted in [math.ceil(part * rounds) for part in _CUTS_AT] if cuts is None else cuts:
        if count == 1:
            break
        previous = max(wanted, previous + 1)
        if previous > rounds:
            raise ValueError(f"an elimination would fall after round {previous}, but there are {rounds}")
        survivors[previous] = count = math.ceil(count / rate)
    if count > 1:
        survivors[rounds] = 1
    return survivors


def model_rounds(count: int, survivors: Mapping[int, int], rounds: int) -> int:
    """The rounds trained, summed over candidates. The paper's Property 1 counts only one per stage."""
    total = 0
    for t in range(1, rounds + 1):
        total += count
        count = survivors.get(t, count)
    return total


def best(losses: Mapping[int, float | None], keep: int) -> list[int]:
    """The `keep` best candidates by rank, ties by index, with a diverged one (None) last.

    Line 18 keeps those strictly below a quantile, which is nobody when the scores tie.
    """
    ranked = sorted(losses, key=lambda index: (losses[index] is None, losses[index] or 0.0, index))
    return sorted(ranked[:keep])
