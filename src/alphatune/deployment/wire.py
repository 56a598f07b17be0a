"""What passes between the operator and a node.

Work and transfers can outlast any connection, so no message waits for either. The operator sends a batch of
tasks in pieces, asks after it by its id until there is a receipt, and fetches the replies in pieces. Each
answer says how much of the batch the node holds, so a broken connection costs one piece. A node that has
restarted holds nothing, and is simply sent the batch again.
"""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from alphatune.frozen import Frozen, added
from alphatune.protocol.abridging import Abridged
from alphatune.protocol.codec import Array
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Digest
from alphatune.records.ledger import Head
from alphatune.records.member_log import Contract

MAX_PIECE_BYTES = 4 * 2**20

Token = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
ModelFile = Annotated[str, Field(pattern=r"^[a-z]{1,20}\.safetensors$")]
Outcome = Literal["done", "out-of-step", "other-terms", "no-bid", "refused", "failed"]


class Call(Frozen):
    """It may come with a piece of the packed `TaskBatch`."""

    batch: Token
    size: NonNegativeInt = 0
    """The length of the whole packed batch."""
    offset: NonNegativeInt = 0
    """Where in the batch the piece belongs."""
    fetch: tuple[NonNegativeInt, Annotated[int, Field(ge=0, le=MAX_PIECE_BYTES)]] = (0, 0)
    """The offset and length of the piece of the replies that is wanted, once there are any."""
    duplicates: tuple[Token, ...] = ()
    """Nodes that must stop, because another answers under their name."""
    farewell: bool = False


class TaskBatch(Frozen):
    contract: Contract
    after: Head | None = None
    """Where the member's ledger must stand for the rest to apply. None only asks where it stands."""
    lines: str = ""
    openings: str = ""
    models: dict[str, Array] = Field(default_factory=dict)
    tasks: tuple[Task, ...] = ()
    abridged: Abridged | None = added(None)
    """The tasks without the models that the node holds, in place of `tasks`."""


class Replies(Frozen):
    replies: tuple[Reply, ...]


class Receipt(Frozen):
    """It has no free text, so no error message, path or value can leave a member in it."""

    kind: Literal["alphatune-receipt-1"] = "alphatune-receipt-1"
    batch: Token
    outcome: Outcome
    head: Head
    replies: Digest
    length: NonNegativeInt
    """The length of the packed replies, of which `replies` is the SHA-256."""
    lacks: tuple[ModelFile, ...] = ()
    """The models that the member is due and does not have intact."""
    contract: Contract | None = None
    """The node's own, when it is not the batch's."""


class Status(Frozen):
    """With a receipt, it comes with the piece of the packed `Replies` that the call asked for."""

    node: Token
    """New each time that a node starts."""
    received: NonNegativeInt = 0
    """How many bytes of the batch the node has."""
    receipt: str | None = None
    """A `Receipt` as JSON, in the bytes that were signed."""
    signature: str = ""
