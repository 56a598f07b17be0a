"""What an input form or a task kind gives to the agreement."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from alphatune.problems import Problems
from alphatune.schema import Moments, Profile, Schema
from alphatune.terms import TaskTerms

Profiles = Mapping[str, Profile]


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
