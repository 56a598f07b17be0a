"""What passes between the operator and a node.

Work can outlast any connection, so no message waits for it. The operator hands over a parcel and then asks
after it by its id until there is a receipt. A node that has restarted does not know the id, and is simply
sent the parcel again.
"""

import importlib.metadata
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from alphatune.frozen import Frozen
from alphatune.protocol.codec import Array
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.messages import Digest
from alphatune.records.ledger import Head
from alphatune.records.member_log import Contract

RELEASE = ".".join(importlib.metadata.version("alphatune").split(".")[:2])
"""Parties work together when the first two numbers of their versions agree."""

Token = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Outcome = Literal["done", "out-of-step", "other-terms", "no-bid", "refused", "failed"]


class Greeting(Frozen):
    """The one field that every release can read of every other's messages."""

    model_config = ConfigDict(extra="ignore")
    release: Annotated[str, Field(pattern=r"^[0-9a-z.]{1,20}$")] = RELEASE


class Call(Greeting):
    batch: Token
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


class Replies(Frozen):
    replies: tuple[Reply, ...]


class Receipt(Frozen):
    """It has no free text, so no error message, path or value can leave a member in it."""

    kind: Literal["alphatune-receipt-1"] = "alphatune-receipt-1"
    batch: Token
    outcome: Outcome
    head: Head
    replies: Digest
    contract: Contract | None = None
    """The node's own, when it is not the parcel's."""


class Status(Greeting):
    node: Token
    """New each time that a node starts."""
    working: bool = False
    receipt: str | None = None
    """A `Receipt` as JSON, in the bytes that were signed."""
    signature: str = ""
