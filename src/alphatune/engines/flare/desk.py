"""A node's end of the line: calls are answered at once, on FLARE's threads, while the work goes on here."""

import secrets
import threading
import time
from collections.abc import Callable, Sequence

from alphatune.engines.flare import parcels
from alphatune.engines.flare.parcels import Call, Greeting, Message, Outcome, Parcel, Receipt, Replies, Status
from alphatune.errors import AlphatuneError, RunError, VerificationError
from alphatune.member.allowance import Refused
from alphatune.member.bidding import NoBid
from alphatune.member.delegate import Delegate
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply
from alphatune.records.ledger import sha256

_HOLD_SECONDS = 0.5
"""How long a call is kept waiting for a receipt, so that a short task takes one round trip."""

_LINGER_SECONDS = 20.0
"""How long a node that has nothing more to do stays for the operator to learn so."""


class Desk:
    def __init__(
        self, delegate: Delegate, on_records: Callable[[], None], say: Callable[[str], None]
    ) -> None:
        """`on_records` is called whenever the ledger has grown, and `say` speaks to the member alone."""
        self._delegate, self._on_records, self._say = delegate, on_records, say
        self._node, self._changed = secrets.token_hex(16), threading.Condition()
        self._parcel, self._inbox, self._said = "", b"", ""
        self._outbox: Message | None = None
        self._dismissed = self._duplicate = False

    def receive(self, message: Message) -> Message:
        idle = Status(node=self._node).model_dump_json(), b""
        try:
            if (release := Greeting.model_validate_json(message[0]).release) != parcels.RELEASE:
                self._tell(f"Refused the operator, who runs alphatune {release} and not {parcels.RELEASE}.")
                return idle
            call = Call.model_validate_json(message[0])
        except ValueError:
            return idle
        with self._changed:
            if self._node in call.duplicates:
                self._duplicate = True
                self._tell("This node is a duplicate, and will stop.")
            self._dismissed |= call.farewell and self._outbox is not None and call.parcel == self._parcel
            if message[1] and call.parcel != self._parcel:
                self._parcel, self._inbox, self._outbox = call.parcel, message[1], None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._outbox or call.parcel != self._parcel, _HOLD_SECONDS)
            if call.parcel != self._parcel:
                return idle
            return self._outbox or (Status(node=self._node, working=True).model_dump_json(), b"")

    def serve(self, watch: Callable[[], None]) -> None:
        """Work until the market has ended. `watch` is called between parcels, and may raise."""
        self._on_records()
        active, fault = time.monotonic(), None
        while not ((fault or self._delegate.finished) and self._may_leave(active)):
            watch()
            parcel, packed = self._take()
            if not packed:
                continue
            try:
                # After a fault the books may hold half of what was refused, so nothing more is read.
                outcome, replies = ("refused", ()) if fault else self._handle(packed)
            except VerificationError as error:
                outcome, replies, fault = "refused", (), error
            self._post(parcel, outcome, replies)
            active = time.monotonic()
        if fault:
            raise VerificationError(f"the operator's ledger is refused, and this node has stopped: {fault}")

    def _may_leave(self, active: float) -> bool:
        return self._dismissed or time.monotonic() - active > _LINGER_SECONDS

    def _take(self) -> tuple[str, bytes]:
        with self._changed:
            self._changed.wait_for(lambda: self._inbox or self._duplicate, 0.2)
            if self._duplicate:
                raise RunError(f"another node is already answering as {self._delegate.pin.member}")
            packed, self._inbox = self._inbox, b""
            return self._parcel, packed

    def _handle(self, packed: bytes) -> tuple[Outcome, Sequence[Reply]]:
        delegate = self._delegate
        try:
            parcel = codec.unpack(Parcel, packed)
        except ValueError:
            self._tell("Refused a message from the operator that is not of this protocol.")
            return "refused", ()
        for key, ours, theirs in delegate.pin.charter.departures(parcel.charter):
            self._tell(f"Refused the operator's terms, which have {key} = {theirs} and not {ours}.")
            return "other-terms", ()
        if parcel.after != delegate.books.head:
            return "out-of-step", ()
        delegate.copy(parcel.lines, parcel.openings, {name: a.tobytes() for name, a in parcel.models.items()})
        if parcel.lines or parcel.models:
            self._on_records()
        return self._answer(parcel)

    def _answer(self, parcel: Parcel) -> tuple[Outcome, Sequence[Reply]]:
        try:
            return "done", self._delegate.answer(parcel.tasks)
        except NoBid:
            return "no-bid", ()
        except Refused as error:
            self._tell(f"This node {error}.")
            return "refused", ()
        except Exception as error:
            text = error if isinstance(error, AlphatuneError) else f"{type(error).__name__}: {error}"
            self._tell(f"A task failed, and the operator was told only that: {text}")
            return "failed", ()

    def _post(self, parcel: str, outcome: Outcome, replies: Sequence[Reply]) -> None:
        delegate, packed = self._delegate, codec.pack(Replies(replies=tuple(replies)))
        receipt = Receipt(
            parcel=parcel,
            outcome=outcome,
            head=delegate.books.head,
            replies=sha256(packed),
            charter=delegate.pin.charter if outcome == "other-terms" else None,
        ).model_dump_json()
        status = Status(node=self._node, receipt=receipt, signature=delegate.signer.sign(receipt.encode()))
        with self._changed:
            if parcel == self._parcel:
                self._outbox = status.model_dump_json(), packed
                self._changed.notify_all()

    def _tell(self, text: str) -> None:
        if text != self._said:
            self._said = text
            self._say(text)
