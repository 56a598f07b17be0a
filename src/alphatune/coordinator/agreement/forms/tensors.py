"""Agreeing inputs that their owners have prepared, which need only be alike."""

from collections.abc import Iterator
from typing import Any

from alphatune.coordinator.agreement.base import Comparison, Profiles
from alphatune.coordinator.agreement.forms.features import warn_of_unused_columns
from alphatune.coordinator.agreement.forms.table import compare_columns
from alphatune.problems import Problems, by_member
from alphatune.schema import Profile, Schema, TensorProfile
from alphatune.terms import TaskTerms


class TensorInputs:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        views = {member: profile.tensors for member, profile in profiles.items() if profile.tensors}
        listing = {member: f"{view.dtype} of shape {view.shape}" for member, view in views.items()}
        if len(set(listing.values())) > 1:
            problems.add(f"The inputs are {by_member(listing)}. Make them alike.")
        warn_of_unused_columns(profiles, "tensors", problems)
        first = views[min(views)]
        return {"input_shape": first.shape, "input_dtype": first.dtype}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        expected = TensorProfile(shape=schema.input_shape, dtype=schema.input_dtype)
        if profile.tensors != expected:
            yield f"its inputs have {profile.tensors}, and the pinned schema has {expected}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        shape = " x ".join(map(str, schema.input_shape))
        inputs = Comparison.of(schema.form, shape, profiles, lambda p: p.tensors.dtype if p.tensors else "")
        return [inputs, *compare_columns(profiles, schema)]
