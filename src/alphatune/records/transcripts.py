"""What one member was asked in one step and what it answered, as digests.

The line that ends a step holds the SHA-256 of each member's transcript. A transcript holds the SHA-256 of
each request and answer, and those hold the SHA-256 of each array. So the ledger binds the operator to all of
it. A deployed member is bound by its Ed25519 signature on each task, over the UTF-8 of this JSON array:

    ["alphatune-task-1", anchor, member, kind, asked, answered]
"""

import json
from collections.abc import Iterable

from alphatune.frozen import Frozen
from alphatune.methods import appraisal_of, settled_rounds
from alphatune.protocol.codec import Array
from alphatune.protocol.federation import Reply
from alphatune.protocol.messages import Digest, Examples
from alphatune.records import ledger, phases
from alphatune.records.state import LedgerState, Phase
from alphatune.terms import Terms


class SentAnswer(Frozen):
    """An answer as it was sent. It leaves out the reply's slot, which the shuffle decides."""

    body: str
    arrays: dict[str, Array]

    @staticmethod
    def of(reply: Reply) -> "SentAnswer":
        return SentAnswer(body=reply.body, arrays=dict(sorted(reply.arrays.items())))


class TaskRecord(Frozen):
    kind: str
    """The kind of request."""
    asked: Digest
    answered: Digest
    trained: Examples
    scored: Examples
    """The work that the answer reported."""
    signature: str | None = None

    def statement(self, anchor: str, member: str) -> bytes:
        fields = ["alphatune-task-1", anchor, member, self.kind, self.asked, self.answered]
        return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()

    def is_signed(self, anchor: str, member: str, key: str) -> bool:
        return ledger.is_signed(self.statement(anchor, member), self.signature or "", key)


class Transcript(Frozen):
    member: str
    salt: str
    """Keeps a score from being guessed from the ledger's digest. Signatures do that where there are any."""
    tasks: tuple[TaskRecord, ...]

    @staticmethod
    def of(member: str, tasks: Iterable[TaskRecord], salt: str = "") -> "Transcript":
        """The tasks are sorted, so that the order in which they were asked leaves no trace."""
        ordered = sorted(tasks, key=lambda task: (task.kind, task.asked, task.answered))
        return Transcript(member=member, salt=salt, tasks=tuple(ordered))


class LoggedTask(Frozen):
    anchor: Digest
    slot: int
    task: TaskRecord


class LoggedBatch(Frozen):
    """A node's own record of some tasks. It cannot know that a step is over, so it keeps each batch."""

    tasks: tuple[LoggedTask, ...]


def kept_pilot_rounds(terms: Terms) -> range:
    """The rounds whose answers `audit.keep = "pilots"` keeps. Without pilots, members sign their benefit."""
    is_kept = terms.audit.keep == "pilots" and appraisal_of(terms).pilots(terms)
    return range(1, settled_rounds(terms).stop if is_kept else 1)


def operator_keeps_answers(terms: Terms, phase: Phase | None, t: int) -> bool:
    return terms.audit.keeps_answers or (phase is phases.APPRAISE and t in kept_pilot_rounds(terms))


def is_due(state: LedgerState) -> bool:
    """Whether the step under way has transcripts. Commitments and bids need none: the ledger holds them."""
    phase = state.phase
    return bool(state.recorded.agreed and phase and phase.by_coordinator)
