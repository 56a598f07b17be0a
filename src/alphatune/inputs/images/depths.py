"""Which value is white in an image that is not of 8 bits.

A file does not say: a scanner's 12 bits are stored in 16, and floats may run to 1 or to 255. So the members
agree the depths from how bright their images are, and each image is then read by its own pixels alone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from alphatune.problems import Problems
from alphatune.schema import ImageBits, ImageGroup, ImageProfile, Moments, PixelType
from alphatune.terms import TaskTerms
from alphatune.wording import by_member

USUAL_BITS = ImageBits(integers=(12, 16), floats=(1, 8, 12, 16))
"""The depths for a type of image that no member has described."""
_STORED_BITS = {"bytes": 8, "integers": 16, "floats": 1}
_DEEP: tuple[PixelType, ...] = ("integers", "floats")
_SPARE_BITS = 0.5
"""Resampling and sharpening leave some pixels brighter than white."""
_SMALL_FLOAT_BITS = 4
"""Floats this small have been standardised, if they do not run from 0 to 1."""
_APART_BITS = 1.5
"""The nearest usual depths are two bits apart, and like pictures at one depth are nearer than this."""


def bits_of(brightest: float) -> float:
    """The bits that a pixel needs, rounded up to a quarter so that its value is not disclosed."""
    return math.ceil(4 * math.log2(1 + brightest)) / 4


def gain(pixel_type: PixelType, bits: float, agreed: ImageBits) -> float:
    """The factor that brings an image from the scale of its file's type to that of its depth."""
    if pixel_type == "bytes":
        return 1.0
    depth = _least_depth(bits, getattr(agreed, pixel_type))
    return float((2 ** _STORED_BITS[pixel_type] - 1) / (2**depth - 1))


def own_gain(pixel_type: PixelType, bits: float) -> float:
    """The gain of an image before any depth is agreed."""
    depths = (_own_depth(pixel_type, bits),)
    return gain(pixel_type, bits, ImageBits(integers=depths, floats=depths))


def declared_bits(task: TaskTerms) -> ImageBits:
    """The depths of `task.image_bits`, or else the usual ones."""
    if not task.image_bits:
        return USUAL_BITS
    integers = tuple(depth for depth in task.image_bits if depth > 1)
    return ImageBits(integers=integers or ImageBits().integers, floats=task.image_bits)


def agree_bits(views: Mapping[str, ImageProfile], task: TaskTerms, problems: Problems) -> ImageBits:
    """The depths that put all the members' images on one scale."""
    if task.image_bits:
        return declared_bits(task)
    # Beside 8-bit images that are all dim, a dim image of 16 bits is a like picture, and not a shallow one.
    dimness = 8 - max((group.most_bits for group in _groups(views, "bytes").values()), default=8)
    dimness = dimness if dimness >= _APART_BITS else 0
    agreed = {}
    for pixel_type in _DEEP:
        groups, usual = _groups(views, pixel_type), ImageBits() if dimness else USUAL_BITS
        wanted = _depth_by_member(groups, pixel_type, dimness)
        agreed[pixel_type] = tuple(sorted(set(wanted.values()))) or getattr(usual, pixel_type)
        if len(set(wanted.values())) > 1 and not _can_be_told_apart(groups, wanted):
            problems.add(
                "task.image_bits: the members' images seem to differ in depth "
                f"({by_member({member: _named(depth) for member, depth in wanted.items()})}), but some may "
                f"only be dark. {_remedy(agreed[pixel_type])}"
            )
    return ImageBits(**agreed)


def undeclared_bits(name: str, view: ImageProfile, task: TaskTerms) -> Iterator[str]:
    """The refusal of a private member whose images would be read at several of the usual depths."""
    if task.image_bits or task.pinned_schema:
        return
    for pixel_type in _DEEP:
        if group := _groups({name: view}, pixel_type).get(name):
            ends = (group.least_bits, group.most_bits)
            least, most = (_least_depth(bits, getattr(USUAL_BITS, pixel_type)) for bits in ends)
            if least != most:
                yield (
                    f"member {name}: some of its images fit a depth of {_named(least)} and others need "
                    f"{_named(most)}, and under [privacy] no image may decide how the others are read. "
                    f"{_remedy((least, most))}"
                )


def scaled_moments(view: ImageProfile, channel: int, agreed: ImageBits) -> dict[PixelType, Moments]:
    """The moments of one colour in each type of a member's images, as those are read at these depths."""
    scaled = {}
    for pixel_type, group in view.groups.items():
        if group.channels:
            stored, factor = group.channels[channel], gain(pixel_type, group.usual_bits, agreed)
            scaled[pixel_type] = Moments(
                count=stored.count, mean=stored.mean * factor, variance=stored.variance * factor**2
            )
    return scaled


def _groups(views: Mapping[str, ImageProfile], pixel_type: PixelType) -> dict[str, ImageGroup]:
    """Each member's images of one type, unless they are all black and so show no depth."""
    found = {member: view.groups.get(pixel_type) for member, view in sorted(views.items())}
    return {member: group for member, group in found.items() if group and group.most_bits}


def _least_depth(bits: float, depths: Sequence[int]) -> int:
    holding = (depth for depth in depths if bits <= max(depth, _SMALL_FLOAT_BITS) + _SPARE_BITS)
    return min(holding, default=max(depths))


def _own_depth(pixel_type: PixelType, bits: float, dimness: float = 0) -> int:
    """The least even depth that holds these bits, or 1 for small floats."""
    depths = [*([1] if pixel_type == "floats" else []), *range(8, 65, 2)]
    depth = _least_depth(bits, depths)
    return depth if depth == 1 else max(depth, min(16, _least_depth(bits + dimness, depths)))


def _depth_by_member(
    groups: Mapping[str, ImageGroup], pixel_type: PixelType, dimness: float
) -> dict[str, int]:
    """A member has the depth of a brighter one, unless both its usual and its brightest images are darker."""
    depths, brighter = {}, None
    for member, group in sorted(groups.items(), key=lambda pair: -pair[1].most_bits):
        if brighter is None or (
            min(brighter.most_bits - group.most_bits, brighter.usual_bits - group.usual_bits) >= _APART_BITS
        ):
            brighter = group
        depths[member] = _own_depth(pixel_type, brighter.most_bits, dimness)
    return depths


def _can_be_told_apart(groups: Mapping[str, ImageGroup], wanted: Mapping[str, int]) -> bool:
    """Whether each image's own pixels show its member's depth, and the members are then about as bright."""
    depths = list(wanted.values())
    shortfalls = [wanted[member] - group.most_bits for member, group in groups.items()]
    return max(shortfalls) - min(shortfalls) <= 2 and all(
        _least_depth(bits, depths) == wanted[member]
        for member, group in groups.items()
        for bits in (group.least_bits, group.most_bits)
    )


def _named(depth: int) -> str:
    return "0 to 1" if depth == 1 else f"{depth} bits"


def _remedy(depths: Sequence[int]) -> str:
    return (
        f"Set `task.image_bits = {max(depths)}` if they are all on one scale, or "
        f"`task.image_bits = {list(depths)}` to read each image at the least depth that holds it."
    )
