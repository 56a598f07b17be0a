"""Checking the members against a schema that the market file pins."""

from collections.abc import Iterator, Mapping

from alphatune.coordinator.agreement.findings import some
from alphatune.schema import Profile, Schema, TensorProfile, fold
from alphatune.terms import TaskTerms

_FITTING = {"number": ("number", "identifier"), "date": ("date",), "category": ("category", "text")}


def mismatches(profiles: Mapping[str, Profile], task: TaskTerms, schema: Schema) -> list[str]:
    if schema.kind != task.kind:
        return [f"task.schema: it is for {schema.kind}, but `task.kind` is {task.kind}. Change one of them."]
    return [
        f"member {member}: {mismatch}. Mend the data, or remove `task.schema` to agree a new one."
        for member, profile in profiles.items()
        for mismatch in _mismatches(profile, schema)
    ]


def _mismatches(profile: Profile, schema: Schema) -> Iterator[str]:
    known = set(map(fold, schema.classes))
    if unknown := [name for name in profile.classes if fold(name) not in known]:
        yield f"the pinned schema has no class {some(map(repr, unknown))}"
    if profile.form != schema.form:
        yield f"its data is {profile.form}, and the pinned schema is for {schema.form}"
        return
    expected = TensorProfile(shape=schema.input_shape, dtype=schema.input_dtype)
    if profile.tensors and profile.tensors != expected:
        yield f"its inputs have {profile.tensors}, and the pinned schema has {expected}"
    for feature in schema.features:
        view = profile.columns.get(feature.name)
        if view is None:
            yield f"it lacks the column {feature.name!r} of the pinned schema"
        elif view.kind not in ("empty", *_FITTING[feature.kind]):
            yield f"column {feature.name!r} is {view.reason or view.kind}, and is pinned as {feature.kind}"
