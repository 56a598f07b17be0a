"""All the members at once, each through its own client. While one is away the market waits."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from alphatune.consortium.client import NodeClient, WaitReason
from alphatune.consortium.transfer import Abandoned
from alphatune.engines.link import Send
from alphatune.protocol.federation import Reply, Task, Withheld, batches
from alphatune.protocol.messages import Reveal
from alphatune.records.member_log import Contract
from alphatune.records.store import RunStore

Awaited = Mapping[str, WaitReason | Literal["late"]]
Watch = Callable[[Awaited], None]
"""Told several times a second who is holding the market up, and why. It may raise to stop the market."""

T = TypeVar("T")
_Delay = WaitReason | Literal["late", "working"]
_Unpack = Callable[[], list[Reply]]

_TICK_SECONDS = 0.2
_FAREWELL_SECONDS = 5.0


@dataclass(frozen=True)
class Deadlines:
    reply: float
    """Seconds after which a member that is still at work is reported as late."""
    reveal: float
    """Seconds that a member has to open its bid, after which the market is void."""


class _Pending(Generic[T]):
    """One member's share of the work, done in order on a thread of its own."""

    def __init__(self, client: NodeClient, steps: Sequence[Callable[[threading.Event], T]]) -> None:
        self.client, self.steps = client, steps
        self.since: float | None = time.monotonic()
        """When the present step began, or None once all are done."""
        self.error: Exception | None = None
        self.done: queue.SimpleQueue[T] = queue.SimpleQueue()

    def run(self, stop: threading.Event) -> None:
        try:
            for step in self.steps:
                self.since = time.monotonic()
                result = step(stop)
                self.since = None
                self.done.put(result)
        except Abandoned:
            pass
        except Exception as error:
            self.error = error


class NodeFederation:
    def __init__(
        self, contract: Contract, store: RunStore, send: Send, deadlines: Deadlines, watch: Watch
    ) -> None:
        self._clients = {
            name: NodeClient(name, contract, store.folder, send) for name in contract.terms.members
        }
        self._store, self._deadlines, self._watch = store, deadlines, watch
        self._pending: Mapping[str, _Pending[Any]] = {}
        self._excused: Collection[str] = ()
        """The members that have withdrawn, and are handed the records only if they happen to be there."""

    @property
    def waiting_for(self) -> dict[str, _Delay]:
        """Each member whose answer is awaited, and why. Any thread may ask."""
        return {name: why for name, why in self._unanswered.items() if name not in self._excused}

    @property
    def _unanswered(self) -> dict[str, _Delay]:
        began = {name: pending.since for name, pending in self._pending.items()}
        overdue = time.monotonic() - self._deadlines.reply
        return {
            name: self._clients[name].wait_reason or ("late" if since < overdue else "working")
            for name, since in began.items()
            if since is not None
        }

    @property
    def withdrawn(self) -> tuple[str, ...]:
        """The members that have withdrawn, even if the ledger does not say so yet."""
        recorded = self._store.state.withdrawn
        return tuple(name for name, c in self._clients.items() if c.withdrawal.is_made or name in recorded)

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        by_member, upto = defaultdict(list), self._store.state.head.lines
        for task in tasks:
            by_member[self._clients[task.key.member]].append(task)
        work = {
            client.member: _Pending(client, [partial(client.carry, batch, upto) for batch in batches(own)])
            for client, own in by_member.items()
        }
        revealing = any(isinstance(task.request, Reveal) for task in tasks)
        expiry = time.monotonic() + self._deadlines.reveal if revealing else None
        with self._under_way(work):
            replies = {name: self._replies(pending, work, expiry) for name, pending in work.items()}
            for task in tasks:
                yield next(replies[task.key.member])

    def hand_over(self, patience: Mapping[str, float | None]) -> Iterator[str]:
        """Send these members the last of the records and their models, and yield each once it has them.

        A member is given up when it is away after its number of seconds, and with None never.
        """
        state, began, farewells = self._store.state, time.monotonic(), []
        self._excused = [name for name in state.withdrawn if patience.get(name) is not None]
        work = {
            name: _Pending(client, [partial(client.hand_over, state.model_files(name), state.head.lines)])
            for name, client in self._clients.items()
            if name in patience
        }

        def is_awaited(name: str) -> bool:
            if not work[name].done.empty():
                return True
            in_time = (seconds := patience[name]) is None or time.monotonic() - began < seconds
            # One member's refusal must not keep the others from their results.
            return not work[name].error and (in_time or self._unanswered.get(name) not in ("away", "late"))

        with self._under_way(work):
            while self._pending:
                time.sleep(_TICK_SECONDS / 4)
                for name in [name for name, pending in self._pending.items() if not pending.done.empty()]:
                    yield name
                    self._pending = {other: work[other] for other in self._pending if other != name}
                    farewells.append(threading.Thread(target=self._clients[name].dismiss, daemon=True))
                    farewells[-1].start()
                self._pending = {name: work[name] for name in self._pending if is_awaited(name)}
                self._tell_watch()
        for farewell in farewells:
            farewell.join(_FAREWELL_SECONDS)
        _raise_any(work)

    @contextmanager
    def _under_way(self, work: Mapping[str, _Pending[T]]) -> Iterator[None]:
        stop, self._pending = threading.Event(), work
        for pending in work.values():
            threading.Thread(target=pending.run, args=(stop,), daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            self._pending = {} if self._pending is work else self._pending

    def _replies(
        self, pending: _Pending[_Unpack], work: Mapping[str, _Pending[_Unpack]], expiry: float | None
    ) -> Iterator[Reply]:
        for _ in pending.steps:
            replies = self._next(pending, work, expiry)()
            # Popped, so that a reply is freed once it has been merged.
            while replies:
                yield replies.pop(0)

    def _next(self, pending: _Pending[T], work: Mapping[str, _Pending[T]], expiry: float | None) -> T:
        while True:
            try:
                result = pending.done.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                result = None
            _raise_any(work)
            self._tell_watch()
            if result is not None:
                return result
            if (silent := ", ".join(self.waiting_for)) and expiry is not None and time.monotonic() > expiry:
                raise Withheld(f"no bid was opened by {silent} in {self._deadlines.reveal:g} seconds")

    def _tell_watch(self) -> None:
        self._watch({name: why for name, why in self.waiting_for.items() if why != "working"})


def _raise_any(work: Mapping[str, _Pending[T]]) -> None:
    """Raise any member's error at once, whoever is next in the order."""
    for pending in work.values():
        if pending.error:
            raise pending.error
