"""Agreeing several labels, each of which is a yes or a no."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles
from alphatune.coordinator.agreement.kinds.several import by_label, moments_of, other_labels
from alphatune.coordinator.agreement.scaling import pooled
from alphatune.problems import Problems, listed
from alphatune.schema import COMMON, Profile, Schema, Target
from alphatune.terms import TaskTerms


class FlagTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        shares = {name: pooled(parts.values())[0] for name, parts in by_label(profiles, problems).items()}
        if constant := [name for name, share in shares.items() if share in (0, 1)]:
            problems.warn(
                f"No member has {COMMON} training rows each of yes and no for {listed(map(repr, constant))}, "
                "so little can be learnt of it. Consider taking it out of `task.label`."
            )
        return {"labels": tuple(Target(name=name, mean=share) for name, share in shares.items())}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        return other_labels(profile, schema)

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        return [
            Comparison.of(label.name, f"label: {label.mean:.1%} yes", profiles, partial(_share, label.name))
            for label in schema.labels
        ]


def _share(name: str, profile: Profile) -> str:
    moments = moments_of(profile, name)
    if moments and not moments.variance:
        return f"under {COMMON} {'no' if moments.mean else 'yes'}"
    return f"{moments.mean:.1%} yes" if moments else "withheld"
