"""What passes between the operator and a node, and the operator's side of moving it in pieces.

Work and transfers can outlast any connection, so no message waits for either. The operator sends a batch of
tasks in pieces, asks after it by its id until there is a receipt, and fetches the replies in pieces. Each
answer says how much of the batch the node holds, so a broken connection costs one piece. A node that has
restarted holds nothing, and is simply sent the batch again.
"""

import hashlib
import io
import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Annotated, Literal

from pydantic import Field, NonNegativeInt

from alphatune.engines.link import Send
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.protocol.abridging import Abridged
from alphatune.protocol.codec import Array
from alphatune.protocol.federation import BadReply, Reply
from alphatune.protocol.messages import Digest
from alphatune.records import ledger
from alphatune.records.ledger import Head
from alphatune.records.member_log import Contract

MAX_PIECE_BYTES = 4 * 2**20

Token = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
ModelFile = Annotated[str, Field(pattern=r"^[a-z]{1,20}\.safetensors$")]
Outcome = Literal["done", "out-of-step", "other-terms", "no-bid", "refused", "failed"]

_RETRY_SECONDS = 0.25
_PIECE_SECONDS = 4.0
"""Pieces are sized to take this long: many round trips, and yet little to lose with a connection."""
_FIRST_PIECE_BYTES, _MIN_PIECE_BYTES = 2**18, 2**14
_IN_MEMORY_BYTES = 2**20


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
    tasks: Abridged | None = None
    """The tasks, without the models that the node holds."""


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


class Abandoned(Exception):
    """Nobody is waiting for the answer any longer."""


def spool(folder: Path) -> IO[bytes]:
    """A file for bytes that wait for the link or for their turn. Only a small one stays in memory."""
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))


class Transfer:
    def __init__(self, member: str, key: str, send: Send, new_spool: Callable[[], IO[bytes]]) -> None:
        """`key` is the public key with which the member signs its receipts."""
        self.away = False
        """Whether the last call went unanswered."""
        self._member, self._key, self._send, self._new_spool = member, key, send, new_spool
        self._batch, self._piece = secrets.token_hex(16), _FIRST_PIECE_BYTES
        self._nodes: list[str] = []
        self._duplicates: set[str] = set()

    def deliver(self, packed: IO[bytes], longest: int, stop: threading.Event) -> tuple[Receipt, IO[bytes]]:
        """Send a packed batch, and return its receipt with packed replies of at most `longest` bytes."""
        self._batch, size = secrets.token_hex(16), packed.seek(0, io.SEEK_END)
        offset: int | None = 0
        receipt, replies = None, self._new_spool()
        try:
            while not stop.is_set():
                # After a lost answer nothing is sent until the node has said how much it holds.
                packed.seek(start := size if offset is None else offset)
                fetched = replies.tell()
                if not (answer := self._call(size, start, packed.read(self._piece), fetched)):
                    offset = None
                    stop.wait(_RETRY_SECONDS)
                    continue
                status, piece = answer
                if status.receipt is None:
                    stop.wait(_RETRY_SECONDS if status.received == start < size else 0)
                    offset = min(status.received, size)
                    continue
                offset, earlier, receipt = size, receipt, self._check(status, longest)
                if fetched and receipt != earlier:
                    replies.truncate(replies.seek(0))
                elif fetched + replies.write(piece) >= receipt.length or not piece:
                    return receipt, self._whole(replies, receipt)
            raise Abandoned
        except BaseException:
            replies.close()
            raise

    def dismiss(self) -> None:
        """Tell the node that its last receipt has arrived. One that misses this leaves a little later."""
        self._send(self._member, (Call(batch=self._batch, farewell=True).model_dump_json(), b""))

    def _call(self, size: int, offset: int, piece: bytes, fetched: int) -> tuple[Status, bytes] | None:
        call = Call(
            batch=self._batch,
            size=size,
            offset=offset,
            fetch=(fetched, self._piece),
            duplicates=tuple(self._duplicates),
        )
        began, answer = time.monotonic(), self._send(self._member, (call.model_dump_json(), piece))
        status = self._read(answer[0]) if answer else None
        if not (answer and status):
            # A link that drops after so many bytes must still get a piece through.
            self._resize(0.5)
            self.away = True
            return None
        if (moved := len(piece) + len(answer[1])) >= self._piece:
            rate = moved / max(time.monotonic() - began, 1e-6)
            self._resize(min(4, rate * _PIECE_SECONDS / self._piece))
        self.away = False
        return status, answer[1]

    def _resize(self, factor: float) -> None:
        self._piece = min(max(round(self._piece * factor), _MIN_PIECE_BYTES), MAX_PIECE_BYTES)

    def _read(self, text: str) -> Status | None:
        """The node's status, or None if it comes from a duplicate."""
        try:
            status = Status.model_validate_json(text)
        except ValueError as error:
            raise BadReply(self._member, "it is not of this protocol") from error
        # A node that has stopped never answers again. So if one does after a newer one, both are running.
        if status.node in self._nodes:
            newer = self._nodes.index(status.node) + 1
            self._duplicates.update(self._nodes[newer:])
            del self._nodes[newer:]
        elif status.node not in self._duplicates:
            self._nodes.append(status.node)
        return None if status.node in self._duplicates else status

    def _check(self, status: Status, longest: int) -> Receipt:
        name, text = self._member, status.receipt or ""
        if not ledger.is_signed(text.encode(), status.signature, self._key):
            raise InputError(f"members.{name}.key: the node that answers as {name} does not hold this key")
        try:
            receipt = Receipt.model_validate_json(text)
        except ValueError as error:
            raise BadReply(name, "it is not of this protocol") from error
        if receipt.batch != self._batch:
            raise BadReply(name, "it is signed for another request")
        if receipt.length > longest:
            raise BadReply(name, "it is too long")
        return receipt

    def _whole(self, replies: IO[bytes], receipt: Receipt) -> IO[bytes]:
        replies.seek(0)
        if hashlib.file_digest(replies, "sha256").hexdigest() != receipt.replies:  # type: ignore[call-overload]
            raise BadReply(self._member, "it differs from what the member signed")
        replies.seek(0)
        return replies
