"""What members disclose about their data, and the one schema that they agree from it."""

import math
import re
import unicodedata
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from alphatune.frozen import Frozen, added

COMMON = 5
"""A category, or a mean, is disclosed only when at least this many training rows stand behind it."""

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 2_000
MAX_FEATURES = 50_000
MAX_CLASSES = 10_000
MAX_IMAGE_SIZE = 1_024
MAX_IMAGE_PIXELS = 80_000_000
MAX_PREPARED_BYTES = 2**35

DATE_CYCLES = (365.2425, 7.0, 1.0)
"""The periods, in days, whose sine and cosine a date contributes beside its trend."""

Form = Literal["table", "images", "tensors"]
Size = Annotated[int, Field(ge=0)]
Scale = Annotated[float, Field(gt=0)]


def fold(text: str) -> str:
    """The spelling under which names and values are compared: letter case and stray spaces do not count."""
    visible = re.sub("[\ufeff\u200b]", "", unicodedata.normalize("NFKC", text))
    return " ".join(visible.split()).casefold()


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text) is not None


def natural(text: str) -> tuple[float, list[str | tuple[int, str]], str]:
    """A sort key that puts 2 before 10 and x2 before x10, so that labels 0 to 11 are classes 0 to 11."""
    parts = re.split("([0-9]+)", fold(text))
    value = float(text) if is_number(text) else math.inf
    return value, [(len(part), part) if odd % 2 else part for odd, part in enumerate(parts)], text


class RowCounts(Frozen):
    train: Size
    validation: Size
    test: Size


class Moments(Frozen):
    count: Annotated[int, Field(ge=1)]
    mean: float
    variance: Annotated[float, Field(ge=0)]


class ColumnProfile(Frozen):
    """One column of one member. Only numbers and dates have moments, and only a category has values."""

    kind: Literal["number", "date", "category", "text", "identifier", "unusable", "empty"]
    has_missing: bool = False
    moments: Moments | None = None
    categories: tuple[str, ...] = ()
    unit: str = ""
    reason: str = ""
    """Why an unusable column is so. It quotes no value."""


class ImageProfile(Frozen):
    """The median size of a member's training images, and the moments of red, green and blue in [0, 1]."""

    height: Annotated[int, Field(ge=1)]
    width: Annotated[int, Field(ge=1)]
    colour: bool
    channels: tuple[Moments, Moments, Moments] | None = None


class TensorProfile(Frozen):
    shape: tuple[Size, ...]
    dtype: str


class Profile(Frozen):
    """All that a member discloses about its data."""

    fingerprint: str
    rows: RowCounts
    columns: dict[str, ColumnProfile] = Field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    """Which of the names in `task.ignore` the member has."""
    images: ImageProfile | None = None
    tensors: TensorProfile | None = None
    classes: dict[str, Size] = Field(default_factory=dict)
    """Training rows by class. A class found only among validation or test rows has 0."""
    target: Moments | None = None
    guessed_encoding: str | None = None
    """Set when a file was not Unicode, so that its accents rest on an assumption."""

    @property
    def form(self) -> Form:
        return "images" if self.images else "tensors" if self.tensors else "table"


class Feature(Frozen):
    """How one column becomes inputs."""

    name: str
    kind: Literal["number", "date", "category"]
    mean: float = 0.0
    scale: Scale = 1.0
    categories: tuple[str, ...] = ()
    flag_missing: bool = False
    knots: tuple[float, ...] = added(())
    """A number also gets one ramp between each two neighbouring knots, which are in standardised units."""

    @property
    def ramps(self) -> int:
        return max(0, len(self.knots) - 1)

    @property
    def width(self) -> int:
        widths = {"number": 1, "date": 1 + 2 * len(DATE_CYCLES), "category": len(self.categories)}
        return widths[self.kind] + self.ramps + self.flag_missing

    @model_validator(mode="after")
    def _has_usable_knots(self) -> Self:
        if self.knots and (self.kind != "number" or list(self.knots) != sorted(set(self.knots))):
            raise ValueError("only a number has knots, and they must increase")
        return self


class Schema(Frozen):
    """How any member's rows become the model's inputs and targets."""

    format: Literal[1] = 1
    kind: Literal["classification", "regression"]
    input_shape: tuple[Size, ...]
    input_dtype: str = "float32"
    is_image: bool = False
    classes: tuple[str, ...] = ()
    class_counts: tuple[Size, ...] = ()
    """Training rows by class, over all members. It is 0 for a class that nobody trains on."""
    target_mean: float = 0.0
    target_scale: Scale = 1.0
    label: str = "label"
    columns: tuple[str, ...] | None = None
    """The names of the columns of a file without a header."""
    features: tuple[Feature, ...] = ()
    channel_means: tuple[float, ...] = ()
    channel_scales: tuple[Scale, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.classes) or 1

    @property
    def form(self) -> Form:
        return "images" if self.is_image else "table" if self.features else "tensors"

    @property
    def bytes_per_row(self) -> int:
        """The memory that one prepared row occupies. Tensors stay where their owner keeps them."""
        return math.prod(self.input_shape) * {"table": 4, "images": 1, "tensors": 0}[self.form]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        width = sum(feature.width for feature in self.features)
        if self.features and self.input_shape != (width,):
            raise ValueError(f"the features make {width} inputs, but input_shape is {self.input_shape}")
        if self.is_image and (len(self.input_shape) != 3 or self.input_shape[0] not in (1, 3)):
            raise ValueError("the input_shape of images is 1 or 3 channels, then height and width")
        return self
