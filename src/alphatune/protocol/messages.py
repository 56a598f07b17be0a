"""What the coordinator may ask of a member, and what the member answers. No request names code or a path."""

import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from alphatune.frozen import Frozen, unless_default
from alphatune.mechanism.boosting import SHARES
from alphatune.mechanism.overlap import TALLY_LENGTH, UNUSED
from alphatune.methods import boosting
from alphatune.methods.workload import Workload
from alphatune.protocol.codec import Array
from alphatune.protocol.forest import BoostedModel, Cuts, Forest, Splits, network_of
from alphatune.protocol.model import Model, Update
from alphatune.schema import Profile, Schema
from alphatune.schema.limits import LARGEST_SCORE
from alphatune.schema.profile import Budget
from alphatune.terms import Terms

Score = Annotated[float, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE)]
Error = Annotated[float, Field(ge=0, le=LARGEST_SCORE)]
Examples = Annotated[int, Field(ge=0, le=10**15)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Origin = Literal["solo", "fedavg", "delivered"]
SharedModels = dict[Literal["fedavg", "delivered"], BoostedModel | Model]


class Answer(Frozen):
    trained: Examples = 0
    """Training examples processed for this answer."""
    scored: Examples = 0
    """Validation and test examples processed for this answer."""


A = TypeVar("A", bound=Answer)


class Summands(Frozen):
    """Whose rows a masked sum is taken over. It follows from the ledger."""

    market: Digest
    """The ledger's hash when bidding opened, mixed with any dropouts, so that no masks are used twice."""
    weights: dict[str, float]
    """What one row of each trainer weighs."""
    coarseness: int
    """The size of the units; see `mechanism.boosting`."""
    kept: float = unless_default(1.0)
    """The share of each trainer's rows that is summed. It is a secret sample once one has dropped out."""

    def rows_of(self, count: int) -> int:
        """How many are summed of so many training rows."""
        return math.ceil(self.kept * count)


@dataclass(frozen=True)
class Allowed:
    """What the terms and a deployed member's own copy of the ledger provide for in the present step."""

    terms: Terms
    workload: Workload
    entry_kinds: Collection[str]
    """The kinds of entry that members write."""
    shape: tuple[int, ...]
    """The shape of the agreed network's parameters."""
    may_train: bool
    pilots: Sequence[int | None]
    """The pilots that a request may name. While there are any, a member trains on no other rows."""
    searched: Mapping[str, Sequence[float]]
    """The values that FedEx chooses among."""
    market: str | None
    commitments: Mapping[str, str]
    schema: Schema
    summands: Summands | None
    """The sums that the member is a part of, while it grows trees with others."""


class Request(Frozen, Generic[A]):
    """A question for a member. Members' logs store its `kind`, so that never changes."""

    kind: str
    answer_type: ClassVar[type[Answer]]

    @property
    def entry_kind(self) -> str | None:
        """The kind of ledger entry that the answer becomes. A member signs it as that and as nothing else."""
        return None

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return ()

    @property
    def helpers(self) -> tuple[str, ...]:
        """The members whose benefit the answer reports."""
        return ()

    def fits(self, allowed: Allowed) -> bool:
        """Whether a deployed member may answer it. A kind of request that does not say so is refused."""
        return False

    def check(self, answer: A) -> None:
        """Raise ValueError if a well-formed answer does not fit this request."""


class _AboutModel(Request[A]):
    """A request that sends one model."""

    model: Model

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return (self.model,)


def _check_arrays(sent: Sequence[NDArray[Any] | None], like: Sequence[NDArray[Any]]) -> None:
    arrays = [array for array in sent if array is not None]
    if [(a.shape, a.dtype) for a in arrays] != [(a.shape, a.dtype) for a in like]:
        raise ValueError("its tensors do not have the model's shapes and types")
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError("it holds a number that is not finite")


class Description(Answer):
    profile: Profile
    sealed_keys: dict[str, str] = unless_default({})
    """From one deployed member, the key for comparing rows, sealed for each member."""


class Describe(Request[Description]):
    """Disclose the aggregates from which the schema is agreed."""

    kind: Literal["describe"] = "describe"
    answer_type = Description
    dealer: str | None = unless_default(None)
    """The member that deals the key for comparing rows, if the first by name is absent."""


class RowDigests(Frozen):
    """A member's distinctive rows under the members' key, and a tally of its others."""

    digests: Array
    sections: Array
    """The section of the member's rows that each digest is from, as `mechanism.overlap` numbers them."""
    sold: Examples
    """How many of the digests, from the first on, are of rows that an earlier model has been sold."""
    unlisted: Examples
    """How many of its rows for sale have no digest."""
    tally: Array
    """The product of two tallies, over their length, estimates how many pairs of their rows are equal."""
    tallied: Examples


class Readiness(Answer):
    problems: tuple[str, ...]
    untrained_loss: Score | None = None
    """The initial model's loss on a few batches of its training rows."""
    rows: RowDigests | None = unless_default(None)
    narrowed: Profile | None = unless_default(None)
    """The profile with the counts of the rows that are left, if the member was asked to narrow any."""


class Agree(Request[Readiness]):
    """Adopt the schema, build the network, and say whether the terms can be met."""

    kind: Literal["agree"] = "agree"
    answer_type = Readiness
    data_schema: Schema
    network: Digest
    sealed_key: str | None = unless_default(None)
    """With this, the member also lists its rows under the key that it holds."""
    narrowed: tuple[int, ...] = unless_default(())
    """The sections of its rows that the member narrows, so that shared rows flatter no score."""
    dealer: str | None = unless_default(None)

    def check(self, answer: Readiness) -> None:
        if answer.rows and (answer.rows.digests.dtype != np.int64 or answer.rows.digests.ndim != 1):
            raise ValueError("its digests are not a list of 64-bit numbers")
        if (rows := answer.rows) and (
            rows.sections.dtype != np.uint8
            or rows.sections.shape != rows.digests.shape
            or (rows.sections > UNUSED).any()
        ):
            raise ValueError("it does not give each of its digests a section")
        if answer.rows and (
            answer.rows.tally.dtype != np.int64 or answer.rows.tally.shape != (TALLY_LENGTH,)
        ):
            raise ValueError(f"its tally is not a list of {TALLY_LENGTH} 64-bit numbers")


class Trained(Answer):
    update: Update | None
    """None if training diverged."""
    loss: Score | None = None
    """The mean training loss."""
    before: Score | None = None
    after: Score | None = None
    """FedEx's validation scores around local training."""
    tangents: tuple[Array, ...] = ()


class Train(_AboutModel[Trained]):
    """One round of local training. Nothing says which of the coordinator's models this is."""

    kind: Literal["train"] = "train"
    answer_type = Trained
    choice: dict[str, int] = Field(default_factory=dict)
    """FedEx's draw: an index into the list of each searched key. With one, the result is scored."""
    tangents: tuple[Array, ...] = ()
    """Directions to carry through the training steps, for first-order appraisal."""
    pilot: int | None = None
    """Which pilot's rows and seed to use, under in-run appraisal."""

    @property
    def entry_kind(self) -> str | None:
        return "score" if self.choice else None

    def check(self, answer: Trained) -> None:
        if update := answer.update:
            _check_arrays([update.delta, update.buffers, update.counters], [array for _, array in self.model])
            _check_arrays(answer.tangents, self.tangents)
            if self.choice and answer.after is None:
                raise ValueError("it lacks the score that FedEx needs")

    def fits(self, allowed: Allowed) -> bool:
        return (
            allowed.may_train
            and self.pilot in allowed.pilots
            and self.choice.keys() == allowed.searched.keys()
            and all(0 <= index < len(allowed.searched[key]) for key, index in self.choice.items())
            and [tangent.shape for tangent in self.tangents] == [allowed.shape] * allowed.workload.tangents
        )


class Benefit(Answer):
    """Part or all of the author's column of the benefit matrix, by the helper's name."""

    benefit: dict[str, Score]
    error: dict[str, Error]


class _AboutBenefit(Request[Benefit]):
    answer_type = Benefit

    @property
    def entry_kind(self) -> str | None:
        return "benefit"

    def check(self, answer: Benefit) -> None:
        if not answer.benefit.keys() == answer.error.keys() == set(self.helpers):
            raise ValueError("it does not cover exactly the members that were asked about")


class MeasureBenefit(_AboutBenefit):
    """Score the models on validation rows, and report each name's weighted sum of those scores."""

    kind: Literal["compare"] = "compare"
    models: tuple[Model, ...]
    contrasts: dict[str, dict[int, float]]

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return self.models

    @property
    def helpers(self) -> tuple[str, ...]:
        return tuple(self.contrasts)

    def fits(self, allowed: Allowed) -> bool:
        """Other weights would scale a member's benefit, or publish a raw score as if it were one."""
        used, due = (
            {index for contrast in self.contrasts.values() for index in contrast},
            allowed.workload.contrasts,
        )
        return used == set(range(len(self.models))) and all(
            name in due and sorted(contrast.values()) == sorted(due[name].values())
            for name, contrast in self.contrasts.items()
        )


class EstimateBenefit(_AboutBenefit):
    """Report the derivative of the validation loss along each name's estimate of `shadow − reference`."""

    kind: Literal["project"] = "project"
    model: Model
    directions: dict[str, Array]

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return (self.model,)

    @property
    def helpers(self) -> tuple[str, ...]:
        return tuple(self.directions)

    def fits(self, allowed: Allowed) -> bool:
        return all(
            name in allowed.terms.members and d.shape == allowed.shape for name, d in self.directions.items()
        )


class Gradient(Answer):
    gradient: Array | None
    """None if it is not finite."""


class PilotGradient(_AboutModel[Gradient]):
    """Give the gradient of the loss on one pilot's validation rows, once the member's offsets are fitted."""

    kind: Literal["pilot-gradient"] = "pilot-gradient"
    answer_type = Gradient
    pilot: int

    def check(self, answer: Gradient) -> None:
        if answer.gradient is not None:
            _check_arrays([answer.gradient], [self.model.parameters])

    def fits(self, allowed: Allowed) -> bool:
        return self.pilot in allowed.pilots


class MaskedSums(Answer):
    sums: Array
    """Whole numbers modulo 2³², which are uniform noise until all the trainers' are added."""


class _AboutSums(Request[MaskedSums]):
    """A request for sums in the bins that the cuts make, and in one more bin that holds every row."""

    answer_type = MaskedSums
    summands: Summands
    cuts: Cuts

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.cuts.inputs.size + 1,)

    def check(self, answer: MaskedSums) -> None:
        if answer.sums.shape != self.shape or answer.sums.dtype != np.uint32:
            raise ValueError("its sums do not have the shape and type that were asked for")

    def fits(self, allowed: Allowed) -> bool:
        """Fewer trainers or other weights would let the operator take one member's part out of the sum."""
        return (
            self.summands == allowed.summands
            and self.cuts.inputs.ndim == 1
            and self.cuts.fits(allowed.schema)
        )


