"""The agreement of a private market, whose schema the terms declare, and the warnings about its noise."""

import math
from collections.abc import Iterator

from alphatune.coordinator.agreement.base import Profiles
from alphatune.coordinator.agreement.whole import Agreement, agree
from alphatune.errors import InputError
from alphatune.problems import by_member, listed
from alphatune.terms import Terms
from alphatune.terms.privacy import requirements
from alphatune.terms.privacy.declared import PRIVATE_FORMS, declared_schema

_MOST_ON_TRAINING = 0.25
"""The length of the noise on a member's mean training gradient, in clips, beyond which it teaches little."""
_MOST_ON_APPRAISAL = 0.003
"""The noise on a coordinate of its mean validation gradient, in clips, beyond which its payments are luck."""


def agree_privately(profiles: Profiles, terms: Terms) -> Agreement:
    problems = list(requirements.problems(terms))
    if others := [name for name, each in profiles.items() if not (each.noise and each.form in PRIVATE_FORMS)]:
        problems.append(f"{listed(others)} did not answer as a private member does.")
    if problems:
        raise InputError(*problems)
    schemas = {name: declared_schema(terms.task, profile) for name, profile in profiles.items()}
    inputs = {name: f"{each.form} of {each.input_dtype} {each.input_shape}" for name, each in schemas.items()}
    if len(set(inputs.values())) > 1:
        raise InputError(f"The inputs are {by_member(inputs)}. Make them alike.")
    return agree(profiles, terms.task.model_copy(update={"pinned_schema": schemas[min(schemas)]}))


def noise_warnings(profiles: Profiles, terms: Terms, parameters: int) -> Iterator[str]:
    noises = {name: profile.noise for name, profile in profiles.items() if profile.noise}
    if terms.privacy and terms.task.pinned_schema:
        yield "`task.schema` is treated as public. Its means, counts and categories have no privacy."
    on_training = {name: noise.on_training * math.sqrt(parameters) for name, noise in noises.items()}
    if few := _too_few(profiles, "train", on_training, _MOST_ON_TRAINING):
        yield (
            f"Noise will swamp the updates of {few}, so their training rows add little to the model and earn "
            "little. Use a smaller model or a larger budget, or add rows."
        )
    on_appraisal = {name: noise.on_appraisal for name, noise in noises.items()}
    if few := _too_few(profiles, "validation", on_appraisal, _MOST_ON_APPRAISAL):
        yield (
            f"Noise will swamp the benefit to {few}, so whom their bids pay is largely luck. Use a larger "
            "budget, or add validation rows."
        )
    for name, noise in noises.items():
        if noise.budget.delta * (rows := sum(dict(profiles[name].rows).values())) >= 1:
            yield (
                f"member {name}: a delta of {noise.budget.delta:g} is not under one over its {rows:,} rows."
                " Lower `privacy.delta`, or the member's own `delta`."
            )


def _too_few(profiles: Profiles, split: str, noise: dict[str, float], most: float) -> str:
    """The members with too much noise, each with its rows and about as many as would do."""
    rows = {name: getattr(profiles[name].rows, split) for name in noise if noise[name] > most}
    return listed(
        f"{name} ({count:,} rows, where about {float(f'{count * noise[name] / most:.2g}'):,.0f} would do)"
        for name, count in rows.items()
    )
