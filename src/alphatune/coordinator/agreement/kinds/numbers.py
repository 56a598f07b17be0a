"""Agreeing the mean and scale of a label that is a number."""

from collections.abc import Iterator
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles, mean_and_deviation
from alphatune.coordinator.agreement.scaling import differ_in_unit, pooled
from alphatune.problems import Problems, by_member
from alphatune.schema import COMMON, Profile, Schema
from alphatune.terms import TaskTerms


class NumberTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        known = {member: profile.target for member, profile in profiles.items() if profile.target}
        if (
            not any(part.variance for part in known.values())
            and len({part.mean for part in known.values()}) < 2
        ):
            problems.add(
                f"task.label: {task.label!r} has no scale, as it varies in fewer than {COMMON} training rows "
                "of every member. Check the label, or add rows."
            )
        if differ_in_unit(known.values()):
            means = by_member({member: f"{part.mean:.3g}" for member, part in known.items()})
            problems.warn(f"The label averages {means}. Check that the unit is the same.")
        mean, scale = pooled(known.values())
        return {"target_mean": mean, "target_scale": scale}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        return iter(())  # Any number can be scaled.

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        agreed = f"label: {schema.target_mean:.4g} ± {schema.target_scale:.3g}"
        return [Comparison.of(schema.label, agreed, profiles, lambda p: mean_and_deviation(p.target))]
