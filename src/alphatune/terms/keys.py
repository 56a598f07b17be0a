"""Every key that the members agree on, with its type, range and default."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from alphatune.frozen import Frozen, unless_default
from alphatune.mechanism import money
from alphatune.mechanism.fedex import Schedule
from alphatune.mechanism.rules import PaymentRule, rule_named
from alphatune.mechanism.rules.ranges import MOST_PILOTS
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS
from alphatune.terms.durations import Duration, seconds_in
from alphatune.terms.party import Party
from alphatune.terms.start import Sha256, Start
from alphatune.terms.task import Metric, TaskTerms
from alphatune.terms.values import (
    BelowOne,
    Choices,
    Count,
    Direction,
    NonNegative,
    OneLine,
    Positive,
    Several,
    Word,
    not_a_flag,
    one_of,
)

Epsilon = Annotated[float, Field(ge=0.1, le=50), BeforeValidator(not_a_flag)]
Delta = Annotated[float, Field(ge=1e-10, le=0.01), BeforeValidator(not_a_flag)]
"""Outside these bounds the accountant loses its precision, or the guarantee its meaning."""

MAX_MEMBERS = 1_000
MAX_ROUNDS = 100_000
MAX_CANDIDATES = 1_000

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


class Rules(Frozen):
    payment: Word[str]
    currency: str = "USD"
    decimals: Annotated[int, Field(ge=0, le=8)] = 2
    reserve: str = "0.01"
    price: str | None = None
    """The least price of a licence."""
    fee: BelowOne = 0.0
    """The operator's commission on what a seller receives."""
    due_days: Annotated[int, Field(ge=0, le=3650), BeforeValidator(not_a_flag)] = 30
    """How many days after the settlement its invoices are due."""
    tau_alpha: Positive = 1.0
    tau_pay: Positive = 1.0
    grace: Duration = "24h"
    """How long the others wait for an absent member."""
    offer_deadline: Duration = "14d"
    """How long the members have to make their offers."""

    @property
    def rule(self) -> PaymentRule:
        """The rule's spec. A custom rule's function is not among them, since terms never import code."""
        return rule_named(self.payment)

    @property
    def reserve_units(self) -> int:
        return money.parse(self.reserve, self.decimals)

    @property
    def grace_seconds(self) -> float:
        return seconds_in(self.grace)

    @property
    def offer_seconds(self) -> float:
        return seconds_in(self.offer_deadline)

    def fee_on(self, received: int) -> int:
        return math.floor(received * money.as_recorded(self.fee))


class Hyperparameters(Frozen):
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
    most_batches: int | None = None

    def batch_for(self, rows: int) -> int:
        """The size of a batch at a member with so many training rows."""
        least = math.ceil(rows / self.most_batches) if self.most_batches and not self.steps else 1
        return min(max(self.batch_size, least), rows)

    def examples(self, rows: int) -> int:
        """How many examples one round processes at a member with so many training rows."""
        return self.steps * self.batch_for(rows) if self.steps else self.epochs * rows

    def effort(self, rows: int) -> float:
        """How far one round would move the weights at such a member, if every gradient were 1."""
        steps = self.steps or self.epochs * math.ceil(rows / max(1, self.batch_for(rows)))
        return self.lr * steps / (1 - self.momentum)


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
    most_batches: Count | None = unless_default(None)
    """A member whose epoch would have more batches than this takes larger ones."""
    class_weights: Word[Literal["balanced"]] | dict[str, Positive] | None = None
    server: Annotated[Word[str], one_of(SERVER_OPTIMIZERS)] = "fedavg"
    server_lr: Positive = 1.0
    server_momentum: BelowOne = 0.9
    server_beta2: BelowOne = 0.99
    server_epsilon: Positive = 1e-3
    threads: Annotated[Count, Field(le=1024)] = 1
    early_stopping: bool = False

    @property
    def searched(self) -> dict[str, tuple[float, ...]]:
        """The keys that list several values, which FedEx chooses among."""
        listed = {key: getattr(self, key) or () for key in SEARCHABLE}
        return {key: values for key, values in listed.items() if len(values) > 1}

    def hyperparameters(self, choice: Mapping[str, int] | None = None) -> Hyperparameters:
        """The chosen value of each key. With no choice it is the first, as in the reference."""
        choice = choice or {}
        return Hyperparameters(
            **{key: (getattr(self, key) or [None])[choice.get(key, 0)] for key in SEARCHABLE},
            most_batches=self.most_batches,
        )


class _Scored(Frozen):
    metric: Word[str] = "loss"
    direction: Direction | None = None

    @property
    def objective(self) -> Metric:
        return Metric.named(self.metric, self.direction)


class AppraisalTerms(_Scored):
    method: Word[str]
    probes: Count = 2
    permutations: Annotated[Count, Field(le=1000)] = 20
    curvature: Word[Literal["outer-product", "hessian"]] = "outer-product"
    rounds: Count | None = None
    folds: Annotated[Count, Field(le=MOST_PILOTS)] = 4
    lr_factor: Annotated[Positive, Field(le=1)] = 1.0
    sample: Annotated[Positive, Field(le=1)] = 1.0


