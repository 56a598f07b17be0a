"""All the members at once, each through its own client. One that is away for too long is given up."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from alphatune.consortium.client import NodeClient, WaitReason
from alphatune.consortium.clocks import Clocks, Delay
from alphatune.consortium.status import is_told
from alphatune.consortium.transfer import Abandoned
from alphatune.engines.link import Obstacle, Send
from alphatune.errors import AlphatuneError
from alphatune.protocol.federation import MembersAbsent, Reply, Silence, Task, Withheld, batches
from alphatune.protocol.messages import Commit, Reveal
from alphatune.records.member_log import Contract
from alphatune.records.store import RunStore

Awaited = Mapping[str, WaitReason | Literal["late"]]
Watch = Callable[[Awaited], None]
"""Told several times a second who is holding the market up, and why. It may raise to stop the market."""

T = TypeVar("T")
_Unpack = Callable[[], list[Reply]]

_TICK_SECONDS = 0.2
_FAREWELL_SECONDS = 5.0
_NOBODY = "a member connects"


@dataclass(frozen=True)
class Deadlines:
    reply: float
    """Seconds after which a member that is still at work is late, and its grace begins to run."""
    reveal: float | None = None
    """Seconds that a member has to open its offer, if they are not the terms' grace."""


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


class _Notices:
    """Sends the ledger to members that have no task, so that they learn of an absence at once.

    A member that was dropped is told whenever it comes back. Nothing that it answers can disturb the market.
    """

    def __init__(self, store: RunStore) -> None:
        self._state = store.state
        self._under_way: dict[str, tuple[int, threading.Event]] = {}
        """For each member, how many absences it is being told of, and what stops that."""

    def send(self, clients: Sequence[NodeClient]) -> None:
        count, upto = len(self._state.absent), self._state.head.lines
        for client in clients:
            if count > self._under_way.get(client.member, (0,))[0]:
                self.stop([client.member])
                self._under_way[client.member] = count, (stop := threading.Event())
                threading.Thread(target=self._tell, args=(client, upto, stop), daemon=True).start()

    def stop(self, members: Collection[str]) -> None:
        for name in self._under_way.keys() & members:
            self._under_way[name][1].set()

    @staticmethod
    def _tell(client: NodeClient, upto: int, stop: threading.Event) -> None:
        with suppress(Abandoned, AlphatuneError, OSError):
            client.hand_over((), upto, stop)


