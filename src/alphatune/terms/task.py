"""The keys under `[task]`, and the table of task kinds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from alphatune.frozen import Frozen, added
from alphatune.schema import INPUT_FORMS, MAX_FEATURES, MAX_HORIZONS, Schema
from alphatune.terms.privacy.keys import Range
from alphatune.terms.start import Start
from alphatune.terms.values import Choices, Count, Positive, Several, Text, Word, not_a_flag, one_of

BUILT_IN_MODELS = ("linear", "mlp", "cnn")


@dataclass(frozen=True)
class TaskKind:
    """What the terms and the reports need to know of a kind of task."""

    metrics: tuple[str, ...]
    headline: str
    """The metric that is shown where there is room for one."""
    has_classes: bool
    loss_meaning: str
    """A sentence that tells a reader of a page what the built-in loss is."""
    better_headline: Callable[[Schema], str | None] = lambda _: None
    """The metric that takes the headline's place for some schemas."""
    models: tuple[str, ...] = BUILT_IN_MODELS
    """The built-in models that `task.model` may name."""
    several_labels: bool = False
    """Whether `task.label` may list several columns."""
    is_standardised: bool = False
    """Whether the model predicts the labels less their means, over their scales."""
    has_event: bool = False
    has_thresholds: bool = False
    needs_loss: bool = False
    is_language_model: bool = False
    """Whether adapters on `task.base_model` learn to continue `task.text`, which is its own label."""


ANY_LOSS = "Loss measures how wrong a model's predictions are, and is not an amount of money."
OF_THE_POSITIVE_CLASS = ("positive_recall", "positive_precision")
SINCE_EDITION_2 = ("average_precision", *OF_THE_POSITIVE_CLASS, "calibration_error")
"""The metrics of classification that edition 1 scores only where a key names them."""
_LOWER_IS_BETTER = ("loss", "rmse", "mae", "calibration_error", "perplexity")

TASK_KINDS = {
    "classification": TaskKind(
        ("loss", "accuracy", "f1", "precision", "recall", "auc", *SINCE_EDITION_2),
        "accuracy",
        True,
        ANY_LOSS,
        better_headline=lambda schema: "average_precision" if schema.has_rare_class else None,
        has_thresholds=True,
    ),
    "regression": TaskKind(
        ("loss", "rmse", "mae", "r2"),
        "rmse",
        False,
        "Loss is the squared error of the standardised label, and not an amount of money.",
        better_headline=lambda schema: "r2" if schema.labels else None,  # The labels may differ in unit.
        several_labels=True,
        is_standardised=True,
    ),
    "multilabel": TaskKind(
        ("loss", "accuracy", "f1", "precision", "recall", "auc", "average_precision", "calibration_error"),
        "average_precision",
        False,
        ANY_LOSS,
        several_labels=True,
        has_thresholds=True,
    ),
    "survival": TaskKind(("loss", "c_index"), "c_index", False, ANY_LOSS, has_event=True),
    "language": TaskKind(
        ("loss", "perplexity"),
        "perplexity",
        False,
        "Loss measures how surprised a model is by each token of a text, and is not an amount of money.",
        models=("lora",),
        is_language_model=True,
    ),
    "custom": TaskKind(("loss",), "loss", False, ANY_LOSS, needs_loss=True),
}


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
    kind: Annotated[Word[str], one_of(TASK_KINDS)] = "classification"
    model: Word[str] | None = None
    model_options: dict[str, JsonValue] = Field(default_factory=dict)
    hidden: Several[Count] | None = added(None)
    """The widths of the built-in MLP's hidden layers, unless `model_options` gives them."""
    loss: str | None = None
    columns: Several[Text] | None = None
    ignore: Several[Text] = ()
    categorical: Several[Text] = ()
    classes: dict[str, Choices[Text]] | None = None
    group: Text | None = None
    image_size: Count | None = None
    ramps: Annotated[int, Field(ge=0, le=64), BeforeValidator(not_a_flag)] = added(0)
    """How many ramps each number of a table gets beside its standardised value."""
    scaling: Word[Literal["standard", "robust"]] = added("standard")
    """Under "robust", wild cells count as the nearest of the other values wherever they could do harm."""
    missing_labels: Word[Literal["refuse", "skip"]] = added("refuse")
    event: Text | None = added(None)
    horizons: Annotated[Several[Positive], Field(max_length=MAX_HORIZONS)] = added(())
    """The times at which survival is predicted."""
    positive: Text | None = added(None)
    """Which of two classes is to be flagged."""
    weight: Text | None = added(None)
    """The column that says how much each row counts."""
    text: Several[Text] = added(())
    """The columns that are read as free text."""
    encoder: Annotated[str, Field(min_length=1)] | None = added(None)
    """The hub name or folder of the frozen model that embeds the text. Without one, words are hashed."""
    base_model: Annotated[str, Field(min_length=1)] | None = added(None)
    """The hub name or folder of the frozen language model into which adapters are put."""
    max_tokens: Count | None = added(None)
    """The length of the passages into which a language model's texts are cut."""
    buckets: Annotated[int, Field(ge=1, le=MAX_FEATURES), BeforeValidator(not_a_flag)] = added(4096)
    """How many inputs the hashed words of one column fall into."""
    ranges: dict[str, Range] = added({})
    categories: dict[str, Choices[Text]] = added({})
    """The public bounds of each number and values of each category. Only a private market reads them."""
    pinned_schema: Schema | None = None
    """The content of the file that `task.schema` names, or the schema of the start."""
    start: Start | None = added(None)
    """The earlier model that `task.start_from` names."""

    @property
    def facts(self) -> TaskKind:
        return TASK_KINDS[self.kind]

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns from which the targets are made."""
        if self.facts.is_language_model:
            return self.text[:1] or ("text",)
        labels = (self.label,) if isinstance(self.label, str) else self.label
        return (*labels, self.event or "event") if self.facts.has_event else labels

    @property
    def set_apart(self) -> tuple[str, ...]:
        """The columns that have a part to play and are not inputs."""
        return (*self.label_columns, *filter(None, [self.group, self.weight]))

    def kind_for(self, has_arrays: bool) -> str:
        """The kind that the schema names. Arrays that go to the user's own loss make a task "custom"."""
        return "custom" if has_arrays and self.loss else self.kind

    @property
    def tames_outliers(self) -> bool:
        return self.scaling == "robust"

    @property
    def loss_meaning(self) -> str:
        return ANY_LOSS if self.loss else self.facts.loss_meaning

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.facts.metrics

    def model_for(self, form: str) -> str:
        return self.model or INPUT_FORMS[form].default_model

    def options_for(self, form: str) -> dict[str, JsonValue]:
        """What the model's factory is given, besides the shape of the inputs and the number of outputs."""
        if self.hidden is None or self.model_for(form) != "mlp":
            return self.model_options
        return {"hidden": list(self.hidden), **self.model_options}
