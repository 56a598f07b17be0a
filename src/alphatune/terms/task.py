"""The keys under `[task]`, and the table of task kinds."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, JsonValue

from alphatune.frozen import Frozen, added
from alphatune.schema import INPUT_FORMS, Schema
from alphatune.terms.values import Choices, Count, Several, Text, Word, not_a_flag, one_of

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


ANY_LOSS = "Loss measures how wrong a model's predictions are, and is not an amount of money."
TASK_KINDS = {
    "classification": TaskKind(
        ("loss", "accuracy", "f1", "precision", "recall", "auc"), "accuracy", True, ANY_LOSS
    ),
    "regression": TaskKind(
        ("loss", "rmse", "mae", "r2"),
        "rmse",
        False,
        "Loss is the squared error of the standardised label, and not an amount of money.",
    ),
}


class Metric(Frozen):
    """A score with its direction. `name` is built in or an import path."""

    name: str
    maximize: bool = False

    @staticmethod
    def named(name: str, direction: str | None = None) -> "Metric":
        higher_is_better = direction == "maximize" if ":" in name else name not in ("loss", "rmse", "mae")
        return Metric(name=name, maximize=higher_is_better)

    def as_loss(self, score: float) -> float:
        """The score, signed so that lower is better."""
        return -score if self.maximize else score


class TaskTerms(Frozen):
    label: Text = "label"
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
    pinned_schema: Schema | None = None
    """The content of the file that `task.schema` names."""

    @property
    def facts(self) -> TaskKind:
        return TASK_KINDS[self.kind]

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns from which the targets are made."""
        return (self.label,)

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
