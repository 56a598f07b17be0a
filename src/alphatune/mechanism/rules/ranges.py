"""How far a payment could move under another seed, judged by how far the pilots are from each other.

Another seed's mean of F pilots differs from this one's by √2 standard errors, times Student's t. Each pilot's
deviation from the mean is scaled to its part of that, and the rule is applied on both sides of the mean.
For a payment that is linear in benefit, adding those moves in squares gives the usual prediction interval.
"""

import math
from collections.abc import Callable, Sequence

from alphatune.mechanism.vectors import Vector

MOST_PILOTS = 10
_T_95 = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833)
"""The 95th percentile of Student's t, from 1 degree of freedom."""


def moves(pay: Callable[[Vector], Sequence[int]], mean: Vector, pilots: Vector) -> list[tuple[int, int]]:
    """How far each payment could fall and rise. It should hold nine times in ten, and needs two pilots."""
    count = len(pilots)
    reach = _T_95[count - 2] * math.sqrt(2 / (count * (count - 1)))
    sides = [[pay(mean + way * reach * (pilot - mean)) for way in (1, -1)] for pilot in pilots]
    found = []
    for i, payment in enumerate(pay(mean)):
        pairs = [(one[i] - payment, other[i] - payment) for one, other in sides]
        down, up = (math.isqrt(sum(pick(0, *pair) ** 2 for pair in pairs)) for pick in (min, max))
        found.append((down, up))
    return found
