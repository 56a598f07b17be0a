"""How far a payment could move under another seed, judged by how far the pilots are from each other.

Another seed's mean of F pilots differs from this one's by √2 standard errors, times Student's t. Each pilot's
deviation from the mean is scaled to its part of that, and the rule is applied on both sides of the mean.
For a payment that is linear in benefit, adding those moves in squares gives the usual prediction interval.
"""

import math
from collections.abc import Callable, Sequence

from alphatune.mechanism.rules.base import Matrix

MOST_PILOTS = 10
_T_95 = (6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833)
"""The 95th percentile of Student's t, from 1 degree of freedom."""


def ranges(
    pay: Callable[[Matrix], Sequence[int]], mean: Matrix, pilots: Sequence[Matrix], bids: Sequence[int]
) -> list[tuple[int, int]]:
    """Each member's lowest and highest payment, which should hold nine times in ten. It needs two pilots."""
    count = len(pilots)
    reach = _T_95[count - 2] * math.sqrt(2 / (count * (count - 1)))
    sides = [[pay(_moved(mean, pilot, way * reach)) for way in (1, -1)] for pilot in pilots]
    found = []
    for i, payment in enumerate(pay(mean)):
        moves = [(one[i] - payment, other[i] - payment) for one, other in sides]
        down, up = (math.isqrt(sum(pick(0, *pair) ** 2 for pair in moves)) for pick in (min, max))
        found.append((max(payment - down, bids[i] - sum(bids)), min(payment + up, bids[i])))
    return found


def _moved(mean: Matrix, pilot: Matrix, by: float) -> Matrix:
    return [
        [middle + by * (own - middle) for middle, own in zip(*rows, strict=True)]
        for rows in zip(mean, pilot, strict=True)
    ]
