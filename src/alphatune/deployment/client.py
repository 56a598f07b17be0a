"""The operator's end of the line to one member: it gets a parcel through, however many tries that takes."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from alphatune.deployment import wire
from alphatune.deployment.wire import Call, Greeting, Receipt, Status, TaskBatch
from alphatune.engines.flare import Send
from alphatune.errors import InputError, RunError
from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Task, Withheld
from alphatune.records import signatures
from alphatune.records.excerpts import Bookmark, excerpt
from alphatune.records.ledger import Head, sha256
from alphatune.records.member_log import Contract

WaitReason = Literal["away", "no-bid"]

_RETRY_SECONDS = 0.25
_BID_POLL_SECONDS = 1.0


class Abandoned(Exception):
    """Nobody is waiting for the answer any longer."""


class NodeClient:
    def __init__(self, member: str, contract: Contract, folder: Path, send: Send) -> None:
        self.member = member
        self.wait_reason: WaitReason | None = None
        self._contract, self._folder, self._send = contract, folder, send
        self._bookmark: Bookmark | None = None
        self._batch = secrets.token_hex(16)
        self._nodes: list[str] = []
        self._duplicates: set[str] = set()
        self._busy = threading.Lock()

    def carry(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes], stop: threading.Event
    ) -> bytes:
        """Bring the member's ledger up to line `upto`, and return its packed replies."""
        with self._busy:
            while True:
                batch, end = self._wrap(tasks, upto, models)
                receipt, replies = self._deliver(codec.pack(batch), stop)
                self._require_consent(receipt, tasks)
                self._bookmark = end if end and end.head == receipt.head else self._find(receipt.head, upto)
                self.wait_reason = "no-bid" if receipt.outcome == "no-bid" else None
                if receipt.outcome == "done":
                    return replies
                if receipt.outcome == "no-bid":
                    stop.wait(_BID_POLL_SECONDS)

    def dismiss(self) -> None:
        """A courtesy: a node that misses it leaves by itself a little later."""
        self._send(self.member, (Call(batch=self._batch, farewell=True).model_dump_json(), b""))

    def _wrap(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes]
    ) -> tuple[TaskBatch, Bookmark | None]:
        """Until a node has shown that it holds the member's key, it is sent nothing but the charter."""
        if self._bookmark is None:
            return TaskBatch(contract=self._contract), None
        news = excerpt(self._folder, self.member, self._bookmark, upto)
        batch = TaskBatch(
            contract=self._contract,
            after=self._bookmark.head,
            lines=news.lines,
            openings=news.openings,
            models={name: np.frombuffer(content, np.uint8) for name, content in models.items()},
            tasks=tuple(tasks),
        )
        return batch, news.end

    def _deliver(self, packed: bytes, stop: threading.Event) -> tuple[Receipt, bytes]:
        self._batch, enclosed = secrets.token_hex(16), packed
        while not stop.is_set():
            call = Call(batch=self._batch, duplicates=tuple(self._duplicates))
            answer = self._send(self.member, (call.model_dump_json(), enclosed))
            status = self._read(answer[0]) if answer else None
            if not (answer and status):
                self.wait_reason, enclosed = "away", b""
                stop.wait(_RETRY_SECONDS)
            elif status.receipt:
                return self._check(status.receipt, status.signature, answer[1]), answer[1]
            else:
                self.wait_reason = None if self.wait_reason == "away" else self.wait_reason
                stop.wait(_RETRY_SECONDS if enclosed and not status.working else 0)
                enclosed = b"" if status.working else packed
        raise Abandoned

    def _read(self, text: str) -> Status | None:
        """None if it comes from a duplicate."""
        try:
            if (release := Greeting.model_validate_json(text).release) != wire.RELEASE:
                raise InputError(
                    f"{self.member} runs alphatune {release} and the operator runs {wire.RELEASE}; "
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
        if not signatures.is_signed(text.encode(), signature, self._contract.keys[self.member]):
            raise InputError(
                f"members.{self.member}.key: the node that answers as {self.member} does not hold this key"
            )
        try:
            receipt = Receipt.model_validate_json(text)
        except ValueError as error:
            raise BadReply(self.member, "it is not of this protocol") from error
        if (receipt.batch, receipt.replies) != (self._batch, sha256(replies)):
            raise BadReply(self.member, "it is signed for another request")
        return receipt

    def _require_consent(self, receipt: Receipt, tasks: Sequence[Task]) -> None:
        name = self.member
        if receipt.outcome == "other-terms":
            changes = self._contract.departures(receipt.contract or self._contract)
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
