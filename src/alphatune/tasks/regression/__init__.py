"""Regression, in which each label is a number. The members agree its mean and its scale."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import COMMON, Profile, Schema, Target
from alphatune.tasks.kind import Disclosed, TaskKind, by_label, moments_of, other_labels
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, differ_in_unit, mean_and_deviation, pooled
from alphatune.wording import by_member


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


KIND = TaskKind(
    __name__,
    NumberTargets(),
    metrics=("loss", "rmse", "mae", "r2"),
    headline=lambda schema: "r2" if schema.labels else "rmse",  # Several labels may differ in unit.
    loss_meaning="Loss is the squared error of the standardised label, and not an amount of money.",
    several_labels=True,
    is_standardised=True,
)