class CountRows(_AboutSums):
    """Count the training rows in each bin."""

    kind: Literal["count-rows"] = "count-rows"


class GrowTrees(_AboutSums):
    """Sum the gradients and Hessians of the finished trees, by bin, in the open nodes of those under way."""

    kind: Literal["grow-trees"] = "grow-trees"
    earlier: Forest
    recent: Forest
    """The trees of this round are apart, so that the earlier ones are sent and stored once in a round."""
    growing: Splits
    directions: int
    network: Model | None = None
    """With this, the loss is that of half the network's outputs plus the trees'."""

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return (self.network,) if self.network else ()

    @property
    def shape(self) -> tuple[int, ...]:
        return 2**self.growing.depth - 1, *super().shape, 2, self.directions

    def fits(self, allowed: Allowed) -> bool:
        trees, growing = (self.earlier, self.recent, self.growing), self.growing
        return (
            super().fits(allowed)
            and all(each.fits(allowed.schema) and each.depth == growing.size for each in trees)
            and self.earlier.size + self.recent.size < boosting.most_trees(allowed.terms)
            and self.directions == len(boosting.directions(allowed.schema))
            and math.prod(self.shape) <= 2 * boosting.MOST_CELLS
        )


class BlendLosses(Answer):
    losses: Array | None
    """By the size of the forest and then by its share of the outputs. None if one is not finite."""


