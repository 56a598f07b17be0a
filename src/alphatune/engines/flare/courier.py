"""The operator's end of the line to one member: it gets a parcel through, however many tries that takes."""

import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from alphatune.engines.flare import parcels
from alphatune.engines.flare.parcels import Call, Greeting, Message, Parcel, Receipt, Status
from alphatune.errors import InputError, RunError
from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Task, Withheld
from alphatune.records import signatures
from alphatune.records.excerpts import Bookmark, excerpt
from alphatune.records.ledger import Head, sha256
from alphatune.records.witness import Charter

Dial = Callable[[str, Message], Message | None]
"""Send a message to a member by name, and return its answer, or None if it cannot be reached just now."""

Hindrance = Literal["away", "no-bid"]

_RETRY_SECONDS = 0.25
_BID_POLL_SECONDS = 1.0


class Abandoned(Exception):
    """Nobody is waiting for the answer any longer."""


class Courier:
    def __init__(self, member: str, charter: Charter, folder: Path, dial: Dial) -> None:
        self.member = member
        self.hindrance: Hindrance | None = None
        self._charter, self._folder, self._dial = charter, folder, dial
        self._bookmark: Bookmark | None = None
        self._parcel = secrets.token_hex(16)
        self._nodes: list[str] = []
        self._duplicates: set[str] = set()
        self._busy = threading.Lock()

    def carry(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes], stop: threading.Event
    ) -> bytes:
        """Bring the member's ledger up to line `upto`, and return its packed replies."""
        with self._busy:
            while True:
                parcel, end = self._wrap(tasks, upto, models)
                receipt, replies = self._deliver(codec.pack(parcel), stop)
                self._require_consent(receipt, tasks)
                self._bookmark = end if end and end.head == receipt.head else self._find(receipt.head, upto)
                self.hindrance = "no-bid" if receipt.outcome == "no-bid" else None
                if receipt.outcome == "done":
                    return replies
                if receipt.outcome == "no-bid":
                    stop.wait(_BID_POLL_SECONDS)

    def dismiss(self) -> None:
        """A courtesy: a node that misses it leaves by itself a little later."""
        self._dial(self.member, (Call(parcel=self._parcel, farewell=True).model_dump_json(), b""))

    def _wrap(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes]
    ) -> tuple[Parcel, Bookmark | None]:
        """Until a node has shown that it holds the member's key, it is sent nothing but the charter."""
        if self._bookmark is None:
            return Parcel(charter=self._charter), None
        news = excerpt(self._folder, self.member, self._bookmark, upto)
        parcel = Parcel(
            charter=self._charter,
            after=self._bookmark.head,
            lines=news.lines,
            openings=news.openings,
            models={name: np.frombuffer(content, np.uint8) for name, content in models.items()},
            tasks=tuple(tasks),
        )
        return parcel, news.end

    def _deliver(self, packed: bytes, stop: threading.Event) -> tuple[Receipt, bytes]:
        self._parcel, enclosed = secrets.token_hex(16), packed
        while not stop.is_set():
            call = Call(parcel=self._parcel, duplicates=tuple(self._duplicates))
            answer = self._dial(self.member, (call.model_dump_json(), enclosed))
            status = self._read(answer[0]) if answer else None
            if not (answer and status):
                self.hindrance, enclosed = "away", b""
                stop.wait(_RETRY_SECONDS)
            elif status.receipt:
                return self._check(status.receipt, status.signature, answer[1]), answer[1]
            else:
                self.hindrance = None if self.hindrance == "away" else self.hindrance
                stop.wait(_RETRY_SECONDS if enclosed and not status.working else 0)
                enclosed = b"" if status.working else packed
        raise Abandoned

    def _read(self, text: str) -> Status | None:
        """None if it comes from a duplicate."""
        try:
            if (release := Greeting.model_validate_json(text).release) != parcels.RELEASE:
                raise InputError(
                    f"{self.member} runs alphatune {release} and the operator runs {parcels.RELEASE}; "
                    "all parties need the same first two numbers"
                )
            status = Status.model_validate_json(text)
        except InputError:
            raise
        except ValueError as error:
            raise BadReply(self.member, "it is not of this protocol") from error
        # A node that has stopped never answers again. So if one does after a newer one, both are running.
        if status.node in self._nodes:
            newer = self._nodes.index(status.node) + 1
            self._duplicates.update(self._nodes[newer:])
            del self._nodes[newer:]
        elif status.node not in self._duplicates:
            self._nodes.append(status.node)
        return None if status.node in self._duplicates else status

    def _check(self, text: str, signature: str, replies: bytes) -> Receipt:
        if not signatures.is_signed(text.encode(), signature, self._charter.keys[self.member]):
            raise InputError(
                f"members.{self.member}.key: the node that answers as {self.member} does not hold this key"
            )
        try:
            receipt = Receipt.model_validate_json(text)
        except ValueError as error:
            raise BadReply(self.member, "it is not of this protocol") from error
        if (receipt.parcel, receipt.replies) != (self._parcel, sha256(replies)):
            raise BadReply(self.member, "it is signed for another request")
        return receipt

    def _require_consent(self, receipt: Receipt, tasks: Sequence[Task]) -> None:
        name = self.member
        if receipt.outcome == "other-terms":
            changes = self._charter.departures(receipt.charter or self._charter)
            raise InputError(
                f"{name} agreed to other terms",
                *(f"{key} is {ours} here and {theirs} at {name}" for key, ours, theirs in changes),
            )
        if receipt.outcome not in ("refused", "failed"):
            return
        if receipt.outcome == "refused" and not tasks:
            self.dismiss()
        what = tasks[0].request.kind if tasks else "take the records"
        when = f" in round {tasks[0].key.round}" if tasks and tasks[0].key.round else ""
        if what == "reveal":
            raise Withheld(f"{name} did not open its bid")
        raise RunError(
            f"{name} {receipt.outcome} to {what}{when}{', so nobody pays' if tasks else ''}. "
            f"The reason stays with {name}, "
            "whose node has shown it. Once that is mended, the same command continues"
        )

    def _find(self, head: Head, upto: int) -> Bookmark:
        bookmark = excerpt(self._folder, self.member, Bookmark(), min(head.lines, upto)).end
        if bookmark.head != head:
            raise InputError(
                f"{self.member} holds the records of another run than {self._folder}. Continue that run, "
                f"or have {self.member} start its node with a new --out"
            )
        return bookmark
