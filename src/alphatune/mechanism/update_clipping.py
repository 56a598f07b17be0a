"""The bound on an update's length in a merge, so that a member cannot steer a model by scaling its own.

    limit_i = 2 · median over j of ‖Δ_j‖ · max(1, effort_i / effort_j)^0.75

A member's effort is how far its training could go, which grows with its rows. An honest update grows more
slowly than the effort, since later steps undo part of the earlier ones. The median is the upper one and
includes i, so one member cannot shrink the others' updates.

Two members have no median. Each is then held to the longest update that the other has sent so far, and not
to its latest, so that a member whose rows are already learnt does not hold the other back.
"""

import numpy as np

from alphatune.mechanism.vectors import Vector

BOUND = 2


def shrinkage(lengths: Vector, efforts: Vector, longest: Vector) -> Vector:
    """The factor for each update, which is 1 within its limit. An update of zeros sets nobody's limit.

    `longest` is the length of each member's longest update to this model, the present one included.
    """
    moved, growth = lengths > 0, np.sqrt(efforts * np.sqrt(efforts))
    factors, count = np.ones(len(lengths)), int(moved.sum())
    if count < 2:
        return factors
    allowance = np.maximum(growth[moved, None] / growth[moved], 1)
    if count == 2:
        usual = np.fliplr(longest[moved] * allowance).diagonal()
    else:
        usual = np.partition(lengths[moved] * allowance, count // 2, axis=1)[:, count // 2]
    factors[moved] = np.minimum(BOUND * usual / lengths[moved], 1)
    return factors