class ScoreTrees(_AboutModel[BlendLosses]):
    """Give the validation loss of each blend of the network with the first so many trees."""

    kind: Literal["score-trees"] = "score-trees"
    answer_type = BlendLosses
    forest: Forest
    sizes: Annotated[tuple[int, ...], Field(min_length=1, max_length=boosting.TREES_A_ROUND)]

    def check(self, answer: BlendLosses) -> None:
        if answer.losses is not None:
            _check_arrays([answer.losses], [np.zeros((len(self.sizes), len(SHARES)))])
            if abs(answer.losses).max() > LARGEST_SCORE:
                raise ValueError("it holds a loss that is too large")

    def fits(self, allowed: Allowed) -> bool:
        return self.forest.fits(allowed.schema) and self.forest.size <= boosting.most_trees(allowed.terms)


class _AboutSharedModels(Request[A]):
    models: SharedModels

    @property
    def models_sent(self) -> tuple[Model, ...]:
        return tuple(map(network_of, self.models.values()))

    def fits(self, allowed: Allowed) -> bool:
        boosted = (model for model in self.models.values() if isinstance(model, BoostedModel))
        return all(model.forest.fits(allowed.schema) for model in boosted)


class Personalise(_AboutSharedModels[Answer]):
    """Fine-tune these shared models, and keep the best of them and the solo model, which is never sent."""

    kind: Literal["personalise"] = "personalise"
    answer_type = Answer

    def fits(self, allowed: Allowed) -> bool:
        return allowed.terms.personal.enabled and super().fits(allowed)


class TrainAlone(_AboutModel[Answer]):
    """Train the solo model, which stays with the member."""

    kind: Literal["train-alone"] = "train-alone"
    answer_type = Answer

    def fits(self, allowed: Allowed) -> bool:
        return True


