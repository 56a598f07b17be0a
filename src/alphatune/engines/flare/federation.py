"""All the members at once, each through its own courier. While one is away the market waits."""

import queue
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal

from alphatune.coordinator.exchange import MAX_BODY_CHARACTERS
from alphatune.engines.flare.courier import Abandoned, Courier, Dial, Hindrance
from alphatune.engines.flare.parcels import Replies
from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Reply, Task, Withheld, batches, size
from alphatune.records.journal import Journal
from alphatune.records.witness import Charter

Awaited = Mapping[str, Hindrance | Literal["late"]]
Watch = Callable[[Awaited], None]
"""Told several times a second who is holding the market up, and why. It may raise to stop the market."""

_TICK_SECONDS = 0.2
_IN_MEMORY_BYTES = 2**20
"""Replies beyond this size wait for their turn on disk, so that merging streams however fast members are."""


@dataclass(frozen=True)
class Deadlines:
    reply: float
    """Seconds after which a member that is still at work is reported as late."""
    reveal: float
    """Seconds that a member has to open its bid, after which the market is void."""


class _Errand:
    """One member's batches, carried on a thread of their own."""

    def __init__(self, courier: Courier, batches: Sequence[Sequence[Task]]) -> None:
        self.courier, self.batches = courier, batches
        self.since: float | None = time.monotonic()
        """When the present batch set out, or None once all are back."""
        self.error: Exception | None = None
        self.arrived: queue.SimpleQueue[IO[bytes]] = queue.SimpleQueue()

    def run(self, journal: Journal, upto: int, models: Mapping[str, bytes], stop: threading.Event) -> None:
        try:
            for batch in self.batches:
                self.since = time.monotonic()
                packed = self.courier.carry(batch, upto, models, stop)
                # No answer holds more numbers than its request did.
                if len(packed) > sum(map(size, batch)) + MAX_BODY_CHARACTERS:
                    raise BadReply(self.courier.member, "it is too long")
                spool = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(journal.folder))  # noqa: SIM115
                spool.write(packed)
                self.since = None
                self.arrived.put(spool)
        except Abandoned:
            pass
        except Exception as error:
            self.error = error


class FlareFederation:
    def __init__(
        self, charter: Charter, journal: Journal, dial: Dial, deadlines: Deadlines, watch: Watch
    ) -> None:
        self._couriers = {
            name: Courier(name, charter, journal.folder, dial) for name in charter.terms.members
        }
        self._journal, self._deadlines, self._watch = journal, deadlines, watch

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        by_member = defaultdict(list)
        for task in tasks:
            by_member[task.key.member].append(task)
        errands = {name: _Errand(self._couriers[name], batches(own)) for name, own in by_member.items()}
        revealing = any(task.request.kind == "reveal" for task in tasks)
        expiry = time.monotonic() + self._deadlines.reveal if revealing else None
        with self._under_way(errands, {}):
            replies = {name: self._replies(errand, errands, expiry) for name, errand in errands.items()}
            for task in tasks:
                yield next(replies[task.key.member])

    def hand_over(
        self, members: Sequence[str], models: Mapping[str, bytes], patience: float | None
    ) -> Iterator[str]:
        """Send the last of the records, and yield each member once it has them. None waits for ever."""
        errands = {name: _Errand(self._couriers[name], [()]) for name in members}
        waiting, began = dict(errands), time.monotonic()
        with self._under_way(errands, models):
            while waiting and (patience is None or time.monotonic() - began < patience):
                time.sleep(_TICK_SECONDS / 4)
                for name in [name for name, errand in waiting.items() if not errand.arrived.empty()]:
                    yield name
                    waiting.pop(name).courier.dismiss()
                # One member's refusal must not keep the others from their results.
                waiting = {name: errand for name, errand in waiting.items() if not errand.error}
                self._watch(self._awaited(waiting))
        _raise_any(errands)

    @contextmanager
    def _under_way(self, errands: Mapping[str, _Errand], models: Mapping[str, bytes]) -> Iterator[None]:
        stop, upto = threading.Event(), self._journal.books.head.lines
        for errand in errands.values():
            threading.Thread(target=errand.run, args=(self._journal, upto, models, stop), daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _replies(
        self, errand: _Errand, errands: Mapping[str, _Errand], expiry: float | None
    ) -> Iterator[Reply]:
        for batch in errand.batches:
            with self._next(errand, errands, expiry) as spool:
                spool.seek(0)
                replies = _unpacked(errand.courier.member, spool.read(), batch)
            # Popped, so that a reply is freed once it has been merged.
            while replies:
                yield replies.pop(0)

    def _next(self, errand: _Errand, errands: Mapping[str, _Errand], expiry: float | None) -> IO[bytes]:
        while True:
            try:
                spool = errand.arrived.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                spool = None
            _raise_any(errands)
            self._watch(self._awaited(errands))
            if spool:
                return spool
            silent = [name for name, other in errands.items() if other.since is not None]
            if silent and expiry is not None and time.monotonic() > expiry:
                raise Withheld(
                    f"no bid was opened by {', '.join(silent)} in {self._deadlines.reveal:g} seconds"
                )

    def _awaited(self, errands: Mapping[str, _Errand]) -> Awaited:
        awaited: dict[str, Hindrance | Literal["late"]] = {}
        for name, errand in errands.items():
            if (since := errand.since) is not None:
                late = time.monotonic() - since > self._deadlines.reply
                if hindrance := errand.courier.hindrance or ("late" if late else None):
                    awaited[name] = hindrance
        return awaited


def _raise_any(errands: Mapping[str, _Errand]) -> None:
    """At once, whoever is next in the order."""
    for errand in errands.values():
        if errand.error:
            raise errand.error


def _unpacked(member: str, packed: bytes, batch: Sequence[Task]) -> list[Reply]:
    try:
        replies = list(codec.unpack(Replies, packed).replies)
    except ValueError as error:
        raise BadReply(member, "it is not of this protocol") from error
    if [reply.key for reply in replies] != [task.key for task in batch]:
        raise BadReply(member, "it is missing, repeated or for another round")
    return replies
