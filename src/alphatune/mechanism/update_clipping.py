"""The bound on an update's length in a merge, so that a member cannot steer a model by scaling its own.

    limit_i = 2 · median over j of ‖Δ_j‖ · max(1, effort_i / effort_j)^0.75

A member's effort is how far its training could go, which grows with its rows. An honest update grows more
slowly than the effort, since later steps undo part of the earlier ones. The median is the upper one and
includes i. So one member cannot shrink the others' updates, and of two members neither is bounded.
"""

import numpy as np

from alphatune.mechanism.vectors import Vector

BOUND = 2


def shrinkage(lengths: Vector, efforts: Vector) -> Vector:
    """The factor for each update, which is 1 within its limit. An update of zeros sets nobody's limit."""
    moved, growth = lengths > 0, np.sqrt(efforts * np.sqrt(efforts))
    factors, middle = np.ones(len(lengths)), int(moved.sum()) // 2
    if middle:
        at_its_effort = lengths[moved] * np.maximum(growth[moved, None] / growth[moved], 1)
        limits = BOUND * np.partition(at_its_effort, middle, axis=1)[:, middle]
        factors[moved] = np.minimum(limits / lengths[moved], 1)
    return factors