class FedExTerms(_Scored):
    schedule: Word[Schedule] = "auto"
    step: Positive | None = None
    discount: Annotated[NonNegative, Field(le=1)] = 0.5
    diff: bool = True
    entropy_cutoff: NonNegative = 1e-4


def _few_candidates(listed: tuple[object, ...]) -> tuple[object, ...]:
    if len(listed) > MAX_CANDIDATES:
        raise ValueError(f"lists {len(listed):,} candidates, and the limit is {MAX_CANDIDATES:,}")
    return listed


class TuningTerms(_Scored):
    method: Word[str]
    candidates: Annotated[Count, Field(le=MAX_CANDIDATES)] = 27
    weights: Annotated[Choices[dict[str, NonNegative]], AfterValidator(_few_candidates)] | None = None
    rate: Annotated[Count, Field(ge=2)] = 3
    eliminate_after: Several[Count] | None = None
    fedex: FedExTerms = Field(default_factory=FedExTerms)


class PersonalTerms(Frozen):
    enabled: bool = False
    rounds: Annotated[Count, Field(le=MAX_ROUNDS)] | None = None
    trees: bool | None = None
    """Whether a table's models have boosted trees. By default they do unless that would be costly."""


class AuditTerms(Frozen):
    keep: Word[Literal["none", "requests", "pilots", "all"]] = "none"

    @property
    def keeps_requests(self) -> bool:
        return self.keep != "none"

    @property
    def keeps_answers(self) -> bool:
        return self.keep == "all"


class PrivacyTerms(Frozen):
    epsilon: Epsilon
    delta: Delta = 1e-5
    clip: Positive = 3.0
    """The longest gradient that one row adds to a training step. A short one skews probabilities."""
    validation_clip: Positive = 2.0
    """The longest gradient that one row adds to a validation gradient. A short one biases payments."""
    batch_size: Count = 512
    """The expected rows in a noisy step. Training at home keeps to `training.batch_size`."""


class Terms(Frozen):
    """The market file with defaults resolved, less each member's paths and bid."""

    format: Literal[1] = 1
    preset: Word[Literal["paper", "recommended"]] = "recommended"
    seed: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(not_a_flag)] = 0
    rounds: Annotated[Count, Field(le=MAX_ROUNDS)] = 30
    members: tuple[str, ...]
    task: TaskTerms
    rules: Rules
    training: TrainingTerms
    appraisal: AppraisalTerms
    tuning: TuningTerms
    name: OneLine | None = None
    personal: PersonalTerms = Field(default_factory=PersonalTerms)
    audit: AuditTerms = Field(default_factory=AuditTerms)
    privacy: PrivacyTerms | None = None
    asks: dict[str, str] = Field(default_factory=dict)
    """Each opening ask above zero. The market file gives them in the members' tables, and they are public."""
    parties: dict[str, Party] = Field(default_factory=dict)
    """The legal details of each member whose table gives any."""
    operator: Party = Field(default_factory=Party)
    contract: Sha256 | None = None
    """The SHA-256 of the file that the market file names, of which each party has its own copy."""

    @property
    def digest(self) -> str:
        """The SHA-256 of the terms, which is the same at every party that agrees to them."""
        written = json.dumps(self.model_dump(mode="json"), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(written.encode()).hexdigest()

    def party(self, member: str) -> Party:
        return self.parties.get(member) or Party()

    @property
    def ask_units(self) -> list[int]:
        return [money.parse(self.asks.get(name, 0), self.rules.decimals) for name in self.members]

    @property
    def is_for_sale(self) -> bool:
        """Whether the model may have a price, so that the free one must not give it away."""
        return bool(self.asks or self.rules.price)

    @property
    def fine_tuning_rounds(self) -> int:
        return self.personal.rounds or math.ceil(self.rounds / 3)

    @property
    def dividing_seed(self) -> int:
        """The seed of the splits. Under an earlier model's, the rows that it never saw are held out again."""
        start = self.task.start
        return self.seed if not start or start.seed is None else start.seed

    def start_held_by(self, member: str) -> Start | None:
        """The earlier model, if there is one and the member has it without this market."""
        start = self.task.start
        return start if start and member in (start.holders or ()) else None

    def with_start(self, start: Start | None) -> "Terms":
        return self.model_copy(update={"task": self.task.model_copy(update={"start": start})})

    def with_start_at(self, file: Path | None) -> "Terms":
        """The same terms, for a process that has the earlier model in this file."""
        return self.with_start(self.task.start.at(file) if self.task.start else None)


RETIRED = ("edition", "training.cap_copies", "training.stack")
"""The keys that no longer do anything. They are dropped as terms are read."""


def without_retired_keys(keys: Mapping[str, Any], within: str = "") -> dict[str, Any]:
    return {
        key: without_retired_keys(value, f"{key}.") if isinstance(value, Mapping) and not within else value
        for key, value in keys.items()
        if f"{within}{key}" not in RETIRED
    }
