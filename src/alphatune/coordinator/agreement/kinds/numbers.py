"""Agreeing the mean and scale of each label that is a number."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles, mean_and_deviation
from alphatune.coordinator.agreement.kinds.several import Disclosed, by_label, moments_of, other_labels
from alphatune.coordinator.agreement.scaling import differ_in_unit, pooled
from alphatune.problems import Problems, by_member
from alphatune.schema import COMMON, Profile, Schema, Target
from alphatune.terms import TaskTerms


class NumberTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        if any(profile.targets for profile in profiles.values()):
            labels = by_label(profiles, problems)
            return {"labels": tuple(_scaled(n, f"label {n!r}", labels[n], problems) for n in labels)}
        disclosed = {member: profile.target for member, profile in profiles.items()}
        target = _scaled(task.label_columns[0], "label", disclosed, problems)
        return {"target_mean": target.mean, "target_scale": target.scale}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        return other_labels(profile, schema)  # Any number can be scaled.

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        only = Target(name=schema.label, mean=schema.target_mean, scale=schema.target_scale)
        return [
            Comparison.of(t.name, f"label: {t.mean:.4g} ± {t.scale:.3g}", profiles, partial(_held, t.name))
            for t in schema.labels or [only]
        ]


def _held(name: str, profile: Profile) -> str:
    return mean_and_deviation(profile.target or moments_of(profile, name))


def _scaled(name: str, called: str, disclosed: Disclosed, problems: Problems) -> Target:
    known = {member: part for member, part in disclosed.items() if part}
    if not any(part.variance for part in known.values()) and len({part.mean for part in known.values()}) < 2:
        problems.add(
            f"task.label: {name!r} has no scale, as it varies in fewer than {COMMON} training rows "
            "of every member. Check the label, or add rows."
        )
    if differ_in_unit(known.values()):
        means = by_member({member: f"{part.mean:.3g}" for member, part in known.items()})
        problems.warn(f"The {called} averages {means}. Check that the unit is the same.")
    mean, scale = pooled(known.values())
    return Target(name=name, mean=mean, scale=scale)
