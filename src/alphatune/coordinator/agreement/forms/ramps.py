"""Piecewise-linear encoding of numbers (Gorishniy et al. 2022, arXiv 2203.05556).

The paper puts the knots at quantiles of the data. Here they are fixed, so that members disclose nothing more.
"""

import math
from collections.abc import Mapping
from statistics import NormalDist

from alphatune.schema import MAX_FEATURES, Feature, Moments, Profile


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
    update = {"knots": _knots(count)}
    return tuple(each.model_copy(update=update) if each.name in numbers else each for each in features)


def _knots(ramps: int) -> tuple[float, ...]:
    """Quantiles of the standard normal, so that each ramp spans as many rows of a bell-shaped column."""
    return tuple(round(NormalDist().inv_cdf((knot + 0.5) / (ramps + 1)), 3) for knot in range(ramps + 1))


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
