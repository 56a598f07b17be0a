"""The keys under `[privacy]`, the public bounds of a number, and the defaults of a private market."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from alphatune.frozen import Frozen
from alphatune.terms.values import Count, Positive, not_a_flag

Epsilon = Annotated[float, Field(ge=0.1, le=50), BeforeValidator(not_a_flag)]
Delta = Annotated[float, Field(ge=1e-10, le=0.01), BeforeValidator(not_a_flag)]
"""Outside these bounds the accountant loses its precision, or the guarantee its meaning."""


_TRAINING = {"lr": 0.2, "weight_decay": 0.002, "clip": 2.0, "server": "nesterov", "server_momentum": 0.6}


def _a_pair(bounds: object) -> object:
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise ValueError(f"give each number its lowest and highest value, such as [0, 110], not {bounds}")
    return bounds


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if not bounds[1] - bounds[0] > 1e-30:
        raise ValueError(f"the lowest value comes first and is under the highest, unlike in {list(bounds)}")
    return bounds


_Bound = Annotated[float, Field(ge=-1e30, le=1e30), BeforeValidator(not_a_flag)]
Range = Annotated[tuple[_Bound, _Bound], BeforeValidator(_a_pair), AfterValidator(_rising)]


class PrivacyTerms(Frozen):
    epsilon: Epsilon
    delta: Delta = 1e-5
    clip: Positive = 3.0
    """The longest gradient that one row adds to a training step. A short one skews probabilities."""
    validation_clip: Positive = 2.0
    """The longest gradient that one row adds to a validation gradient. A short one biases payments."""
    batch_size: Count = 512
    """The expected rows in a noisy step. Training at home keeps to `training.batch_size`."""


def private_defaults(keys: Mapping[str, Any], is_built_in: bool) -> dict[str, dict[str, Any]]:
    """The defaults of a market with `[privacy]`, which are the same in every edition."""
    training = keys.get("training")
    size = training.get("batch_size") if isinstance(training, Mapping) else None
    return {
        "task": {"ramps": 8, "hidden": [16]} if is_built_in else {},
        "training": _TRAINING if is_built_in else {},
        "appraisal": {"method": "in-run"},
        "tuning": {"method": "steer"},
        "privacy": {"batch_size": size} if isinstance(size, int) else {},
    }
