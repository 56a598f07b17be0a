"""The one schema that the members agree, and that is stored with every model."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from alphatune.frozen import Frozen, unless_default
from alphatune.schema.limits import MAX_CLASSES, MAX_HORIZONS
from alphatune.schema.notation import Notation
from alphatune.schema.profile import Profile, Size, TensorProfile, TextEncoder, TokenProfile
from alphatune.schema.spelling import YES, fold
from alphatune.schema.usual import Usual

DATE_CYCLES = (365.2425, 7.0, 1.0)
"""The periods, in days, whose sine and cosine a date contributes beside its trend."""
_NEARLY_ALL = 0.95

Scale = Annotated[float, Field(gt=0)]
Distribution = Literal["normal", "poisson", "tweedie"]
RARE = 0.2
"""A class is rare when it has less than this share of the training rows."""


class Feature(Frozen):
    """How one column becomes inputs."""

    name: str
    kind: Literal["number", "date", "category", "free_text"]
    mean: float = 0.0
    scale: Scale = 1.0
    categories: tuple[str, ...] = ()
    flag_missing: bool = False
    knots: tuple[float, ...] = unless_default(())
    """A number also gets one ramp between each two neighbouring knots, which are in standardised units."""
    size: Size = unless_default(0)
    """Free text becomes a vector of this size and of length 1, which is then divided by `scale`."""
    notation: Notation | None = unless_default(None)
    """How the members write the cells. Without one, each new file has to show it."""
    missing: tuple[str, ...] = unless_default(())
    """The members' codes for a missing cell."""
    codes_beyond: tuple[float, float] | None = unless_default(None)
    """Beyond these bounds, any usual code for missing is one, such as -999 or 1900-01-01."""
    flag_infinite: bool = unless_default(False)
    """Whether a number gets an input for -inf and one for inf."""
    period: tuple[float, float] | None = unless_default(None)
    """A date beyond these days acts as the nearer of them, except in the cycles that they cover."""
    cycles: tuple[float, ...] = unless_default(DATE_CYCLES)
    """The cycles within which the members' dates vary. The inputs of any other are 0."""
    spellings: tuple[str, ...] = unless_default(())
    """Each has an input beside that of its category, and only a cell in the same letter case sets it."""
    buckets: Size = unless_default(0)
    """A value that is none of the categories is hashed to two of so many inputs."""
    usual: Usual | None = unless_default(None)
    """What is usual in the column at any member. A declared or an older schema does not say."""

    @property
    def ramps(self) -> int:
        return max(0, len(self.knots) - 1)

    @property
    def width(self) -> int:
        widths = {"number": 1, "date": 1 + 2 * len(DATE_CYCLES), "category": len(self.categories)}
        extra = self.ramps + 2 * self.flag_infinite + len(self.spellings) + self.buckets
        return widths.get(self.kind, self.size) + extra + self.flag_missing

    @property
    def covered_cycles(self) -> list[bool]:
        """Whether the period is long enough for each of the `DATE_CYCLES` to be learnt."""
        length = self.period[1] - self.period[0] + 1 if self.period else math.inf
        return [length >= _NEARLY_ALL * cycle for cycle in DATE_CYCLES]

    @model_validator(mode="after")
    def _has_the_parts_of_its_kind(self) -> Self:
        parts = {
            "number": self.flag_infinite,
            "date": self.period,
            "category": self.buckets or self.spellings,
        }
        if any(part for kind, part in parts.items() if kind != self.kind):
            raise ValueError("only a number can be infinite, a date have a period, and a category be hashed")
        return self

    @model_validator(mode="after")
    def _has_usable_knots(self) -> Self:
        if self.knots and (self.kind != "number" or list(self.knots) != sorted(set(self.knots))):
            raise ValueError("only a number has knots, and they must increase")
        return self

    @model_validator(mode="after")
    def _has_usable_size(self) -> Self:
        if bool(self.size) != (self.kind == "free_text") or (self.size and self.flag_missing):
            raise ValueError(
                "free text has a size and no flag for a missing cell, and nothing else has a size"
            )
        return self


class Target(Frozen):
    """One of several labels. A number is standardised by its mean and scale."""

    name: str
    mean: float = 0.0
    scale: Scale = 1.0
    never_negative: bool = unless_default(False)


_Depths = Annotated[tuple[Annotated[int, Field(ge=1, le=64)], ...], Field(min_length=1)]


class ImageBits(Frozen):
    """The depths of images that are not of 8 bits. Each is read at the least depth that holds it."""

    integers: _Depths = (16,)
    floats: _Depths = (1,)
    """White is 2 ** bits - 1, so a depth of 1 stands for floats from 0 to 1."""


