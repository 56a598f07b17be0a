"""Every key that the members agree on, with its type, range and default."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from alphatune.frozen import Frozen
from alphatune.mechanism import money
from alphatune.mechanism.fedex import Schedule
from alphatune.schema import Form, Schema

MAX_MEMBERS = 500
MAX_ROUNDS = 100_000
MAX_CANDIDATES = 1_000

CLASSIFICATION_METRICS = ("loss", "accuracy", "f1", "precision", "recall", "auc")
REGRESSION_METRICS = ("loss", "rmse", "mae", "r2")
BUILT_IN_MODELS = ("linear", "mlp", "cnn")
SEARCHABLE = (
    "lr",
    "lr_decay",
    "momentum",
    "weight_decay",
    "proximal",
    "clip",
    "epochs",
    "steps",
    "batch_size",
)


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _fold_case(value: object) -> object:
    """Fixed words are read in any letter case. An import path, which has a colon, keeps its own."""
    return value.strip().lower() if isinstance(value, str) and ":" not in value else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | Decimal) else value


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("needs at least one value")
    return values


T = TypeVar("T")
Word = Annotated[T, BeforeValidator(_fold_case)]
Several = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Choices = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_not_empty)]
Text = Annotated[str, BeforeValidator(_as_text)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_not_a_flag)]
Positive = Annotated[float, Field(gt=0, le=1e30), BeforeValidator(_not_a_flag)]
NonNegative = Annotated[float, Field(ge=0, le=1e30), BeforeValidator(_not_a_flag)]
BelowOne = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_not_a_flag)]
Direction = Word[Literal["minimize", "maximize"]]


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
    kind: Word[Literal["classification", "regression"]] = "classification"
    model: Word[str] | None = None
    model_options: dict[str, JsonValue] = Field(default_factory=dict)
    loss: str | None = None
    columns: Several[Text] | None = None
    ignore: Several[Text] = ()
    categorical: Several[Text] = ()
    classes: dict[str, Choices[Text]] | None = None
    group: Text | None = None
    image_size: Count | None = None
    pinned_schema: Schema | None = None
    """The content of the file that `task.schema` names."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return CLASSIFICATION_METRICS if self.kind == "classification" else REGRESSION_METRICS

    def model_for(self, form: Form) -> str:
        return self.model or ("cnn" if form == "images" else "mlp")


class Rules(Frozen):
    payment: Word[Literal["paper", "impartial"]]
    currency: str = "USD"
    decimals: Annotated[int, Field(ge=0, le=8)] = 2
    reserve: str = "0.01"
    tau_alpha: Positive = 1.0
    tau_pay: Positive = 1.0

    @property
    def reserve_units(self) -> int:
        return money.parse(self.reserve, self.decimals)


class Recipe(Frozen):
    """One value for each number of local training."""

    lr: float
    lr_decay: float
    momentum: float
    weight_decay: float
    proximal: float
    clip: float
    epochs: int
    steps: int | None
    batch_size: int

    def examples(self, rows: int) -> int:
        """How many examples one round processes at a member with so many training rows."""
        return self.steps * min(self.batch_size, rows) if self.steps else self.epochs * rows


class TrainingTerms(Frozen):
    optimizer: Word[Literal["sgd", "adamw"]] = "sgd"
    lr: Choices[Positive] = (0.05,)
    lr_decay: Choices[Annotated[Positive, Field(le=1)]] = (1.0,)
    schedule: Word[Literal["constant", "linear", "cosine"]] = "constant"
    momentum: Choices[BelowOne] = (0.0,)
    weight_decay: Choices[NonNegative] = (0.0,)
    proximal: Choices[NonNegative] = (0.0,)
    clip: Choices[NonNegative] = (0.0,)
    epochs: Choices[Count] = (1,)
    steps: Choices[Count] | None = None
    batch_size: Choices[Count] = (32,)
    class_weights: Word[Literal["balanced"]] | dict[str, Positive] | None = None
    server: Word[Literal["fedavg", "fedavgm", "fedadam", "fedyogi"]] = "fedavg"
    server_lr: Positive = 1.0
    server_momentum: BelowOne = 0.9
    server_beta2: BelowOne = 0.99
    server_epsilon: Positive = 1e-3
    threads: Annotated[Count, Field(le=1024)] = 1
    stack: bool = False

    @property
    def searched(self) -> dict[str, tuple[float, ...]]:
        """The keys that list several values, which FedEx chooses among."""
        listed = {key: getattr(self, key) or () for key in SEARCHABLE}
        return {key: values for key, values in listed.items() if len(values) > 1}

    def recipe(self, choice: Mapping[str, int] | None = None) -> Recipe:
        """The chosen value of each key. With no choice it is the first, as in the reference."""
        choice = choice or {}
        return Recipe(**{key: (getattr(self, key) or [None])[choice.get(key, 0)] for key in SEARCHABLE})


class _Scored(Frozen):
    metric: Word[str] = "loss"
    direction: Direction | None = None

    @property
    def objective(self) -> Metric:
        return Metric.named(self.metric, self.direction)


class AppraisalTerms(_Scored):
    method: Word[Literal["exact", "probe", "first-order", "shapley"]]
    probes: Count = 2
    permutations: Annotated[Count, Field(le=1000)] = 20
    curvature: Word[Literal["outer-product", "hessian"]] = "outer-product"


class FedExTerms(_Scored):
    schedule: Word[Schedule] = "auto"
    step: Positive | None = None
    discount: Annotated[NonNegative, Field(le=1)] = 0.5
    diff: bool = True
    entropy_cutoff: NonNegative = 1e-4


class TuningTerms(_Scored):
    method: Word[Literal["halving", "steer"]]
    candidates: Annotated[Count, Field(le=MAX_CANDIDATES)] = 27
    weights: Choices[dict[str, NonNegative]] | None = None
    rate: Annotated[Count, Field(ge=2)] = 3
    eliminate_after: Several[Count] | None = None
    fedex: FedExTerms = Field(default_factory=FedExTerms)


class Terms(Frozen):
    """The market file with defaults resolved, less each member's paths and bid."""

    format: Literal[1] = 1
    preset: Word[Literal["paper", "recommended"]] = "recommended"
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_not_a_flag)] = 0
    rounds: Annotated[Count, Field(le=MAX_ROUNDS)] = 30
    members: tuple[str, ...]
    task: TaskTerms
    rules: Rules
    training: TrainingTerms
    appraisal: AppraisalTerms
    tuning: TuningTerms

    @property
    def settled_rounds(self) -> range:
        """The rounds whose mean benefit is settled on: the last, or the last fifth up to five."""
        count = 1 if self.rules.payment == "paper" else min(5, max(1, self.rounds // 5))
        return range(self.rounds - count + 1, self.rounds + 1)

    @property
    def scored_rounds(self) -> range:
        """The rounds at which benefit is measured. Eq. 5 needs it at every one."""
        return range(1, self.rounds + 1) if self.rules.payment == "paper" else self.settled_rounds

    def appraisal_binding(self) -> dict[str, Any]:
        """The keys that an appraisal depends on. It serves any market that agrees on these."""
        bound = {"seed", "rounds", "members", "task", "training", "appraisal"}
        scored = f"{self.scored_rounds[0]} to {self.rounds}"
        return self.model_dump(mode="json", include=bound) | {"scored rounds": scored}
