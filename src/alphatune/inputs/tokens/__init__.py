"""Inputs that are a language model's tokens. Every member must hold the same base model."""

from collections.abc import Iterator
from typing import Any

from alphatune.inputs.form import InputForm
from alphatune.inputs.table import compare_columns
from alphatune.inputs.table.features import warn_of_unused_columns
from alphatune.problems import Problems
from alphatune.schema import Profile, Schema, TokenProfile
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles
from alphatune.wording import by_member


class TokenInputs:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        views = {member: profile.tokens for member, profile in profiles.items() if profile.tokens}
        if len(set(views.values())) > 1:
            held = by_member({member: _digest(view) for member, view in views.items()})
            problems.add(
                f"task.base_model: members hold different weights or tokenizers by this name ({held}). "
                "Give them all one member's copy."
            )
        warn_of_unused_columns(profiles, "text", problems)
        first = views[min(views)]
        return {"tokens": first, "input_shape": (first.max_tokens + 1,), "input_dtype": "int32"}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        if profile.tokens != schema.tokens:
            yield f"it reads {_described(profile.tokens)}, and the pinned schema {_described(schema.tokens)}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        agreed = schema.tokens.base_model if schema.tokens else ""
        base = Comparison.of("base model", agreed, profiles, lambda profile: _digest(profile.tokens))
        return [base, *compare_columns(profiles, schema)]


def _digest(view: TokenProfile | None) -> str:
    return view.digest[:8] if view else ""


def _described(view: TokenProfile | None) -> str:
    return f"{view.max_tokens:,} tokens of {view.base_model} ({_digest(view)})" if view else "no tokens"


FORM = InputForm(
    __name__,
    TokenInputs(),
    allows_shape=lambda shape, profile: bool(profile.tokens and shape == (profile.tokens.max_tokens + 1,)),
    default_model="lora",
    bytes_per_input=0,  # Rows are padded a batch at a time.
    has_graph=False,
)
