"""Recording tasks for an audit, at the coordinator and at a deployed member's node."""

import json
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alphatune.protocol import codec
from alphatune.protocol.federation import BadReply, Federation, Reply, Task
from alphatune.protocol.messages import Agree, Describe, Request
from alphatune.records import transcripts
from alphatune.records.archive import Archive
from alphatune.records.files import sha256
from alphatune.records.ledger import Entry
from alphatune.records.state import LedgerState
from alphatune.records.transcripts import LoggedBatch, LoggedTask, SentAnswer, TaskRecord, Transcript

_SMALL_BYTES, _BACKLOG_BYTES = 2**20, 2**25
"""A reply's arrays are worth a thread from the first size. Up to the second may wait to be hashed."""


class Recorder:
    """It follows a ledger's state, and keeps in the run's archive what `audit.keep` asks for."""

    def __init__(self, folder: Path, state: LedgerState) -> None:
        self._archive, self._state = Archive(folder), state
        self._tasks: dict[str, list[TaskRecord]] = defaultdict(list)
        # Many members are sent one model, which is hashed once. Both hold what they know by its identity.
        self._fingerprints: codec.Fingerprints = {}
        self._requests: dict[int, tuple[str, Request[Any]]] = {}

    @contextmanager
    def step(self) -> Iterator[None]:
        """What is recorded within is safely on disk afterwards."""
        try:
            with self._archive.adding(self._state.head.lines):
                yield
        finally:
            self._tasks, self._fingerprints, self._requests = defaultdict(list), {}, {}

    @property
    def is_due(self) -> bool:
        return transcripts.is_due(self._state)

    def received(self, request: Request[Any], reply: Reply, known: codec.Fingerprints | None = None) -> None:
        """Record a reply at the coordinator, or refuse it if a deployed member did not sign it."""
        state, member = self._state, reply.key.member
        if self.is_due:
            is_kept = transcripts.operator_keeps_answers(state.terms, state.phase, state.round)
            task = self._record(request, reply, is_kept, known)
            task = task.model_copy(update={"signature": reply.task_signature})
            if member in state.keys and not task.is_signed(state.anchor, member, state.keys[member]):
                raise BadReply(member, "it is not signed for this request and answer")
            self._tasks[member].append(task)

    def conclude(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """The step's entries, of which the last now has the digest of each member's transcript."""
        digests = {}
        for member, tasks in sorted(self._tasks.items()):
            salt = "" if self._state.keys else secrets.token_hex(16)
            digests[member] = self._archive.add(Transcript.of(member, tasks, salt).model_dump_json())
        return [*entries[:-1], entries[-1].model_copy(update={"transcripts": digests})]

    def sending(
        self, tasks: Sequence[Task], replies: Sequence[Reply], sign: Callable[[bytes], str]
    ) -> list[Reply]:
        """Sign a node's replies, and keep its own copy of the tasks before any reply leaves."""
        state, signed, logged = self._state, [], []
        with self.step():
            for task, reply in zip(tasks, replies, strict=True):
                if self.is_due and not isinstance(task.request, Describe | Agree):
                    record = self._record(task.request, reply, state.terms.audit.keeps_answers)
                    signature = sign(record.statement(state.anchor, task.key.member))
                    record = record.model_copy(update={"signature": signature})
                    logged.append(LoggedTask(anchor=state.anchor, slot=task.key.slot, task=record))
                    reply = reply.model_copy(update={"task_signature": signature})
                signed.append(reply)
            if logged and state.terms.audit.keeps_requests:
                self._archive.add_note(LoggedBatch(tasks=tuple(logged)).model_dump_json())
        return signed

    def _record(
        self, request: Request[Any], reply: Reply, keeps_answer: bool, known: codec.Fingerprints | None = None
    ) -> TaskRecord:
        keys, work = self._state.terms.audit, json.loads(reply.body)
        if id(request) not in self._requests:
            spelled = codec.spell_out(request, self._fingerprints)
            self._requests[id(request)] = self._digest(*spelled, keep=keys.keeps_requests), request
        return TaskRecord(
            kind=request.kind,
            asked=self._requests[id(request)][0],
            answered=self._digest(*codec.spell_out(SentAnswer.of(reply), known), keep=keeps_answer),
            trained=work.get("trained", 0),
            scored=work.get("scored", 0),
        )

    def _digest(self, text: str, arrays: codec.Arrays, *, keep: bool) -> str:
        return self._archive.add(text, arrays) if keep else sha256(text.encode())


@dataclass(frozen=True)
class RecordedFederation:
    federation: Federation
    recorder: Recorder

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        """A reply is recorded only after the next is asked for, since by then it has been accepted.

        Hashing large replies would keep the workers waiting, so another thread does it meanwhile.
        """
        requests, record = {task.key: task.request for task in tasks}, self.recorder.received
        waiting = deque[tuple[Reply, Future[codec.Fingerprints]]]()

        def catch_up(backlog: int) -> None:
            while len(waiting) > backlog:
                earlier, hashed = waiting.popleft()
                record(requests[earlier.key], earlier, hashed.result())

        with ThreadPoolExecutor(1) as thread:
            for reply in self.federation.ask(tasks):
                yield reply
                size = sum(array.nbytes for array in reply.arrays.values())
                if size >= _SMALL_BYTES and self.recorder.is_due:
                    waiting.append((reply, thread.submit(codec.fingerprints, reply.arrays.values())))
                    catch_up(_BACKLOG_BYTES // size)
                else:
                    catch_up(0)
                    record(requests[reply.key], reply)
            catch_up(0)
