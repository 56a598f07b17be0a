"""Inputs that are images. The members agree one size, one number of colours and one scale."""

import math
import statistics
from collections.abc import Iterator
from typing import Any

from alphatune.inputs.form import InputForm
from alphatune.inputs.images.depths import agree_bits, scaled_moments
from alphatune.inputs.table import compare_columns
from alphatune.inputs.table.features import warn_of_unused_columns
from alphatune.problems import Problems
from alphatune.schema import MAX_IMAGE_SIZE, Profile, Schema
from alphatune.terms import TaskTerms
from alphatune.terms.comparison import Comparison, Profiles, differ_in_unit, pooled

DEFAULT_IMAGE_SIZE = 64
_OTHER_DEPTH = 8
"""Deep images that are so many times darker or brighter than a schema's are taken to have another depth."""


class ImageInputs:
    def agree(self, profiles: Profiles, task: TaskTerms, problems: Problems) -> dict[str, Any]:
        held = {member: profile.images for member, profile in profiles.items() if profile.images}
        views, bits = list(held.values()), agree_bits(held, task, problems)
        usual = [
            statistics.median_low(sides) for sides in zip(*((v.height, v.width) for v in views), strict=True)
        ]
        size = [task.image_size] * 2 if task.image_size else usual
        if not task.image_size and max(usual) > DEFAULT_IMAGE_SIZE:
            size = [max(1, side * DEFAULT_IMAGE_SIZE // max(usual)) for side in usual]
            problems.warn(
                f"Images of about {usual[1]} by {usual[0]} pixels are reduced to {size[1]} by {size[0]}. "
                "Set `task.image_size` to keep more detail."
            )
        if max(size) > MAX_IMAGE_SIZE:
            problems.add(f"task.image_size: {max(size):,} is past the limit of {MAX_IMAGE_SIZE:,}.")
        warn_of_unused_columns(profiles, "images", problems)
        depth = 3 if any(view.colour for view in views) else 1
        moments = [
            [each for view in views for each in scaled_moments(view, channel, bits).values()]
            for channel in range(depth)
        ]
        if differ_in_unit(moments[0]):
            problems.warn(
                "Some members' images are far darker than others'. Check that they are meant to be."
            )
        means, scales = zip(*map(pooled, moments), strict=True)
        return {
            "is_image": True,
            "input_shape": (depth, *size),
            "channel_means": means,
            "channel_scales": scales,
            "image_bits": bits,
        }

    def mismatches(self, profile: Profile, schema: Schema) -> Iterator[str]:
        """Any image can be resized, but a deep one may have a depth that the schema does not know."""
        if not (profile.images and schema.channel_means and schema.channel_scales):
            return
        expected = math.hypot(schema.channel_means[0], schema.channel_scales[0])
        for pixel_type, own in scaled_moments(profile.images, 0, schema.image_bits).items():
            ratio = math.sqrt(own.mean**2 + own.variance) / expected
            if pixel_type != "bytes" and ratio and not 1 / _OTHER_DEPTH < ratio < _OTHER_DEPTH:
                yield (
                    f"its images of {pixel_type} are {ratio:.3g} times as bright as those of the pinned "
                    "schema, as if they had another depth; save them in 8 bits"
                )

    def compare(self, profiles: Profiles, schema: Schema) -> list[Comparison]:
        shape = " x ".join(map(str, schema.input_shape))
        return [Comparison.of(schema.form, shape, profiles, _usual_image), *compare_columns(profiles, schema)]


def _usual_image(profile: Profile) -> str:
    images = profile.images
    return f"{'colour' if images.colour else 'grey'}, {images.height} x {images.width}" if images else ""


FORM = InputForm(
    __name__,
    ImageInputs(),
    allows_shape=lambda shape, _: math.prod(shape) <= 3 * MAX_IMAGE_SIZE**2,
    default_model="cnn",
    bytes_per_input=1,
)