class Evaluation(Answer):
    score: Score | None
    """None if the model's outputs are not finite, and from a private member."""
    gradient: Array | None = None


class ScoreForTuning(_AboutModel[Evaluation]):
    """Score a model by the tuning metric on validation rows, and perhaps give the gradient to steer by."""

    kind: Literal["evaluate"] = "evaluate"
    answer_type = Evaluation
    gradient: bool = False

    @property
    def entry_kind(self) -> str | None:
        return "score"

    def check(self, answer: Evaluation) -> None:
        if answer.gradient is not None or (self.gradient and answer.score is not None):
            _check_arrays([answer.gradient], [self.model.parameters])

    def fits(self, allowed: Allowed) -> bool:
        return not self.gradient or allowed.workload.gradients


class Personal(Frozen):
    """What an assessment says of the member's personal model, besides its scores."""

    origin: Origin
    """The model that it was fine-tuned from."""
    file: Digest
    """The SHA-256 of its file."""
    gap_errors: dict[str, dict[str, Error | None]]
    """The paired standard error of its gap to each other model."""


class Assessment(Answer):
    """Each table is by model and then by metric, with None where a score is undefined.

    The models are `solo` and the shared ones that were sent. With personal models there are also `personal`,
    and on test rows `unpaid`, the personal model that it had before any bid, and perhaps `trees`.
    """

    scores: dict[str, dict[str, Score | None]]
    errors: dict[str, dict[str, Error | None]]
    gap_errors: dict[str, dict[str, Error | None]]
    """The paired standard error of the gap between this model and the last shared one that was sent."""
    personal: Personal | None = None
    positives: Examples | None = unless_default(None)
    """With two classes, how many of the scored rows have the positive one."""
    curve: Score | None = unless_default(None)
    """In a preview, the logarithm of the loss after training on a quarter of the rows, over the solo loss."""
    spent: Budget | None = None
    """What a private member has spent so far. It sends nothing else here."""

    def gap_error(self, model: str, rival: str, metric: str) -> float | None:
        """The paired standard error of a gap. `model` is `personal` or the last shared one that was sent."""
        gaps = self.personal.gap_errors if self.personal and model == "personal" else self.gap_errors
        return gaps.get(rival, {}).get(metric)


class ScoreAllMetrics(_AboutSharedModels[Assessment]):
    """Score the member's own models and these by every metric."""

    kind: Literal["assess"] = "assess"
    answer_type = Assessment
    split: Literal["validation", "test"]

    @property
    def entry_kind(self) -> str | None:
        return "preview" if self.split == "validation" else "assessment"

    def fits(self, allowed: Allowed) -> bool:
        return self.entry_kind in allowed.entry_kinds and super().fits(allowed)


NO_COMMITMENT = "0" * 64
"""The digest that stands for a member that has withdrawn without committing to an offer."""


class Commitment(Answer):
    digest: Digest
    withdrawn: bool = False
    """The member leaves the market in place of bidding, and is asked nothing more."""


class Commit(Request[Commitment]):
    """Seal a bid. `market` is the ledger's hash when bidding opened."""

    kind: Literal["commit"] = "commit"
    answer_type = Commitment
    market: Digest

    @property
    def entry_kind(self) -> str | None:
        return "commitment"

    def fits(self, allowed: Allowed) -> bool:
        return self.market == allowed.market


class Bid(Answer):
    """An opened offer, whose `amount` is the bid."""

    amount: str
    salt: Digest
    limit: str | None = unless_default(None)
    ask: str | None = unless_default(None)

    def commitment(self, market: str, member: str) -> str:
        others = [] if self.limit is None and self.ask is None else [self.limit, self.ask]
        fields = [market, member, self.amount, self.salt, *others]
        sealed = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        return hashlib.sha256(sealed.encode()).hexdigest()


class Reveal(Request[Bid]):
    """Open the bid, having seen everyone's commitment."""

    kind: Literal["reveal"] = "reveal"
    answer_type = Bid
    market: Digest
    commitments: dict[str, Digest]

    @property
    def entry_kind(self) -> str | None:
        return "bid"

    def fits(self, allowed: Allowed) -> bool:
        """The ledger's commitments are signed, so the operator cannot invent them to see a bid early."""
        return (self.market, self.commitments) == (allowed.market, allowed.commitments)


AnyRequest = Annotated[
    Describe
    | Agree
    | Train
    | MeasureBenefit
    | EstimateBenefit
    | PilotGradient
    | CountRows
    | GrowTrees
    | ScoreTrees
    | Personalise
    | TrainAlone
    | ScoreForTuning
    | ScoreAllMetrics
    | Commit
    | Reveal,
    Field(discriminator="kind"),
]
