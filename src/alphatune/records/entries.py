"""The bodies of the coordinator's ledger entries. Members' entries hold their answers as sent."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, ClassVar

from pydantic import AwareDatetime, Field

from alphatune.frozen import Frozen, stored_as, unless_default
from alphatune.protocol.federation import Silence
from alphatune.protocol.messages import Agree, Digest, Score
from alphatune.records.ledger import Entry
from alphatune.schema import RowCounts, Schema
from alphatune.schema.profile import Budget
from alphatune.terms import Terms


class Body(Frozen):
    kind: ClassVar[str]

    def entry(self, round: int = 0) -> Entry:
        return Entry(kind=self.kind, round=round, body=self.model_dump_json())


class Work(Frozen):
    """Examples that members processed, and bytes that the coordinator moved."""

    trained: int = 0
    scored: int = 0
    sent: int = 0
    received: int = 0


class Opened(Body):
    kind = "opened"
    terms: Terms
    nonce: str
    """Makes this ledger unlike any other on the same terms, so that no report can be replayed from one."""
    keys: dict[str, Digest] = Field(default_factory=dict)
    """Each member's Ed25519 public key. A run on one machine has none, and its lines are not signed."""


class Agreed(Body):
    kind = "agreed"
    data_schema: Schema = stored_as("agreed")
    fingerprints: dict[str, str]
    rows: dict[str, RowCounts]
    """A member that was absent from the agreement has no rows, and an empty fingerprint."""
    network: str
    initial: str
    """The SHA-256 of the initial weights."""
    warnings: tuple[str, ...]
    overlap: dict[str, dict[str, Annotated[float, Field(gt=0, le=1)]]] = Field(default_factory=dict)
    """`overlap[i][k]` is the share of i's rows that k holds too, where that is beyond chance."""
    new_rows: dict[str, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)
    """The training rows that are still for sale, at each member that has sold some to the earlier model."""
    narrowed: dict[str, tuple[int, ...]] = unless_default({})
    """The sections of its rows that each member narrows, so that shared rows flatter no score."""

    def request_to(self, member: str) -> Agree:
        """The request by which a member takes up this agreement again."""
        return Agree(
            data_schema=self.data_schema, network=self.network, narrowed=self.narrowed.get(member, ())
        )

    @property
    def members(self) -> tuple[str, ...]:
        """The members who took part in the agreement."""
        return tuple(name for name, rows in self.rows.items() if rows.train)

    def has_rows_to_sell(self, member: str) -> bool:
        return self.new_rows.get(member) != 0


class AppraisalRound(Body):
    kind = "appraisal-round"
    work: Work
    reference_examples: int
    """The part of the work that a plain FedAvg run would have done."""
    stretch: dict[str, float] = Field(default_factory=dict)
    """How much longer each member's shadow updates were than its reference one; see `mechanism.cheating`."""


class Pilots(Body):
    """The benefit matrix of each pilot, which the coordinator works out from updates and gradients.

    It leaves out the members that have been dropped.
    """

    kind = "pilots"
    benefit: list[list[list[Score]]]


class Curve(Body):
    """A point of a learning curve."""

    kind = "curve"
    series: dict[str, float]


class Appraised(Body):
    kind = "appraised"
    work: Work
    fedavg: str
    """The SHA-256 of fedavg.safetensors."""


class Bidding(Body):
    """Opens the bidding, under terms that may differ from the appraisal's where it does not bind them."""

    kind = "bidding"
    terms: Terms
    trial: bool = False
    """The bids are a sweep's, which only tries them, so nothing will be owed."""


class Cleared(Body):
    """What the payment rule decides from the bids. It is owed only once the market settles."""

    kind = "cleared"
    payments: dict[str, str]
    transfers: dict[str, dict[str, str]] | None
    """Each amount above zero, by payer and then payee, or None under a rule with one pot."""
    influence: dict[str, float]
    """The influence in the last round of tuning."""
    trained: tuple[str, ...]
    took_part: tuple[str, ...]
    """The licensed members, who steer the model and receive it."""
    price: str | None = unless_default(None)
    """The price of a licence, unless the market is free."""
    limits: dict[str, str] = unless_default({})
    """The limits that the rule used, if they are not the bids."""


class TuningRound(Body):
    kind = "tuning-round"
    work: Work
    influence: dict[str, float]
    weights: dict[str, float]
    """What the round was merged with. Under halving these are the weights of `leader`."""
    theta: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """FedEx's distribution over each searched key after the round. Under halving it is that of `leader`."""
    diverged: tuple[str, ...] = ()
    """Members with an update that was left out."""
    candidates: tuple[tuple[float, ...], ...] = ()
    """Halving's weight vectors, listed in the first round."""
    leader: int | None = None
    """The best candidate when they were last scored, and the first before that."""
    eliminated: tuple[int, ...] = ()


class BoostingRound(Body):
    kind = "boosting-round"
    work: Work
    forest: Digest
    """The digest of all the trees so far."""
    trees: Annotated[int, Field(ge=0)]
    share: Annotated[float, Field(ge=0, le=1)]
    """How many of the trees would be delivered, and their share of the model's outputs."""
    is_last: bool


class Personalised(Body):
    kind = "personalised"
    work: Work


class Settled(Body):
    kind = "settled"
    work: Work
    model: str | None
    """The SHA-256 of model.safetensors, or None if nobody took part."""
    payments: dict[str, str]
    time: AwareDatetime | None = None
    """When the market settled, by the coordinator's clock."""
    privacy: dict[str, Budget] = Field(default_factory=dict)
    """What each private member last said that it had spent."""


class Absent(Body):
    """Drops members that held the market up. It comes between steps, and the step is taken without them."""

    kind = "absent"
    members: Annotated[dict[str, Silence], Field(min_length=1)]
    time: AwareDatetime
    """When they were dropped, by the coordinator's clock."""

    @staticmethod
    def now(members: Mapping[str, Silence]) -> "Absent":
        return Absent(members=dict(sorted(members.items())), time=datetime.now(UTC).replace(microsecond=0))


class Voided(Body):
    """Ends a market that has not settled. Nobody pays."""

    kind = "voided"
    reason: str
