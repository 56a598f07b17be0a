"""Inputs that their owners have prepared as tensors, which need only be alike."""

from collections.abc import Iterator
from typing import Any

from alphatune.inputs.form import InputForm
from alphatune.inputs.table import compare_columns
from alphatune.inputs.table.features import warn_of_unused_columns
from alphatune.problems import Problems
from alphatune.schema import Profile, Schema, TensorProfile
from alphatune.schema.usual import Usual
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles
from alphatune.wording import by_member


class TensorInputs:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        views = {member: profile.tensors for member, profile in profiles.items() if profile.tensors}
        listing = {member: f"{view.dtype} of shape {view.shape}" for member, view in views.items()}
        if len(set(listing.values())) > 1:
            problems.add(f"The inputs are {by_member(listing)}. Make them alike.")
        warn_of_unused_columns(profiles, "tensors", problems)
        first = views[min(views)]
        usual = Usual.at_any(profile.usual for profile in profiles.values())
        return {"input_shape": first.shape, "input_dtype": first.dtype, "usual": usual}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        expected = TensorProfile(shape=schema.input_shape, dtype=schema.input_dtype)
        if profile.tensors != expected:
            yield f"its inputs have {profile.tensors}, and the pinned schema has {expected}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        shape = " x ".join(map(str, schema.input_shape))
        inputs = Comparison.of(schema.form, shape, profiles, lambda p: p.tensors.dtype if p.tensors else "")
        return [inputs, *compare_columns(profiles, schema)]


FORM = InputForm(
    __name__,
    TensorInputs(),
    allows_shape=lambda shape, profile: profile.tensors is not None and shape == profile.tensors.shape,
    default_model="mlp",
    bytes_per_input=0,  # Tensors stay where their owner keeps them.
)
