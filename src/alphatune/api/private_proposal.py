"""The declarations that `init` proposes for a private market."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic import ValidationError

from alphatune.errors import InputError
from alphatune.schema import Schema, fold
from alphatune.terms.privacy.keys import PrivacyTerms

CAUTION = (
    "The classes, ranges and categories were proposed from the members' files. They are public terms and "
    "have no privacy, so replace them with what is known without the rows."
)
_DEVIATIONS = 3


@dataclass
class Declarations:
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The columns that have no private form."""


def budget(epsilon: float) -> PrivacyTerms:
    try:
        return PrivacyTerms(epsilon=epsilon)
    except ValidationError as error:
        raise InputError(
            f"epsilon: {error.errors()[0]['msg'].removeprefix('Input ')}, not {epsilon}"
        ) from None


def propose(schema: Schema, unsigned: Collection[str] = ()) -> Declarations:
    """Ranges are round numbers, which say less than the mean and deviation that they come from.

    That of an `unsigned` column never starts below 0.
    """
    found = Declarations(
        {} if schema.classes else {schema.label: _round(schema.target_mean, schema.target_scale)}
    )
    for feature in schema.features:
        if feature.kind == "number":
            found.ranges[feature.name] = _round(feature.mean, feature.scale)
        elif feature.categories:
            found.categories[feature.name] = feature.categories
        elif feature not in schema.text_features:
            found.left_out.append(feature.name)
    for name, (low, high) in found.ranges.items():
        if fold(name) in unsigned:
            found.ranges[name] = max(0.0, low), high
    return found


def _round(mean: float, scale: float) -> tuple[float, float]:
    digits = -math.floor(math.log10(_DEVIATIONS * scale))
    low, high = (10.0**digits * (mean + sign * _DEVIATIONS * scale) for sign in (-1, 1))
    return round(math.floor(low) / 10**digits, digits), round(math.ceil(high) / 10**digits, digits)
