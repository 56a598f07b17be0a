"""What a member discloses about its data and, if it is private, about its budget."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from alphatune.frozen import Frozen, unless_default
from alphatune.schema.notation import Notation
from alphatune.schema.usual import Usual

_Size = Annotated[float, Field(ge=0, le=1e12)]


Size = Annotated[int, Field(ge=0)]


class Budget(Frozen):
    """The ε and δ of differential privacy, as allowed or as spent."""

    epsilon: _Size
    delta: _Size


class Noise(Frozen):
    """Each multiplier is the deviation of the noise on a sum, over the most that one row adds to the sum."""

    budget: Budget
    training: _Size
    appraisal: _Size
    offsets: _Size
    steering: _Size
    base_rates: _Size
    on_training: _Size
    """The deviation that is left on one coordinate of the mean gradient of all tuning's steps, in clips."""
    on_appraisal: _Size
    """The same for the mean of all the pilots' validation gradients."""


class RowCounts(Frozen):
    train: Size
    validation: Size
    test: Size


class Moments(Frozen):
    count: Annotated[int, Field(ge=1)]
    mean: float
    variance: Annotated[float, Field(ge=0)]


class LabelShape(Frozen):
    """What tells a count or an amount from other numbers."""

    has_negative: bool
    """Whether any row's label is negative, in any split."""
    is_whole: bool
    zeros: Annotated[float, Field(ge=0, le=1)]
    """The share of the training rows whose label is 0, to the nearest tenth."""


class ColumnProfile(Frozen):
    """One column of one member. Only numbers and dates have moments, and only a category has values."""

    kind: Literal["number", "date", "category", "text", "identifier", "unusable", "empty", "free_text"]
    """A column in `task.text` is "free_text". Any other whose values seldom repeat is "text", and unused."""
    has_missing: bool = False
    moments: Moments | None = None
    categories: tuple[str, ...] = ()
    unit: str = ""
    reason: str = ""
    """Why an unusable column is so. It quotes no value."""
    is_blank: bool = unless_default(False)
    """Whether a column of free text is empty in every training row."""
    notation: Notation = unless_default(Notation())
    missing: tuple[str, ...] = unless_default(())
    """The codes for a missing cell, such as -999, that are common in the column."""
    has_real_codes: bool = unless_default(False)
    """Whether a number that is often a code for missing, such as 999, is a real value here."""
    has_infinite: bool = unless_default(False)
    period: tuple[float, float] | None = unless_default(None)
    """The mean of the earliest few dates, and that of the latest few, in days since 1970."""
    cycles: tuple[float, ...] = unless_default(())
    """The lengths in days of the cycles within which the dates vary."""
    spellings: tuple[str, ...] = unless_default(())
    """The common values that differ from another only by letter case, or as two words for missing do."""
    many: Annotated[int, Field(ge=0, le=2**40)] = unless_default(0)
    """For a column of many codes, the number that are not disclosed, rounded up to a power of two."""
    has_numeric_codes: bool = unless_default(False)
    """Whether the categories are numbers that name things, as postcodes do."""
    usual: Usual | None = unless_default(None)


class TextEncoder(Frozen):
    """The frozen model that embeds free text. The name is for people, and the digest identifies it."""

    name: str
    digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    width: Annotated[int, Field(ge=1)]


PixelType = Literal["bytes", "integers", "floats"]
"""How a file holds its pixels: in 8 bits, in more bits, or as floating-point numbers."""
_Bits = Annotated[float, Field(ge=0, le=64)]


class ImageGroup(Frozen):
    """A member's training images of one type, with the bits that each one's brightest pixel needs."""

    least_bits: _Bits
    usual_bits: _Bits
    most_bits: _Bits
    channels: tuple[Moments, Moments, Moments] | None = None
    """The moments of red, green and blue, where white is 65,535 for integers and 1 for floats."""


class ImageProfile(Frozen):
    """The median size of a member's training images, and how bright those of each type are."""

    height: Annotated[int, Field(ge=1)]
    width: Annotated[int, Field(ge=1)]
    colour: bool
    channels: tuple[Moments, Moments, Moments] | None = unless_default(None)
    """Only the profiles of formats 1 and 2 have these moments of all the images, and they have no groups."""
    groups: dict[PixelType, ImageGroup] = unless_default({})


class TensorProfile(Frozen):
    shape: tuple[Size, ...]
    dtype: str


class TokenProfile(Frozen):
    """The language model whose tokens are the inputs."""

    base_model: str
    digest: str
    """A hash of its weights, tokenizer and settings."""
    max_tokens: Annotated[int, Field(ge=1)]
    """The most tokens that it predicts in one row."""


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
    class_spellings: dict[str, str] = unless_default({})
    """How it writes a common class that is a number, where that is with a plus sign or leading zeros."""
    target: Moments | None = None
    shapes: dict[str, LabelShape] = unless_default({})
    """The shape of each label of a regression, by its folded name."""
    exposure: ColumnProfile | None = unless_default(None)
    new_rows: Size | None = unless_default(None)
    """The training rows that the earlier model has not been sold, if it has been sold any."""
    noise: Noise | None = unless_default(None)
    """Set by a private member, whose other fields hold only declarations and expected row counts."""
    targets: dict[str, Moments | None] = unless_default({})
    """The moments of each of several labels. The mean of a yes or no is the share of yes."""
    target_array: TensorProfile | None = unless_default(None)
    """The shape and type of one row's target, where targets are arrays."""
    tokens: TokenProfile | None = unless_default(None)
    encoder: TextEncoder | None = unless_default(None)
    usual: Usual | None = unless_default(None)
    """What is usual in the rows of tensors."""

    @model_validator(mode="before")
    @classmethod
    def _without_retired_key(cls, stored: object) -> object:
        """The profiles of formats 1 and 2 name the encoding that was guessed for a file."""
        if isinstance(stored, dict):
            return {key: value for key, value in stored.items() if key != "guessed_encoding"}
        return stored

    @property
    def form(self) -> str:
        """The name of the form of the inputs, which shows in the fields that are set."""
        shown = {"tokens": self.tokens, "images": self.images, "tensors": self.tensors}
        return next(filter(shown.get, shown), "table")
