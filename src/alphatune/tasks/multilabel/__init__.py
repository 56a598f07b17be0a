"""Several labels, each of which is a yes or a no. The members agree the share of yes in each."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import COMMON, Profile, Schema, Target
from alphatune.tasks.kind import TaskKind, by_label, moments_of, other_labels
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, pooled
from alphatune.wording import listed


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


KIND = TaskKind(
    __name__,
    FlagTargets(),
    has_trees=True,
    has_evidence=True,
    metrics=(
        "loss",
        "accuracy",
        "f1",
        "precision",
        "recall",
        "auc",
        "average_precision",
        "calibration_error",
    ),
    headline=lambda _: "average_precision",
    several_labels=True,
    has_thresholds=True,
)
