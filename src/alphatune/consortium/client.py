"""The operator's dealings with one member: it keeps the member's ledger in step, and brings back replies."""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Literal

import numpy as np

from alphatune.consortium.transfer import Receipt, Replies, TaskBatch, Transfer, spool
from alphatune.coordinator.exchange import MAX_BODY_CHARACTERS
from alphatune.engines.link import Send
from alphatune.errors import InputError, RunError
from alphatune.protocol import abridging, codec
from alphatune.protocol.federation import BadReply, Reply, Task, Withheld, size
from alphatune.protocol.messages import Commit, Commitment, Reveal
from alphatune.records import files, phases
from alphatune.records.ledger import Head, Line
from alphatune.records.member_log import Contract

WaitReason = Literal["away", "no-bid"]

_BID_POLL_SECONDS = 1.0
_PACKING = threading.Lock()
"""One batch is packed at a time and then waits on disk, so memory does not grow with the members."""

_WITHDRAWALS = ".withdrawn"
"""The ledger takes all the commitments at once, and a member that withdraws does not stay for that."""


@dataclass(frozen=True)
class Bookmark:
    head: Head = Head()  # noqa: RUF009, as it is frozen
    ledger_offset: int = 0
    openings_offset: int = 0


@dataclass(frozen=True)
class Excerpt:
    lines: str
    openings: str
    end: Bookmark


def excerpt(folder: Path, member: str, start: Bookmark, upto: int) -> Excerpt:
    """From the bookmark to line `upto`, or to the end of the ledger if that comes first."""
    if upto <= start.head.lines or not (folder / files.LEDGER).is_file():
        return Excerpt("", "", start)
    with (folder / files.LEDGER).open("rb") as chain, (folder / files.OPENINGS).open("rb") as openings:
        chain.seek(start.ledger_offset)
        openings.seek(start.openings_offset)
        lines, own = list(islice(chain, upto - start.head.lines)), []
        for line in map(Line.model_validate_json, lines):
            # Each sealed line has one opening, in the same order.
            if line.kind in phases.SEALED and (opening := openings.readline()) and line.author == member:
                own.append(opening)
        head = Head(start.head.lines + len(lines), files.sha256(lines[-1][:-1])) if lines else start.head
        end = Bookmark(head, chain.tell(), openings.tell())
    return Excerpt(b"".join(lines).decode(), b"".join(own).decode(), end)


def _withdraws(reply: Reply) -> bool:
    try:
        return Commitment.model_validate_json(reply.body).withdrawn
    except ValueError:
        return False


class NodeClient:
    def __init__(self, member: str, contract: Contract, folder: Path, send: Send) -> None:
        self.member, self._withdrawal_file = member, folder / _WITHDRAWALS / files.slug(member)
        self.withdrawal: Reply | None = None
        """The member's signed word that it withdraws, once it has given that."""
        # Without a readable file the member is simply asked again.
        with suppress(OSError, ValueError):
            self.withdrawal = codec.unpack(Reply, self._withdrawal_file.read_bytes())
        self._contract, self._folder = contract, folder
        self._transfer = Transfer(member, contract.keys[member], send, lambda: spool(folder))
        self._bookmark: Bookmark | None = None
        self._sender = abridging.Sender()
        self._busy, self._undecided = threading.Lock(), False

    @property
    def wait_reason(self) -> WaitReason | None:
        return "away" if self._transfer.away else "no-bid" if self._undecided else None

    def carry(self, tasks: Sequence[Task], upto: int, stop: threading.Event) -> Callable[[], list[Reply]]:
        """Bring the member's ledger up to line `upto` and have it answer. The result unpacks replies."""
        is_commit = isinstance(tasks[0].request, Commit)
        if is_commit and self.withdrawal:
            return [self.withdrawal].copy
        unpack = functools.partial(self._unpack, self._exchange(tasks, upto, None, stop)[1], tasks)
        if not is_commit:
            return unpack
        (reply,) = unpack()
        if _withdraws(reply):
            files.write_atomically(self._withdrawal_file, codec.pack(reply))
            self.withdrawal = reply
            self.dismiss()
        return [reply].copy

    def hand_over(self, due: Sequence[str], upto: int, stop: threading.Event) -> None:
        """Send the rest of the ledger, and then each model file that the member is due and lacks."""
        lacks = self._send_records(upto, None, stop)
        for name in due:
            if name in lacks:
                self._send_records(upto, name, stop)

    def dismiss(self) -> None:
        self._transfer.dismiss()

    def _send_records(self, upto: int, model: str | None, stop: threading.Event) -> tuple[str, ...]:
        receipt, replies = self._exchange((), upto, model, stop)
        replies.close()
        return receipt.lacks

    def _exchange(
        self, tasks: Sequence[Task], upto: int, model: str | None, stop: threading.Event
    ) -> tuple[Receipt, IO[bytes]]:
        # No answer holds more numbers than its request did.
        longest = sum(map(size, tasks)) + MAX_BODY_CHARACTERS
        with self._busy:
            while True:
                with spool(self._folder) as packed:
                    end = self._pack(tasks, upto, model, packed)
                    receipt, replies = self._transfer.deliver(packed, longest, stop)
                if receipt.outcome != "done":
                    replies.close()
                    self._sender.forget()
                self._require_consent(receipt, tasks)
                self._bookmark = end if end and end.head == receipt.head else self._find(receipt.head, upto)
                self._undecided = receipt.outcome == "no-bid"
                if receipt.outcome == "done":
                    return receipt, replies
                stop.wait(_BID_POLL_SECONDS if self._undecided else 0)

    def _pack(self, tasks: Sequence[Task], upto: int, model: str | None, file: IO[bytes]) -> Bookmark | None:
        """Until a node has shown that it holds the member's key, it is sent nothing but the contract."""
        if self._bookmark is None:
            file.write(codec.pack(TaskBatch(contract=self._contract)))
            return None
        news = excerpt(self._folder, self.member, self._bookmark, upto)
        with _PACKING:
            batch = TaskBatch(
                contract=self._contract,
                after=self._bookmark.head,
                lines=news.lines,
                openings=news.openings,
                models={model: np.fromfile(self._folder / model, np.uint8)} if model else {},
                tasks=self._sender.abridge(tasks) if tasks else None,
            )
            file.write(codec.pack(batch))
        return news.end

    def _unpack(self, packed: IO[bytes], tasks: Sequence[Task]) -> list[Reply]:
        try:
            with packed:
                replies = list(codec.unpack(Replies, packed.read()).replies)
        except ValueError as error:
            raise BadReply(self.member, "it is not of this protocol") from error
        if [reply.key for reply in replies] != [task.key for task in tasks]:
            raise BadReply(self.member, "it is missing, repeated or for another round")
        return replies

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
        if tasks and isinstance(tasks[0].request, Reveal):
            raise Withheld(f"{name} did not open its bid")
        what = tasks[0].request.kind if tasks else "take the records"
        when = f" in round {tasks[0].key.round}" if tasks and tasks[0].key.round else ""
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
