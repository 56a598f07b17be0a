"""The table of input forms, with the facts about each that every layer may need."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from alphatune.schema.limits import MAX_FEATURES, MAX_IMAGE_SIZE

if TYPE_CHECKING:
    from alphatune.schema.agreed import Schema
    from alphatune.schema.profile import Profile


@dataclass(frozen=True)
class FormFacts:
    """Stored profiles and schemas do not name their form, so each form says how it is recognised."""

    is_profiled: Callable[["Profile"], bool]
    is_agreed: Callable[["Schema"], bool]
    allows_shape: Callable[[tuple[int, ...], "Profile"], bool]
    """Whether a member with this profile should accept inputs of this shape."""
    default_model: str
    bytes_per_input: int


# The first form that recognises a profile or a schema is its form, so a new one goes at the top.
INPUT_FORMS = {
    "tokens": FormFacts(
        is_profiled=lambda profile: profile.tokens is not None,
        is_agreed=lambda schema: schema.tokens is not None,
        allows_shape=lambda shape, profile: bool(
            profile.tokens and shape == (profile.tokens.max_tokens + 1,)
        ),
        default_model="lora",
        bytes_per_input=0,  # Rows are padded a batch at a time.
    ),
    "images": FormFacts(
        is_profiled=lambda profile: profile.images is not None,
        is_agreed=lambda schema: schema.is_image,
        allows_shape=lambda shape, _: math.prod(shape) <= 3 * MAX_IMAGE_SIZE**2,
        default_model="cnn",
        bytes_per_input=1,
    ),
    "tensors": FormFacts(
        is_profiled=lambda profile: profile.tensors is not None,
        is_agreed=lambda schema: not schema.features,
        allows_shape=lambda shape, profile: profile.tensors is not None and shape == profile.tensors.shape,
        default_model="mlp",
        bytes_per_input=0,  # Tensors stay where their owner keeps them.
    ),
    "table": FormFacts(
        is_profiled=lambda _: True,
        is_agreed=lambda _: True,
        allows_shape=lambda shape, _: math.prod(shape) <= MAX_FEATURES,
        default_model="mlp",
        bytes_per_input=4,
    ),
}
