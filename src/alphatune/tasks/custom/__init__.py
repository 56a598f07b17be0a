"""Targets of any shape, for the user's own loss. The members agree their shape and type."""

from collections.abc import Iterator
from typing import Any

from alphatune.problems import Problems
from alphatune.schema import Profile, Schema, TensorProfile
from alphatune.tasks.kind import TaskKind
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles
from alphatune.wording import by_member


class ArrayTargets:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        first, *others = {profile.target_array for profile in profiles.values()}
        if others:
            held = by_member({member: _described(p.target_array) for member, p in profiles.items()})
            problems.add(f"The targets are {held}. All members must bring the same shape and type.")
        return {"target_array": first}

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        if profile.target_array != schema.target_array:
            ours, theirs = _described(profile.target_array), _described(schema.target_array)
            yield f"its targets are {ours}, and the pinned schema is for {theirs}"

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        agreed = f"target: {_described(schema.target_array)}"
        return [Comparison.of(schema.label, agreed, profiles, lambda p: _described(p.target_array))]


def _described(array: TensorProfile | None) -> str:
    return f"{array.dtype} of shape {array.shape}" if array else "single labels"


def _problems(task: TaskTerms) -> Iterator[str]:
    if not task.loss:
        yield f'task.loss: the kind "{task.kind}" has no loss of its own; name one, as in "torch.nn:MSELoss"'


KIND = TaskKind(__name__, ArrayTargets(), metrics=("loss",), headline=lambda _: "loss", problems=_problems)
