"""Survival, in which each row has a time to an event that may not have been seen.

The members agree a time scale, which is about the mean time for which a row was followed.
"""

import math
from collections.abc import Iterator
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import COMMON, Profile, Schema, fold
from alphatune.tasks.kind import KindDefaults, TaskKind
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, mean_and_deviation, other_unit, pooled
from alphatune.wording import by_member, quoted

_OTHER_UNIT = 6
"""Weeks and days are the closest units that are likely to be mixed."""


class TimeTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        time, event = task.label_columns
        mean, _ = pooled(profile.target for profile in profiles.values())
        if mean <= 0:
            problems.add(
                f"task.label: {time!r} gives no time scale, as it is above 0 in fewer than {COMMON} "
                "training rows of every member. It must name the time to the event or to the last contact."
            )
        if not any(map(_events, profiles.values())):
            problems.add(
                f"task.event: {event!r} is 0 in every training row. Write 1 where the event was seen."
            )
        _refuse_differences(profiles, task, problems)
        scale = _rounded(mean, 2)
        horizons = sorted(set(task.horizons or (_rounded(scale * factor, 1) for factor in (0.5, 1, 2))))
        return {"target_scale": scale, "event": event, "horizons": tuple(horizons)}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        return iter(())  # Any time can be scaled.

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        scale = f"time, on a scale of {schema.target_scale:g}"
        return [
            Comparison.of(schema.label, scale, profiles, lambda profile: mean_and_deviation(profile.target)),
            Comparison.of(str(schema.event), "event", profiles, lambda profile: f"{_events(profile):,} seen"),
        ]


def _events(profile: Profile) -> int:
    return profile.classes.get("event", 0)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _refuse_differences(profiles: Profiles, task: TaskTerms, problems: Problems) -> None:
    (time, event), kept = task.label_columns, {*map(fold, task.keep)}
    means = {member: p.target.mean for member, p in profiles.items() if p.target and p.target.mean > 0}
    if fold(time) not in kept and means and max(means.values()) > _OTHER_UNIT * min(means.values()):
        listing = by_member({member: f"{mean:.3g}" for member, mean in means.items()})
        problems.add(other_unit(f"The time {time!r}", listing, time))
    shares = {member: _events(profile) / profile.rows.train for member, profile in profiles.items()}
    if fold(event) not in kept and _seem_reversed(shares, profiles):
        listing = by_member({member: f"{share:.0%}" for member, share in shares.items()})
        problems.add(
            f"The share of rows with an event is {listing}, so {event!r} seems to be reversed at some "
            f"member. Write it the same way everywhere. If it is so already, set `keep = [{quoted(event)}]` "
            "under [task]."
        )


def _seem_reversed(shares: dict[str, float], profiles: Profiles) -> bool:
    """Whether two shares of events are over a half apart, even if each is off by a standard error."""
    error = {m: math.sqrt(share * (1 - share) / profiles[m].rows.train) for m, share in shares.items()}
    return max(shares[m] - error[m] for m in shares) - min(shares[m] + error[m] for m in shares) > 0.5


KIND = TaskKind(
    __name__,
    TimeTargets(),
    has_evidence=True,
    metrics=("loss", "c_index"),
    headline=lambda _: "c_index",
    has_trees=True,
    own_keys=("event", "event_values", "horizons"),
    defaults=KindDefaults(
        always={"task": {"event": "event"}},
        # Only events teach a survival model, and they are usually few.
        with_early_stopping={"task": {"hidden": []}, "training": {"lr": 0.05, "weight_decay": 0.02}},
    ),
)
