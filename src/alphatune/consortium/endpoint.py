"""A node's end of the connection. Calls are answered at once, while the work goes on in another thread."""

import io
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from alphatune.consortium.bulletin import Bulletin
from alphatune.consortium.node_status import Reporter
from alphatune.consortium.transfer import Call, Outcome, Receipt, Replies, Status, TaskBatch
from alphatune.consortium.verifying_member import LedgerCopy
from alphatune.engines.link import Message
from alphatune.errors import AlphatuneError, RunError, VerificationError
from alphatune.member.bidding import NoBid
from alphatune.member.policy import Refused
from alphatune.protocol import abridging, codec
from alphatune.protocol.federation import Reply
from alphatune.records.files import sha256

_HOLD_SECONDS = 0.5
"""How long a call is kept waiting for a receipt, so that a short task takes one round trip."""

_LINGER_SECONDS = 20.0
"""How long a node that has nothing more to do stays for the operator to learn so."""


class NodeEndpoint:
    def __init__(
        self, member: LedgerCopy, on_records: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        """`on_records` is called whenever the ledger has grown, and `say` speaks to the member alone."""
        self._member, self._on_records, self._say = member, on_records, say
        self._node, self._changed = secrets.token_hex(16), threading.Condition()
        self._batch, self._said, self._received = "", "", 0
        self._arriving, self._inbox = io.BytesIO(), b""
        self._outbox: tuple[Status, bytes] | None = None
        self._fault: VerificationError | None = None
        self._duplicate, self._receiver = False, abridging.Receiver()
        self.reporter = Reporter(member.folder)
        self.dismissed = False
        """Whether the operator has said that it needs nothing more of this node."""

    def receive(self, message: Message) -> Message:
        idle = Status(node=self._node).model_dump_json(), b""
        try:
            call = Call.model_validate_json(message[0])
        except ValueError:
            with suppress(ValueError):
                self.reporter.heard(Bulletin.model_validate_json(message[0]))
            return idle
        with self._changed:
            if self._node in call.duplicates:
                self._duplicate = True
                self._tell("This node is a duplicate, and will stop.")
            self.dismissed |= call.farewell and self._outbox is not None and call.batch == self._batch
            self._gather(call, message[1])
            self._changed.notify_all()
            if self._received == call.size:
                self._changed.wait_for(lambda: self._outbox or call.batch != self._batch, _HOLD_SECONDS)
            if call.batch != self._batch:
                return idle
            status, replies = self._outbox or (Status(node=self._node, received=self._received), b"")
            return status.model_dump_json(), replies[call.fetch[0] : sum(call.fetch)]

    def _gather(self, call: Call, piece: bytes) -> None:
        """Add a piece to the batch if it is the next one, and hand the batch over once it is whole."""
        if piece and not call.offset and call.batch != self._batch:
            self._batch, self._received, self._outbox = call.batch, 0, None
            self._arriving, self._inbox = io.BytesIO(), b""
        if piece and (call.batch, call.offset) == (self._batch, self._received):
            self._received += self._arriving.write(piece)
            if self._received == call.size:
                self._inbox, self._arriving = self._arriving.getvalue(), io.BytesIO()

    def serve(self, watch: Callable[[], None]) -> None:
        """Work until the market has ended or the member has left it. `watch` may raise to stop it."""
        self._on_records()
        active = time.monotonic()
        while not self._may_leave(active):
            watch()
            if self._work():
                active = time.monotonic()
        if self._fault:
            raise VerificationError(
                f"the operator's ledger is refused, and this node has stopped: {self._fault}"
            )

    def _work(self) -> bool:
        """Answer the batch that has arrived, if one has. Its models are freed on return."""
        token, packed = self._take()
        if not packed:
            return False
        try:
            batch = codec.unpack(TaskBatch, packed)
        except ValueError:
            self._tell("Refused a message from the operator that is not of this protocol.")
            batch = None
        del packed
        try:
            # After a fault the ledger state may hold half of what was refused, so nothing more is read.
            outcome, replies = self._handle(batch) if batch and not self._fault else ("refused", ())
        except VerificationError as error:
            outcome, replies, self._fault = "refused", (), error
        self._post(token, outcome, replies)
        return True

    def _may_leave(self, active: float) -> bool:
        if self._fault or self._member.finished:
            return self.dismissed or time.monotonic() - active > _LINGER_SECONDS
        return self.dismissed and self._member.has_withdrawn

    def _take(self) -> tuple[str, bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._inbox or self._duplicate, 0.2)
            if self._duplicate:
                raise RunError(f"another node is already answering as {self._member.pinned.member}")
            packed, self._inbox = self._inbox, b""
            return self._batch, packed

    def _handle(self, batch: TaskBatch) -> tuple[Outcome, Sequence[Reply]]:
        member = self._member
        for key, ours, theirs in member.pinned.contract.departures(batch.contract):
            self._tell(f"Refused the operator's terms, which have {key} = {theirs} and not {ours}.")
            return "other-terms", ()
        if batch.after != member.state.head:
            return "out-of-step", ()
        member.copy(batch.lines, batch.openings, {name: a.tobytes() for name, a in batch.models.items()})
        if batch.lines or batch.models:
            self._on_records()
        return self._answer(batch)

    def _answer(self, batch: TaskBatch) -> tuple[Outcome, Sequence[Reply]]:
        try:
            tasks = self._receiver.restore(batch.tasks) if batch.tasks else ()
            return "done", self._member.answer(tasks)
        except abridging.NotHeld:
            return "out-of-step", ()
        except NoBid:
            return "no-bid", ()
        except Refused as error:
            self._tell(f"This node {error}.")
            return "refused", ()
        except Exception as error:
            text = error if isinstance(error, AlphatuneError) else f"{type(error).__name__}: {error}"
            self._tell(f"A task failed, and the operator was told only that: {text}")
            return "failed", ()

    def _post(self, batch: str, outcome: Outcome, replies: Sequence[Reply]) -> None:
        member, packed = self._member, codec.pack(Replies(replies=tuple(replies)))
        receipt = Receipt(
            batch=batch,
            outcome=outcome,
            head=member.state.head,
            replies=sha256(packed),
            length=len(packed),
            lacks=member.lacks,
            contract=member.pinned.contract if outcome == "other-terms" else None,
        ).model_dump_json()
        signature = member.signer.sign(receipt.encode())
        with self._changed:
            if batch == self._batch:
                status = Status(
                    node=self._node, received=self._received, receipt=receipt, signature=signature
                )
                self._outbox = status, packed
                self._changed.notify_all()

    def tell(self, text: str) -> None:
        """Say something of the connection or of a task, at the terminal and in the console."""
        self._say(text)
        self.reporter.said(text)

    def _tell(self, text: str) -> None:
        """The operator may repeat a request many times, and the member hears of it once."""
        if text != self._said:
            self._said = text
            self.tell(text)
