"""Piecewise-linear encoding of numbers (Gorishniy et al. 2022, arXiv 2203.05556).

The paper puts the knots at quantiles of the data. Here they follow from a column's mean and deviation, so
that members disclose nothing more.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from alphatune.schema import MAX_FEATURES, Feature, Moments, Profile

_NORMAL = np.array([NormalDist().inv_cdf((place + 0.5) / 999) for place in range(999)])
_LEAST_MEAN = 0.1
"""In deviations. A column that is never negative has a lower mean only if it is almost always zero."""


def with_ramps(
    features: tuple[Feature, ...], profiles: Mapping[str, Profile], ramps: int
) -> tuple[Feature, ...]:
    """The features, with ramps on each number that can use them. A very wide table gets fewer, or none."""
    numbers = {
        feature.name
        for feature in features
        if feature.kind == "number" and not _has_two_values(feature.name, profiles)
    }
    room = MAX_FEATURES - sum(feature.width for feature in features)
    count = min(ramps, room // len(numbers)) if numbers else 0
    if count < 1:
        return features
    return tuple(
        each.model_copy(update={"knots": _knots(each.mean / each.scale, count)})
        if each.name in numbers
        else each
        for each in features
    )


def _knots(mean: float, ramps: int) -> tuple[float, ...]:
    """Knots between which lie equal shares of a column, given its mean in deviations.

    The column may be bell-shaped, or skewed as amounts and counts are. So the shares are those of an even
    mixture of the normal and the log-normal distribution that have its mean and deviation.
    """
    values = _NORMAL
    if mean >= _LEAST_MEAN:
        variance = math.log1p(mean**-2)
        values = np.concatenate([values, mean * np.expm1(math.sqrt(variance) * _NORMAL - variance / 2)])
    return tuple(np.quantile(values, (np.arange(ramps + 1) + 0.5) / (ramps + 1)).round(6).tolist())


def _has_two_values(name: str, profiles: Mapping[str, Profile]) -> bool:
    """Whether the moments show a constant, two neighbouring integers, or -1 and 1."""
    parts = [part for profile in profiles.values() if (part := profile.columns[name].moments)]
    if not any(part.variance for part in parts) and len({part.mean for part in parts}) <= 2:
        return True
    low = math.floor(min(part.mean for part in parts))
    return any(all(_lies_on(part, *pair) for part in parts) for pair in ((low, low + 1), (-1, 1)))


def _lies_on(part: Moments, low: float, high: float) -> bool:
    """Values between two ends have this variance only if all are at the ends (Bhatia and Davis 2000)."""
    return math.isclose(part.variance, (part.mean - low) * (high - part.mean), abs_tol=1e-9)
