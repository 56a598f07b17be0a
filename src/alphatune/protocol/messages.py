"""What the coordinator may ask of a member, and what the member answers. No request names code or a path."""

import hashlib
import json
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import Field

from alphatune.frozen import Frozen, stored_as
from alphatune.protocol.codec import Array
from alphatune.protocol.model import Model, Update
from alphatune.schema import Profile, Schema

LARGEST_SCORE = 1e30
"""Beyond this a score counts as not finite, so that sums and squares of scores always are."""

Score = Annotated[float, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE)]
Error = Annotated[float, Field(ge=0, le=LARGEST_SCORE)]
Examples = Annotated[int, Field(ge=0, le=10**15)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Answer(Frozen):
    trained: Examples = 0
    """Training examples processed for this answer."""
    scored: Examples = 0
    """Validation and test examples processed for this answer."""


A = TypeVar("A", bound=Answer)


class Request(Frozen, Generic[A]):
    @classmethod
    def answer_type(cls) -> type[A]:
        answer: type[A] = cls.__mro__[1].__pydantic_generic_metadata__["args"][0]  # type: ignore[attr-defined]
        return answer


class Description(Answer):
    profile: Profile


class Describe(Request[Description]):
    """Disclose the aggregates from which the schema is agreed."""

    kind: Literal["describe"] = "describe"


class Readiness(Answer):
    problems: tuple[str, ...]


class Agree(Request[Readiness]):
    """Adopt the schema, build the network, and say whether the terms can be met. Opens every sitting."""

    kind: Literal["agree"] = "agree"
    data_schema: Schema = stored_as("agreed")
    network: Digest


class Trained(Answer):
    update: Update | None
    """None if training diverged."""
    loss: Score | None = None
    """The mean training loss."""
    before: Score | None = None
    after: Score | None = None
    """FedEx's validation scores around local training."""
    tangents: tuple[Array, ...] = ()


class Train(Request[Trained]):
    """One round of local training. Nothing says which of the coordinator's models this is."""

    kind: Literal["train"] = "train"
    model: Model
    choice: dict[str, int] = Field(default_factory=dict)
    """FedEx's draw: a place in the list of each searched key. With one, the result is scored."""
    tangents: tuple[Array, ...] = ()
    """Directions to carry through the training steps, for first-order appraisal."""


class Benefit(Answer):
    """Part or all of the author's column of the benefit matrix, by the helper's name."""

    benefit: dict[str, Score]
    error: dict[str, Error]


class MeasureBenefit(Request[Benefit]):
    """Score the models on validation rows, and report each name's weighted sum of those scores."""

    kind: Literal["compare"] = "compare"
    models: tuple[Model, ...]
    contrasts: dict[str, dict[int, float]]


class EstimateBenefit(Request[Benefit]):
    """Report the slope of the validation loss along each name's estimate of `shadow − reference`."""

    kind: Literal["project"] = "project"
    model: Model
    directions: dict[str, Array]


class TrainAlone(Request[Answer]):
    """Train the solo model, which stays with the member."""

    kind: Literal["train-alone"] = "train-alone"
    model: Model


class Evaluation(Answer):
    score: Score | None
    """None if the model's outputs are not finite."""
    gradient: Array | None = None


class ScoreForTuning(Request[Evaluation]):
    """Score a model by the tuning metric on validation rows, and perhaps give the gradient to steer by."""

    kind: Literal["evaluate"] = "evaluate"
    model: Model
    gradient: bool = False


class Assessment(Answer):
    """Each table is by model (`solo`, `fedavg`, `delivered`) and then by metric; None where undefined."""

    scores: dict[str, dict[str, Score | None]]
    errors: dict[str, dict[str, Error | None]]
    gap_errors: dict[str, dict[str, Error | None]]
    """The paired standard error of the gap between this model and the last one assessed."""


class ScoreAllMetrics(Request[Assessment]):
    """Score the solo model and these by every metric."""

    kind: Literal["assess"] = "assess"
    split: Literal["validation", "test"]
    models: dict[Literal["fedavg", "delivered"], Model]


class Commitment(Answer):
    digest: Digest


class Commit(Request[Commitment]):
    """Seal a bid. `market` is the ledger's hash when bidding opened."""

    kind: Literal["commit"] = "commit"
    market: Digest


class Bid(Answer):
    amount: str
    salt: Digest

    def commitment(self, market: str, member: str) -> str:
        sealed = json.dumps(
            [market, member, self.amount, self.salt], ensure_ascii=False, separators=(",", ":")
        )
        return hashlib.sha256(sealed.encode()).hexdigest()


class Reveal(Request[Bid]):
    """Open the bid, having seen everyone's commitment."""

    kind: Literal["reveal"] = "reveal"
    market: Digest
    commitments: dict[str, Digest]


AnyRequest = Annotated[
    Describe
    | Agree
    | Train
    | MeasureBenefit
    | EstimateBenefit
    | TrainAlone
    | ScoreForTuning
    | ScoreAllMetrics
    | Commit
    | Reveal,
    Field(discriminator="kind"),
]
