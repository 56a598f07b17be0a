"""The mean and scale of all members' values together."""

import math
from collections.abc import Iterable

from alphatune.schema import Moments


def pooled(disclosed: Iterable[Moments | None]) -> tuple[float, float]:
    """The mean and deviation, by the law of total variance. A constant or an unknown has the scale 1."""
    parts = [part for part in disclosed if part]
    count = sum(part.count for part in parts)
    if not count:
        return 0.0, 1.0
    mean = math.fsum(part.count * part.mean for part in parts) / count
    spread = math.sqrt(
        math.fsum(part.count * (part.variance + (part.mean - mean) ** 2) for part in parts) / count
    )
    return mean, spread if spread > 1e-12 * abs(mean) else 1.0


def differ_in_unit(disclosed: Iterable[Moments | None]) -> bool:
    """Whether members whose values keep well clear of zero are apart as grams are from kilograms."""
    sizes = [abs(part.mean) for part in disclosed if part and 0 < part.variance < part.mean**2]
    return bool(sizes) and max(sizes) > 30 * min(sizes)