class NodeFederation:
    def __init__(
        self,
        contract: Contract,
        store: RunStore,
        send: Send,
        deadlines: Deadlines,
        watch: Watch,
        is_connected: Callable[[str], bool] = lambda member: True,
        is_revoked: Callable[[str], bool] = lambda member: False,
        obstacle: Obstacle = lambda is_last_call: None,
    ) -> None:
        self._clients = {
            name: NodeClient(name, contract, store.folder, send) for name in contract.terms.members
        }
        self._store, self._deadlines, self._watch = store, deadlines, watch
        self._pending: Mapping[str, _Pending[Any]] = {}
        self._excused: Collection[str] = ()
        """The members that have left or have the outcome. They are served only if they happen to be there."""
        self._is_connected, self._is_revoked, self._obstacle = is_connected, is_revoked, obstacle
        self.paused_until = obstacle(False) or (None if any(map(is_connected, self._clients)) else _NOBODY)
        """What must happen before the clocks run again, if they stand still. Any thread may ask."""
        self._clocks = Clocks(store.folder, contract.terms.rules, deadlines.reveal)
        self._offers: dict[tuple[str, str], list[Reply]] = {}
        """Commitments and openings, by member and kind, so that another's absence does not undo them."""
        self._notices = _Notices(store)

    @property
    def waiting_for(self) -> dict[str, Delay]:
        """Each member whose answer is awaited, and why. Any thread may ask."""
        return {name: why for name, why in self._unanswered.items() if name not in self._excused}

    @property
    def seconds_left(self) -> dict[str, float]:
        """For each member that holds the market up, the time until it is dropped. Any thread may ask."""
        phase = self._store.state.phase
        return self._clocks.seconds_left(phase, self.waiting_for) if phase else {}

    @property
    def _unanswered(self) -> dict[str, Delay]:
        began = {name: pending.since for name, pending in self._pending.items()}
        overdue = time.monotonic() - self._deadlines.reply
        return {
            name: self._clients[name].wait_reason or ("late" if since < overdue else "working")
            for name, since in began.items()
            if since is not None
        }

    @property
    def withdrawn(self) -> tuple[str, ...]:
        """The members that have chosen to withdraw, even if the ledger does not say so yet."""
        state = self._store.state
        names = (name for name, c in self._clients.items() if c.withdrawal or name in state.withdrawn)
        return tuple(name for name in names if name not in state.absent)

    @property
    def gone(self) -> set[str]:
        """The members that have withdrawn or been dropped, whose nodes may have stopped for good."""
        return {*self.withdrawn, *self._store.state.absent}

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        by_member, upto, known = defaultdict(list), self._store.state.head.lines, {}
        for task in tasks:
            if kept := self._offers.get((task.key.member, task.request.kind)):
                known[task.key.member] = iter(kept)
            else:
                by_member[self._clients[task.key.member]].append(task)
        work = {
            client.member: _Pending(
                client, [partial(self._carry, client, batch, upto) for batch in batches(own)]
            )
            for client, own in by_member.items()
        }
        self._notices.stop(work)
        skipped = {*work, *self.withdrawn}
        self._notices.send([client for name, client in self._clients.items() if name not in skipped])
        self._clocks.start()
        try:
            with self._under_way(work):
                replies = known | {name: self._replies(pending, work) for name, pending in work.items()}
                for task in tasks:
                    yield next(replies[task.key.member])
            self._clocks.all_answered()
        finally:
            # The last call is over, so the next member whose time runs out gets one of its own.
            self.paused_until = self._obstacle(False)
            with suppress(OSError):  # A full disk is reported by the market's own next write.
                self._clocks.save()

    def hand_over(self, patience: Mapping[str, float | None]) -> Iterator[str]:
        """Send these members the last of the records and their models, and yield each once it has them.

        A member is given up when it is away after its number of seconds, and with None never.
        """
        state, began, farewells = self._store.state, time.monotonic(), []
        self._notices.stop(self._clients)
        told = [name for name in patience if is_told(self._store.folder, name)]
        self._excused = [name for name in (*self.gone, *told) if patience.get(name) is not None]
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
            is_lost = work[name].error or self._is_revoked(name)
            return not is_lost and (in_time or self._unanswered.get(name) not in ("away", "late"))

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
        _raise_any({name: work[name] for name in work if name not in state.absent or patience[name] is None})

    def _carry(self, client: NodeClient, tasks: Sequence[Task], upto: int, stop: threading.Event) -> _Unpack:
        unpack = client.carry(tasks, upto, stop)
        if not isinstance(tasks[0].request, Commit | Reveal):
            return unpack
        replies = self._offers[client.member, tasks[0].request.kind] = unpack()
        return replies.copy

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

    def _replies(self, pending: _Pending[_Unpack], work: Mapping[str, _Pending[_Unpack]]) -> Iterator[Reply]:
        for _ in pending.steps:
            replies = self._next(pending, work)()
            # Popped, so that a reply is freed once it has been merged.
            while replies:
                yield replies.pop(0)

    def _next(self, pending: _Pending[T], work: Mapping[str, _Pending[T]]) -> T:
        while True:
            try:
                result = pending.done.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                result = None
            if unopened := [name for name in work if isinstance(work[name].error, Withheld)]:
                raise MembersAbsent(dict.fromkeys(unopened, Silence(cause="not-opened")))
            _raise_any(work)
            self._tell_watch()
            if result is not None:
                self._clocks.answered(pending.client.member)
                return result
            if absent := self._given_up(work):
                raise MembersAbsent(absent)

    def _given_up(self, work: Collection[str]) -> dict[str, Silence]:
        """The members whose time is over. A revoked one cannot come back, so nobody waits for it."""
        phase, delays = self._store.state.phase, self._unanswered
        for name in (name for name in work if name not in delays):
            self._clocks.answered(name)
        away = {name for name in delays if delays[name] == "away"}
        self._clocks.advance(phase, delays, not self.paused_until)
        expired = self._clocks.expired(phase, delays)
        self.paused_until = self._obstacle(bool(away & expired.keys())) or self._isolation(away)
        revoked = {name: Silence(cause="revoked") for name in away if self._is_revoked(name)}
        return revoked if self.paused_until else expired | revoked

    def _isolation(self, away: Collection[str]) -> str | None:
        """If no member at all is connected, it is more likely the operator that is cut off."""
        members = self._clients.keys() - self.gone
        is_reached = any(name not in away and self._is_connected(name) for name in members)
        return None if is_reached or len(members) < 2 else _NOBODY

    def _tell_watch(self) -> None:
        self._watch({name: why for name, why in self.waiting_for.items() if why != "working"})


def _raise_any(work: Mapping[str, _Pending[T]]) -> None:
    """Raise any member's error at once, whoever is next in the order."""
    for pending in work.values():
        if pending.error:
            raise pending.error
