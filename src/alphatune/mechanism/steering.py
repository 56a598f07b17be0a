"""Learning the aggregation weights a on one model, by exponentiated gradient (compare MeritFed).

With d = Σ a_i Δ_i merged, and ∇_c member c's validation gradient at the new model:

    g_c[i] = ⟨∇_c, Δ_i − d⟩            g = Σ_c influence_c · g_c
    v ← 0.7 v + 0.3 max|g|²            log a ← log a − 0.5 · min(1, 2(1 − t/T)) · g / √v
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from alphatune.mechanism.vectors import Vector, normalise_logs

_STEP = 0.5
_MEMORY = 0.7
_DOUBT = 4.0
"""A gradient must be this many deviations of its noise for a full step, or the weights walk at random."""


@dataclass(frozen=True)
class WeightState:
    log_weights: tuple[float, ...]
    scale: float = 0.0
    """v, the running mean of max|g|²."""

    @property
    def weights(self) -> list[float]:
        return [math.exp(log) for log in self.log_weights]


def start(weights: Sequence[float]) -> WeightState:
    return WeightState(normalise_logs(np.log(weights)))


def among(weight_state: WeightState, is_kept: Sequence[bool]) -> WeightState:
    """The weights of only some members, which keep their proportions."""
    if all(is_kept):
        return weight_state
    return WeightState(normalise_logs(np.compress(is_kept, weight_state.log_weights)), weight_state.scale)


def steer(weight_state: WeightState, products: Vector, progress: float, noise: float = 0.0) -> WeightState:
    """One step, given Σ_c influence_c · ⟨∇_c, Δ_i⟩ for each i and the part t/T of the rounds done.

    `noise` is the deviation that privacy adds to each of those products.
    """
    gradient = products - math.fsum(products * weight_state.weights)
    squared = float(np.abs(gradient).max()) ** 2
    scale = _MEMORY * weight_state.scale + (1 - _MEMORY) * squared if weight_state.scale else squared
    if not scale:
        return weight_state
    step = _STEP * min(1.0, 2 * (1 - progress)) / max(math.sqrt(scale), _DOUBT * noise)
    return WeightState(normalise_logs(np.array(weight_state.log_weights) - step * gradient), scale)


def share_of_delivery(t: int, rounds: int) -> float:
    """Round t's weight in a running mean over the last tenth of the rounds, which is what is delivered.

    Steering puts the weight on a few members, so a merge averages away less of their steps' noise than
    FedAvg's does. Averaging over rounds makes up for it.
    """
    return 1 / max(1, t - rounds + math.ceil(rounds / 10))
