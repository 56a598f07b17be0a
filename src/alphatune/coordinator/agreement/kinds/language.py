"""A language model's targets are its inputs, so the kind has nothing of its own to agree."""

from collections.abc import Iterable
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles, mean_and_deviation
from alphatune.problems import Problems
from alphatune.schema import Profile, Schema
from alphatune.terms import TaskTerms


class NextTokens:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        return {}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterable[str]:
        return ()

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        agreed = f"tokens in a row, up to {schema.input_shape[0] - 1:,}"
        return [Comparison.of(schema.label, agreed, profiles, lambda p: mean_and_deviation(p.target))]
