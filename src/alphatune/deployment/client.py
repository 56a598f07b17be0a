"""The operator's dealings with one member: it keeps the member's ledger in step, and brings back replies."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Literal

import numpy as np

from alphatune.coordinator.exchange import MAX_BODY_CHARACTERS
from alphatune.deployment.transfer import Transfer, spool
from alphatune.deployment.wire import Receipt, TaskBatch
from alphatune.engines.flare import Send
from alphatune.errors import InputError, RunError
from alphatune.protocol import codec
from alphatune.protocol.federation import Task, Withheld, size
from alphatune.records.excerpts import Bookmark, excerpt
from alphatune.records.ledger import Head
from alphatune.records.member_log import Contract

WaitReason = Literal["away", "no-bid"]

_BID_POLL_SECONDS = 1.0
_PACKING = threading.Lock()
"""One batch is packed at a time and then waits on disk, so memory does not grow with the members."""


class NodeClient:
    def __init__(self, member: str, contract: Contract, folder: Path, send: Send) -> None:
        self.member = member
        self._contract, self._folder = contract, folder
        self._transfer = Transfer(member, contract.keys[member], send, lambda: spool(folder))
        self._bookmark: Bookmark | None = None
        self._busy, self._undecided = threading.Lock(), False

    @property
    def wait_reason(self) -> WaitReason | None:
        return "away" if self._transfer.away else "no-bid" if self._undecided else None

    def carry(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes], stop: threading.Event
    ) -> IO[bytes]:
        """Bring the member's ledger up to line `upto`, and return a file of its packed replies."""
        # No answer holds more numbers than its request did.
        longest = sum(map(size, tasks)) + MAX_BODY_CHARACTERS
        with self._busy:
            while True:
                with spool(self._folder) as packed:
                    with _PACKING:
                        batch, end = self._wrap(tasks, upto, models)
                        packed.write(codec.pack(batch))
                    receipt, replies = self._transfer.deliver(packed, longest, stop)
                if receipt.outcome != "done":
                    replies.close()
                self._require_consent(receipt, tasks)
                self._bookmark = end if end and end.head == receipt.head else self._find(receipt.head, upto)
                self._undecided = receipt.outcome == "no-bid"
                if receipt.outcome == "done":
                    return replies
                stop.wait(_BID_POLL_SECONDS if self._undecided else 0)

    def dismiss(self) -> None:
        self._transfer.dismiss()

    def _wrap(
        self, tasks: Sequence[Task], upto: int, models: Mapping[str, bytes]
    ) -> tuple[TaskBatch, Bookmark | None]:
        """Until a node has shown that it holds the member's key, it is sent nothing but the contract."""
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
