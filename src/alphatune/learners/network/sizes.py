"""The sizes of the built-in models, worked out without torch and without building them."""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from alphatune.inputs import model_for, options_for
from alphatune.terms import TaskTerms

MAX_LAYERS = 1_000
HIDDEN = (64,)
CHANNELS = (16, 32, 32)
POOLED_SIDE = 4
"""The CNN averages its last maps down to this many cells a side."""


class Size(NamedTuple):
    parameters: int
    activations: int = 0
    """How many numbers the layers put out for one row."""


def planned_size(task: TaskTerms, form: str, input_shape: Sequence[int], outputs: int) -> Size:
    """The size of a built-in model. Any other counts as nothing until its factory has made it."""
    if size_of := SIZES.get(model_for(task, form)):
        with suppress(TypeError, ValueError):  # The factory refuses the same options, and says why.
            return size_of(input_shape, outputs, **options_for(task, form))
    return Size(0)


def layer_widths(given: Sequence[int]) -> list[int]:
    if len(given) > MAX_LAYERS:
        raise ValueError(f"it would have {len(given):,} layers, and the limit is {MAX_LAYERS:,}")
    widths = [*map(operator.index, given)]
    if min(widths, default=1) < 1:
        raise ValueError(f"a layer has a width of 1 or more, not {min(widths)}")
    return widths


def _linear_size(input_shape: Sequence[int], outputs: int) -> Size:
    return _mlp_size(input_shape, outputs, hidden=())


def _mlp_size(input_shape: Sequence[int], outputs: int, hidden: Sequence[int] = HIDDEN) -> Size:
    widths = [math.prod(input_shape), *layer_widths(hidden), outputs]
    return Size(sum((before + 1) * after for before, after in pairwise(widths)), sum(widths))


def _cnn_size(input_shape: Sequence[int], outputs: int, channels: Sequence[int] = CHANNELS) -> Size:
    (depth, *sides), parameters, activations = input_shape, 0, math.prod(input_shape)
    for size in layer_widths(channels):
        parameters += (9 * depth + 1) * size
        activations += size * math.prod(sides)
        depth, sides = size, [math.ceil(side / 2) for side in sides]
    pooled = depth * math.prod(min(side, POOLED_SIDE) for side in sides)
    return Size(parameters + (pooled + 1) * outputs, activations + outputs)


SIZES: dict[str, Callable[..., Size]] = {"linear": _linear_size, "mlp": _mlp_size, "cnn": _cnn_size}
"""What each built-in factory would build from the same arguments."""
