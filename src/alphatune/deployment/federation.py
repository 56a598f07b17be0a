"""All the members at once, each through its own client. While one is away the market waits."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal

from alphatune.deployment.client import NodeClient, WaitReason
from alphatune.deployment.transfer import Abandoned
from alphatune.deployment.wire import Replies
from alphatune.engines.flare import Send
from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Reply, Task, Withheld, batches
from alphatune.records.member_log import Contract
from alphatune.records.store import RunStore

Awaited = Mapping[str, WaitReason | Literal["late"]]
Watch = Callable[[Awaited], None]
"""Told several times a second who is holding the market up, and why. It may raise to stop the market."""

_TICK_SECONDS = 0.2


@dataclass(frozen=True)
class Deadlines:
    reply: float
    """Seconds after which a member that is still at work is reported as late."""
    reveal: float
    """Seconds that a member has to open its bid, after which the market is void."""


class _PendingBatches:
    """One member's batches, carried on a thread of their own."""

    def __init__(self, client: NodeClient, batches: Sequence[Sequence[Task]]) -> None:
        self.client, self.batches = client, batches
        self.since: float | None = time.monotonic()
        """When the present batch set out, or None once all are back."""
        self.error: Exception | None = None
        self.arrived: queue.SimpleQueue[IO[bytes]] = queue.SimpleQueue()

    def run(self, upto: int, models: Mapping[str, bytes], stop: threading.Event) -> None:
        try:
            for batch in self.batches:
                self.since = time.monotonic()
                spool = self.client.carry(batch, upto, models, stop)
                self.since = None
                self.arrived.put(spool)
        except Abandoned:
            pass
        except Exception as error:
            self.error = error


class FlareFederation:
    def __init__(
        self, contract: Contract, store: RunStore, send: Send, deadlines: Deadlines, watch: Watch
    ) -> None:
        self._clients = {
            name: NodeClient(name, contract, store.folder, send) for name in contract.terms.members
        }
        self._store, self._deadlines, self._watch = store, deadlines, watch

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        by_member = defaultdict(list)
        for task in tasks:
            by_member[task.key.member].append(task)
        all_pending = {
            name: _PendingBatches(self._clients[name], batches(own)) for name, own in by_member.items()
        }
        revealing = any(task.request.kind == "reveal" for task in tasks)
        expiry = time.monotonic() + self._deadlines.reveal if revealing else None
        with self._under_way(all_pending, {}):
            replies = {
                name: self._replies(pending, all_pending, expiry) for name, pending in all_pending.items()
            }
            for task in tasks:
                yield next(replies[task.key.member])

    def hand_over(
        self, members: Sequence[str], models: Mapping[str, bytes], patience: float | None
    ) -> Iterator[str]:
        """Send the last of the records, and yield each member once it has them. None waits for ever."""
        all_pending = {name: _PendingBatches(self._clients[name], [()]) for name in members}
        waiting, began = dict(all_pending), time.monotonic()
        with self._under_way(all_pending, models):
            while waiting and (patience is None or time.monotonic() - began < patience):
                time.sleep(_TICK_SECONDS / 4)
                for name in [name for name, pending in waiting.items() if not pending.arrived.empty()]:
                    yield name
                    waiting.pop(name).client.dismiss()
                # One member's refusal must not keep the others from their results.
                waiting = {name: pending for name, pending in waiting.items() if not pending.error}
                self._watch(self._awaited(waiting))
        _raise_any(all_pending)

    @contextmanager
    def _under_way(
        self, all_pending: Mapping[str, _PendingBatches], models: Mapping[str, bytes]
    ) -> Iterator[None]:
        stop, upto = threading.Event(), self._store.state.head.lines
        for pending in all_pending.values():
            threading.Thread(target=pending.run, args=(upto, models, stop), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _replies(
        self, pending: _PendingBatches, all_pending: Mapping[str, _PendingBatches], expiry: float | None
    ) -> Iterator[Reply]:
        for batch in pending.batches:
            with self._next(pending, all_pending, expiry) as spool:
                replies = _unpacked(pending.client.member, spool.read(), batch)
            # Popped, so that a reply is freed once it has been merged.
            while replies:
                yield replies.pop(0)

    def _next(
        self, pending: _PendingBatches, all_pending: Mapping[str, _PendingBatches], expiry: float | None
    ) -> IO[bytes]:
        while True:
            try:
                spool = pending.arrived.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                spool = None
            _raise_any(all_pending)
            self._watch(self._awaited(all_pending))
            if spool:
                return spool
            silent = [name for name, other in all_pending.items() if other.since is not None]
            if silent and expiry is not None and time.monotonic() > expiry:
                raise Withheld(
                    f"no bid was opened by {', '.join(silent)} in {self._deadlines.reveal:g} seconds"
                )

    def _awaited(self, all_pending: Mapping[str, _PendingBatches]) -> Awaited:
        awaited: dict[str, WaitReason | Literal["late"]] = {}
        for name, pending in all_pending.items():
            if (since := pending.since) is not None:
                late = time.monotonic() - since > self._deadlines.reply
                if wait_reason := pending.client.wait_reason or ("late" if late else None):
                    awaited[name] = wait_reason
        return awaited


def _raise_any(all_pending: Mapping[str, _PendingBatches]) -> None:
    """At once, whoever is next in the order."""
    for pending in all_pending.values():
        if pending.error:
            raise pending.error


def _unpacked(member: str, packed: bytes, batch: Sequence[Task]) -> list[Reply]:
    try:
        replies = list(codec.unpack(Replies, packed).replies)
    except ValueError as error:
        raise BadReply(member, "it is not of this protocol") from error
    if [reply.key for reply in replies] != [task.key for task in batch]:
        raise BadReply(member, "it is missing, repeated or for another round")
    return replies
