"""The agreement of a private market, whose schema the terms declare, and the warnings about its noise."""

import math
from collections.abc import Iterator

from alphatune.coordinator.agreement import Agreement, agree
from alphatune.errors import InputError
from alphatune.market_file import privacy
from alphatune.market_file.privacy import PRIVATE_FORMS, declared_schema
from alphatune.terms import Terms
from alphatune.terms.comparison import Profiles
from alphatune.wording import by_member, listed

# Noise is measured in clips. The limits are where it begins to cost much in `benchmarks/privacy.py`.
_MOST_ON_MODEL = 0.15
"""The length of the noise on the mean training gradient of all members, beyond which the model suffers."""
_MOST_ON_UPDATES = 0.25
"""The same for one member, beyond which it teaches little."""
_MOST_ON_PAYMENTS = 2e-4
"""Benefit multiplies two noisy vectors, so its noise is the bidder's on a coordinate times the sellers'."""
_LEAST_ON_UPDATES = 0.04
"""Even an update without noise has a length, by which the bidder's noise is multiplied."""
_REMEDY = "Use a larger budget or a smaller model, or add rows."


def agree_privately(profiles: Profiles, terms: Terms) -> Agreement:
    problems = list(privacy.problems(terms))
    if others := [name for name, each in profiles.items() if not (each.noise and each.form in PRIVATE_FORMS)]:
        problems.append(f"{listed(others)} did not answer as a private member does.")
    if problems:
        raise InputError(*problems)
    schemas = {name: declared_schema(terms.task, profile) for name, profile in profiles.items()}
    inputs = {name: f"{each.form} of {each.input_dtype} {each.input_shape}" for name, each in schemas.items()}
    if len(set(inputs.values())) > 1:
        raise InputError(f"The inputs are {by_member(inputs)}. Make them alike.")
    # The declared schema names the identifier, and a private profile does not say who has that column.
    return agree(profiles, terms.task.model_copy(update={"pinned_schema": schemas[min(schemas)], "id": None}))


def noise_warnings(profiles: Profiles, terms: Terms, parameters: int) -> Iterator[str]:
    """A member that checks its own data has only its own profile, and takes the others to be large."""
    noises = {name: profile.noise for name, profile in profiles.items() if profile.noise}
    if terms.privacy and terms.task.pinned_schema:
        yield "`task.schema` is treated as public. Its means, counts and categories have no privacy."
    rows = {name: profiles[name].rows.train for name in noises}
    on_updates = {name: noise.on_training * math.sqrt(parameters) for name, noise in noises.items()}
    on_sums, all_rows = {name: rows[name] * on_updates[name] for name in noises}, sum(rows.values())
    if len(noises) > 1 and (on_model := math.hypot(*on_sums.values()) / all_rows) > _MOST_ON_MODEL:
        yield (
            f"Noise will swamp the model, which is trained on {_short(all_rows, on_model / _MOST_ON_MODEL)}. "
            + _REMEDY
        )
    elif few := _too_few(profiles, "train", on_updates, _MOST_ON_UPDATES):
        yield f"Noise will swamp the updates of {few}, so they will teach and earn little. {_REMEDY}"
    total = sum(on_sums.values())
    on_payments = {
        name: noise.on_appraisal
        * max((total - on_sums[name]) / (all_rows - rows[name] or 1), _LEAST_ON_UPDATES)
        for name, noise in noises.items()
    }
    if few := _too_few(profiles, "validation", on_payments, _MOST_ON_PAYMENTS):
        yield (
            f"Noise will swamp the payments of {few}, so whom their bids pay is largely luck. Use a larger "
            "budget or a smaller model, or give them more `validation` rows."
        )
    for name, noise in noises.items():
        if noise.budget.delta * (count := sum(dict(profiles[name].rows).values())) >= 1:
            yield (
                f"member {name}: a delta of {noise.budget.delta:g} is not under one over its {count:,} rows."
                " Lower `privacy.delta`, or the member's own `delta`."
            )


def _too_few(profiles: Profiles, split: str, noise: dict[str, float], most: float) -> str:
    """The members with too much noise, each with its rows and about as many as would do."""
    return listed(
        f"{name} ({_short(getattr(profiles[name].rows, split), noise[name] / most)})"
        for name in noise
        if noise[name] > most
    )


def _short(rows: int, excess: float) -> str:
    return f"{rows:,} rows where about {float(f'{rows * excess:.2g}'):,.0f} would do"
