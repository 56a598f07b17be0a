"""What the members' data has now that the model from which they continue cannot see."""

from collections.abc import Iterator

from alphatune.coordinator.agreement.base import Profiles
from alphatune.coordinator.agreement.forms.features import column_names
from alphatune.coordinator.agreement.scaling import pooled
from alphatune.problems import listed, quoted
from alphatune.schema import Feature, Schema, fold
from alphatune.terms import TaskTerms

_AFRESH = "remove `task.start_from` to start afresh"
_MOVED = 3.0
"""A column is reported once its mean has moved by so many of its earlier deviations."""
REMEDY = (
    "`task.start_from` pins the earlier model's columns and classes. Mend the data, put a new label into "
    f"an earlier class with `task.classes`, or {_AFRESH}."
)


def warnings(profiles: Profiles, task: TaskTerms, schema: Schema) -> Iterator[str]:
    known = {feature.name for feature in schema.features}
    if new := [name for name in column_names(profiles) if name not in known]:
        yield (
            f"The earlier model has no input for {listed(map(quoted, new))}, so it is left out. Add it to "
            f"`task.ignore` to confirm, or {_AFRESH}."
        )
    for feature in schema.features:
        yield from _changes(profiles, feature)
    flagged = None if schema.positive is None else fold(schema.classes[schema.positive])
    differs = {
        "positive": task.positive and fold(task.positive) != flagged,
        "horizons": task.horizons and set(task.horizons) != set(schema.horizons),
        "image_size": task.image_size and task.image_size != max(schema.input_shape),
    }
    for key in (key for key in differs if differs[key]):
        yield f"`task.{key}` has no effect, as the earlier model's is kept. Remove it, or {_AFRESH}."


def _changes(profiles: Profiles, feature: Feature) -> Iterator[str]:
    views = [
        profile.columns[feature.name] for profile in profiles.values() if feature.name in profile.columns
    ]
    column = f"Column {quoted(feature.name)}"
    if unseen := sorted({value for view in views for value in view.categories} - set(feature.categories)):
        yield (
            f"{column} has new values, which the earlier model has no inputs for and treats as rare ones: "
            f"{listed(map(quoted, unseen))}. If they matter, {_AFRESH}."
        )
    moments = [view.moments for view in views if view.moments]
    if (
        moments
        and feature.kind == "number"
        and abs(pooled(moments)[0] - feature.mean) > _MOVED * feature.scale
    ):
        yield (
            f"{column} averages {pooled(moments)[0]:.3g}, and averaged {feature.mean:.3g} for the earlier "
            "model. Check that the unit is the same."
        )
