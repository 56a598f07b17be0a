"""The keys under `[task]`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from alphatune.frozen import Frozen
from alphatune.schema import MAX_FEATURES, MAX_HORIZONS, Distribution, Schema
from alphatune.terms.start import Start
from alphatune.terms.values import Choices, Count, Day, Positive, Range, Several, Text, Word, not_a_flag

BUILT_IN_MODELS = ("linear", "mlp", "cnn")
_LOWER_IS_BETTER = ("loss", "deviance", "rmse", "mae", "calibration_error", "perplexity")


class Metric(Frozen):
    """A score with its direction. `name` is built in or an import path."""

    name: str
    maximize: bool = False

    @staticmethod
    def named(name: str, direction: str | None = None) -> "Metric":
        higher_is_better = direction == "maximize" if ":" in name else name not in _LOWER_IS_BETTER
        return Metric(name=name, maximize=higher_is_better)

    def as_loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.maximize else score


def _one_or_several(value: object) -> object:
    """A list of one name is that name."""
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


class TaskTerms(Frozen):
    label: Annotated[
        Text | Annotated[tuple[Text, ...], Field(min_length=1)], BeforeValidator(_one_or_several)
    ] = "label"
    kind: Word[str] = "classification"
    model: Word[str] | None = None
    model_options: dict[str, JsonValue] = Field(default_factory=dict)
    hidden: Several[Count] | None = None
    """The widths of the built-in MLP's hidden layers, unless `model_options` gives them."""
    loss: str | None = None
    columns: Several[Text] | None = None
    ignore: Several[Text] = ()
    categorical: Several[Text] = ()
    classes: dict[str, Choices[Text]] | None = None
    group: Text | None = None
    time: Text | None = None
    """The column that dates the rows. Without this key or `group`, each member finds its own."""
    held_out_from: Annotated[Several[Day], Field(max_length=2)] = ()
    """Under privacy, the times at which the validation rows and the test rows begin."""
    keep: Several[Text] = ()
    """The columns that only seem to give the label away, or to differ in unit between members."""
    id: Text | None = None
    """The column that identifies a row. It is never learnt from, and is copied into predictions."""
    image_size: Count | None = None
    image_bits: Several[Annotated[int, Field(ge=1, le=64), BeforeValidator(not_a_flag)]] = ()
    """The depths of the images that are not of 8 bits, where their pixels leave that in doubt."""
    ramps: Annotated[int, Field(ge=0, le=64), BeforeValidator(not_a_flag)] | None = 0
    """How many ramps each number gets beside its standardised value. None leaves it to the table's width."""
    scaling: Word[Literal["standard", "robust"]] = "standard"
    """Under "robust", outliers count as the nearest of the other values wherever they could do harm."""
    missing_labels: Word[Literal["refuse", "skip"]] = "refuse"
    distribution: Word[Distribution] | None = None
    """How a regression's label varies. Without this key, the members agree it from their labels."""
    exposure: Text | None = None
    """The column to which a count or an amount is proportional, such as the years insured."""
    event: Text | None = None
    event_values: Several[Text] = ()
    """The values of `event` that mean that it was seen, where its title and its values leave a doubt."""
    horizons: Annotated[Several[Positive], Field(max_length=MAX_HORIZONS)] = ()
    """The times at which survival is predicted."""
    positive: Text | None = None
    """Which of two classes is to be flagged."""
    weight: Text | None = None
    """The column that says how much each row counts."""
    text: Several[Text] = ()
    """The columns that are read as free text."""
    encoder: Annotated[str, Field(min_length=1)] | None = None
    """The hub name or folder of the frozen model that embeds the text. Without one, words are hashed."""
    base_model: Annotated[str, Field(min_length=1)] | None = None
    """The hub name or folder of the frozen language model into which adapters are put."""
    max_tokens: Count | None = None
    """The length of the passages into which a language model's texts are cut."""
    buckets: Annotated[int, Field(ge=1, le=MAX_FEATURES), BeforeValidator(not_a_flag)] = 4096
    """How many inputs the hashed words of one column fall into."""
    ranges: dict[str, Range] = Field(default_factory=dict)
    categories: dict[str, Choices[Text]] = Field(default_factory=dict)
    """The public bounds of each number and values of each category. Only a private market reads them."""
    pinned_schema: Schema | None = None
    """The content of the file that `task.schema` names, or the schema of the start."""
    start: Start | None = None
    """The earlier model that `task.start_from` names."""

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns from which the targets are made."""
        if self.base_model:
            return self.text[:1] or ("text",)
        labels = (self.label,) if isinstance(self.label, str) else self.label
        return (*labels, self.event) if self.event else labels

    @property
    def set_apart(self) -> tuple[str, ...]:
        """The columns that have a part to play and are not inputs."""
        return (*self.label_columns, *filter(None, [self.group, self.weight, self.exposure]))

    def kind_for(self, has_arrays: bool) -> str:
        """The kind that the schema names. Arrays that go to the user's own loss make a task "custom"."""
        return "custom" if has_arrays and self.loss else self.kind

    @property
    def has_log_link(self) -> bool:
        """Whether the terms settle that the label is a count or an amount."""
        pinned = self.pinned_schema.distribution if self.pinned_schema else "normal"
        return (self.distribution or pinned) != "normal"

    @property
    def clips_outliers(self) -> bool:
        return self.scaling == "robust"
