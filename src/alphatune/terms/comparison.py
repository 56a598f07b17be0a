"""What an input form or a task kind gives to the agreement, and the statistics that they share."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from alphatune.problems import Problems
from alphatune.schema import Moments, Profile, Schema
from alphatune.terms import TaskTerms

Profiles = Mapping[str, Profile]
_OTHER_UNIT = 20
_SURE_MEAN = 4
"""A mean is compared if it is so many standard errors from zero."""


@dataclass(frozen=True)
class Comparison:
    """One thing as it was agreed, beside what each member holds of it."""

    title: str
    agreed: str
    held: dict[str, str]

    @staticmethod
    def of(title: str, agreed: str, profiles: Profiles, held: Callable[[Profile], str]) -> "Comparison":
        return Comparison(title, agreed, {member: held(profiles[member]) for member in sorted(profiles)})

    @property
    def cells(self) -> list[str]:
        return [self.title, self.agreed, *self.held.values()]


class SchemaPart(Protocol):
    """A form agrees the fields of the schema that describe the inputs, and a kind those for the targets."""

    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        """The part's fields of the schema. Differences between the members go into `problems`."""

    def mismatches(self, profile: Profile, schema: Schema) -> Iterable[str]:
        """The ways in which a member does not fit a schema that the market file pins."""

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        """The part's rows of the overview that `check` prints."""


def mean_and_deviation(moments: Moments | None) -> str:
    return f"{moments.mean:.4g} ± {moments.variance**0.5:.3g}" if moments else "withheld"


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


def labels_differ_in_unit(disclosed: Iterable[Moments | None]) -> bool:
    """Whether a label's mean and its deviation both differ as hours do from days, or by more.

    That also judges a label with a long tail, such as a cost, unless it is so long that its mean is unsure.
    """
    parts = [p for p in disclosed if p and 0 < p.variance < p.mean**2 * p.count / _SURE_MEAN**2]
    if not parts:
        return False
    small, large = (pick(parts, key=lambda part: abs(part.mean)) for pick in (min, max))
    means, deviations = abs(large.mean / small.mean), math.sqrt(large.variance / small.variance)
    return means > _OTHER_UNIT and deviations > _OTHER_UNIT / 2


def other_unit(subject: str, means: str, column: str) -> str:
    """The refusal of a column or a label whose means show different units."""
    return (
        f"{subject} averages {means}, so its unit seems to differ. Convert it to one unit. If the unit is "
        f"the same, set `keep = [{json.dumps(column, ensure_ascii=False)}]` under [task]."
    )
