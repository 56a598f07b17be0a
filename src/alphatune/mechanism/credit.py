"""The credit for one round of a pilot, which rests on where an update points and not on its length.

With Δ_i for member i's update and g_k for the gradient of member k's validation loss:

    u_i          = Δ_i less its projection on the pilot's model and its last few steps
    credit[i][k] = −cos(g_k, u_i)                          0 if next to nothing is left of Δ_i

Every member is sent the model in each round, so it could send any of those vectors back without having a row.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.mechanism.vectors import Vector, inner_products

STEPS_KEPT = 4
"""How many of a pilot's last steps earn nothing. Each is held in memory, and an older one is worth little."""
_NEXT_TO_NOTHING = 1e-3
_PARAMETERS_PER_DIRECTION = 4
"""A model of a few parameters has few directions, so at most a quarter of them count as known."""


def of_round(updates: Sequence[Vector], gradients: Sequence[Vector], known: Sequence[Vector]) -> Vector:
    """The credit as `[i][k]`. `known` holds the vectors that earn nothing, with the most important first."""
    basis: list[Vector] = []
    for vector in known[: max(1, len(updates[0]) // _PARAMETERS_PER_DIRECTION)]:
        basis.append(_new_direction(vector, basis))
    directions: list[NDArray[Any]] = [_new_direction(update, basis).astype(np.float32) for update in updates]
    lengths = np.array([_length(gradient) or 1.0 for gradient in gradients])
    return np.asarray(-inner_products(directions, gradients) / lengths)


def round_weights(rounds: int) -> Vector:
    """Each round's share of the benefit, in proportion to t^−0.75.

    Early rounds count most. Later on the model has learnt what the large members know, and their updates
    point no more truly than those of a member with a few rows.
    """
    weights = [1 / math.sqrt(t * math.sqrt(t)) for t in range(1, rounds + 1)]
    return np.asarray(np.divide(weights, math.fsum(weights)))


def _new_direction(vector: Vector, basis: Sequence[Vector]) -> Vector:
    """The unit vector along the part that is at right angles to the basis, or zeros if there is none."""
    rest = vector.astype(np.float64)
    for unit in basis:
        rest -= np.einsum("i,i->", rest, unit) * unit
    left = _length(rest)
    return rest / left if left > _NEXT_TO_NOTHING * _length(vector) else np.zeros_like(rest)


def _length(vector: Vector) -> float:
    return math.sqrt(np.einsum("i,i->", vector, vector, dtype=np.float64))
