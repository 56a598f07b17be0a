"""What the kinds with several labels share: every member must have the same ones."""

from collections.abc import Iterator, Mapping

from alphatune.coordinator.agreement.base import Profiles
from alphatune.problems import Problems, by_member, listed
from alphatune.schema import Moments, Profile, Schema, fold

Disclosed = Mapping[str, Moments | None]
"""What each member discloses of one label."""


def by_label(profiles: Profiles, problems: Problems) -> dict[str, Disclosed]:
    """Labels come from one list in the terms or are numbered, so members can differ only in how many."""
    names = next(iter(profiles.values())).targets
    if any(list(profile.targets) != list(names) for profile in profiles.values()):
        counts = by_member({member: str(len(profile.targets) or 1) for member, profile in profiles.items()})
        problems.add(f"The number of labels in a row is {counts}. All members must bring the same labels.")
        return {}
    return {name: {member: profile.targets[name] for member, profile in profiles.items()} for name in names}


def moments_of(profile: Profile, name: str) -> Moments | None:
    return next((moments for own, moments in profile.targets.items() if fold(own) == fold(name)), None)


def other_labels(profile: Profile, schema: Schema) -> Iterator[str]:
    """The mismatch of a member whose labels are not those of a pinned schema."""
    if {fold(label.name) for label in schema.labels} != set(map(fold, profile.targets)):
        yield f"the pinned schema is for the labels {listed(map(repr, schema.label_columns))}"