class Schema(Frozen):
    """How any member's rows become the model's inputs and targets."""

    format: Literal[1] = 1
    kind: str
    input_shape: tuple[Size, ...]
    input_dtype: str = "float32"
    is_image: bool = False
    classes: tuple[str, ...] = ()
    class_spellings: dict[str, str] = unless_default({})
    """How the members write a class that is a number, where that is with a plus sign or leading zeros."""
    class_counts: tuple[Size, ...] = ()
    """Training rows by class, over all members. It is 0 for a class that nobody trains on."""
    target_mean: float = 0.0
    target_scale: Scale = 1.0
    never_negative: bool = unless_default(False)
    """Whether no member has a negative label, so that no prediction may be negative."""
    distribution: Distribution = unless_default("normal")
    exposure: Feature | None = unless_default(None)
    """The column by which a label is divided. It is no input, and the label's mean and scale are per unit."""
    label: str = "label"
    columns: tuple[str, ...] | None = None
    """The names of the columns of a file without a header."""
    id: str | None = unless_default(None)
    """The column that identifies a row. It is no input, and is copied into predictions."""
    features: tuple[Feature, ...] = ()
    channel_means: tuple[float, ...] = ()
    channel_scales: tuple[Scale, ...] = ()
    image_bits: ImageBits = unless_default(ImageBits())
    labels: tuple[Target, ...] = unless_default(())
    """The labels in the order of the outputs, where a row has several."""
    target_array: TensorProfile | None = unless_default(None)
    """The shape and type of one row's target, where targets are arrays that reach the loss as they are."""
    event: str | None = unless_default(None)
    """For survival, the column that says whether the event was seen. Times are divided by `target_scale`."""
    horizons: Annotated[tuple[Scale, ...], Field(max_length=MAX_HORIZONS)] = unless_default(())
    """The times at which survival is predicted."""
    positive_class: str | None = unless_default(None)
    """The class that `task.positive` names."""
    tokens: TokenProfile | None = unless_default(None)
    """For a language model, the base that reads the column `label`."""
    encoder: TextEncoder | None = unless_default(None)
    """The model that embeds the free text. Without one, its words are hashed."""
    usual: Usual | None = unless_default(None)
    """What is usual in the rows of tensors at any member."""

    @property
    def written_classes(self) -> tuple[str, ...]:
        """The classes as predictions spell them."""
        return tuple(self.class_spellings.get(name, name) for name in self.classes)

    @property
    def text_features(self) -> tuple[Feature, ...]:
        return tuple(feature for feature in self.features if feature.kind == "free_text")

    @property
    def outputs(self) -> int:
        """A language model's two are a row's loss per token and its number of tokens."""
        return 2 if self.tokens else len(self.classes) or math.prod(self.target_shape)

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of one row's target. That of survival is a time and an event."""
        if self.target_array:
            return self.target_array.shape
        return (len(self.labels),) if self.labels else (2,) if self.event else ()

    @property
    def has_log_link(self) -> bool:
        """Whether a regression's output is a logarithm, as it is for a count or an amount."""
        return self.distribution != "normal"

    @property
    def target_origin(self) -> float:
        """The label whose target is 0."""
        return 0.0 if self.has_log_link else self.target_mean

    @property
    def has_whole_targets(self) -> bool:
        """Whether the loss receives integers, such as classes or tokens."""
        return self.target_array.dtype == "int64" if self.target_array else bool(self.classes)

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns from which the targets were made."""
        return tuple(label.name for label in self.labels) or (self.label, *filter(None, [self.event]))

    @property
    def positive(self) -> int | None:
        """Which of two classes is flagged: the one named, else a rare one, else a yes, else the smaller."""
        if len(self.classes) != 2:
            return None
        if self.positive_class:
            return self.classes.index(self.positive_class)
        says_yes = [fold(name) in YES for name in self.classes]
        if sum(says_yes) == 1 and not self.has_rare_class:
            return says_yes.index(True)
        return int(self.class_counts[1:] <= self.class_counts[:1])

    @property
    def has_rare_class(self) -> bool:
        """Whether one of two classes is rare, so that a model which never predicts it is still accurate."""
        return len(self.class_counts) == 2 and min(self.class_counts) < RARE * sum(self.class_counts)

    @property
    def form(self) -> str:
        """The name of the form of the inputs, which shows in the fields that are set."""
        shown = {"tokens": self.tokens, "images": self.is_image, "tensors": not self.features}
        return next(filter(shown.get, shown), "table")

    def with_features(self, features: tuple[Feature, ...]) -> "Schema":
        """The schema of a table with these columns in place of its own."""
        width = sum(feature.width for feature in features)
        return self.model_copy(update={"features": features, "input_shape": (width,)})

    def has_encoder_of(self, profile: Profile) -> bool:
        """Whether the member holds this schema's encoder, under any name, or neither has one."""
        ours, theirs = (each and (each.digest, each.width) for each in (self.encoder, profile.encoder))
        return ours == theirs

    def is_plausible_for(self, profile: Profile) -> bool:
        """Whether the member can accept this schema, which sets the size of its network and of its rows."""
        return (
            self.form == profile.form
            and len(self.classes) <= MAX_CLASSES
            and sorted(fold(label.name) for label in self.labels) == sorted(map(fold, profile.targets))
            and self.target_array == profile.target_array
            and self.tokens == profile.tokens
            and bool(self.exposure) == bool(profile.exposure)
            and not (self.has_log_link and any(shape.has_negative for shape in profile.shapes.values()))
            and self.has_encoder_of(profile)
            and all(
                (feature.kind == "free_text") == (profile.columns[feature.name].kind == "free_text")
                for feature in self.features
                if feature.name in profile.columns
            )
        )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        width = sum(feature.width for feature in self.features)
        if self.features and self.input_shape != (width,):
            raise ValueError(f"the features make {width} inputs, but input_shape is {self.input_shape}")
        if self.encoder and {feature.size for feature in self.text_features} != {self.encoder.width}:
            raise ValueError("an encoder needs free text, whose size is the encoder's width")
        if self.is_image and (len(self.input_shape) != 3 or self.input_shape[0] not in (1, 3)):
            raise ValueError("the input_shape of images is 1 or 3 channels, then height and width")
        if self.has_log_link and (self.labels or self.target_mean <= 0):
            raise ValueError(f"the distribution {self.distribution!r} needs one label, with a mean above 0")
        if self.exposure and (self.labels or self.exposure.mean <= 0):
            raise ValueError("an exposure needs one label, and a mean above 0")
        if self.positive_class and self.positive_class not in self.classes:
            raise ValueError(f"positive_class {self.positive_class!r} is not among the classes")
        return self
