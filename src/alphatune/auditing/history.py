"""A run directory read step by step, with the transcripts and the requests to which its ledger leads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from alphatune.auditing.finding import Difference, Differs
from alphatune.errors import InputError
from alphatune.protocol import codec
from alphatune.protocol.messages import AnyRequest
from alphatune.records import files, ledger
from alphatune.records.archive import Archive
from alphatune.records.files import sha256
from alphatune.records.formats import format_of
from alphatune.records.ledger import Line, Opening
from alphatune.records.reader import LedgerReader
from alphatune.records.state import Phase
from alphatune.records.transcripts import LoggedBatch, SentAnswer, TaskRecord, Transcript

_REQUEST: TypeAdapter[AnyRequest] = TypeAdapter(AnyRequest)


@dataclass(eq=False)
class RecordedStep:
    phase: Phase
    round: int
    anchor: str
    lines: list[Line] = field(default_factory=list)
    openings: dict[int, Opening] = field(default_factory=dict)
    raw_lines: list[bytes] = field(default_factory=list)

    @property
    def is_interrupted(self) -> bool:
        """Whether it only drops absent members, so that no answer given in it was used."""
        return self.lines[-1].kind == "absent"

    def differs(self, member: str | None, reason: str, task: TaskRecord | None = None) -> Differs:
        kind, asked = (task.kind, task.asked) if task else (None, None)
        where = {"member": member, "phase": self.phase.name, "round": self.round}
        return Differs(Difference(**where, kind=kind, asked=asked, reason=reason))


class History:
    """It writes nothing and takes no lock. Whatever it gives has been checked against the ledger."""

    def __init__(self, folder: Path) -> None:
        reader = LedgerReader()
        self.folder, self.state, self.archive = folder, reader.state, Archive(folder)
        self.steps = [step for step in _read_steps(folder, reader) if step.lines[-1].kind != "voided"]

    @cached_property
    def contributors(self) -> tuple[str, ...]:
        """The members with any task in the records, which are all but those who were dropped at once."""
        recorded = {name for step in self.steps for name in step.lines[-1].transcripts}
        return tuple(name for name in self.state.terms.members if name in recorded)

    def tasks(self, step: RecordedStep, member: str) -> tuple[TaskRecord, ...]:
        """What the ledger says that the member was asked and answered. Raises `Differs`."""
        if step.is_interrupted:
            return ()
        digest, logged = step.lines[-1].transcripts.get(member), self._logged.get(step.anchor)
        if logged and not digest:
            raise step.differs(None, f"the ledger leaves out the tasks that {member} answered")
        if logged and digest and digest not in self.archive:
            transcript = Transcript.of(member, logged.values())
            if sha256(transcript.model_dump_json().encode()) != digest:
                raise step.differs(
                    member,
                    "the node's own record of this step is not the one in the ledger. Ask the operator for "
                    "the signed one, which `alphatune audit --export` writes, and audit again with that",
                )
        elif digest:
            with ledger.reading(f"transcript {digest[:12]}"):
                transcript = codec.decode(Transcript, self.archive[digest], {})
        else:
            transcript = Transcript.of(member, ())
        self._require_sound(step, member, transcript.tasks)
        return transcript.tasks

    def request(self, task: TaskRecord) -> AnyRequest:
        with ledger.reading(f"request {task.asked[:12]}"):
            return _REQUEST.validate_json(self.archive[task.asked], context=self.archive.arrays)

    def answer(self, task: TaskRecord) -> SentAnswer:
        with ledger.reading(f"answer {task.answered[:12]}"):
            return codec.decode(SentAnswer, self.archive[task.answered], self.archive.arrays)

    def _require_sound(self, step: RecordedStep, member: str, tasks: tuple[TaskRecord, ...]) -> None:
        if key := self.state.keys.get(member):
            for task in (task for task in tasks if not task.is_signed(step.anchor, member, key)):
                raise step.differs(None, f"it recorded a task that {member} did not sign", task)
        # A report in the open ledger is what money rests on, so it must be an answer that can be drawn.
        answers = {task.answered for task in tasks}
        for line in step.lines:
            is_report = line.author == member and line.kind not in step.phase.sealed
            if is_report and step.phase.by_coordinator and _digest_of(line.body) not in answers:
                raise step.differs(None, f"ledger line {line.number} is not an answer that {member} gave")

    @cached_property
    def _logged(self) -> dict[str, dict[int, TaskRecord]]:
        """A node's tasks by step and slot. A step that was begun again fills the same slots again."""
        logged: dict[str, dict[int, TaskRecord]] = defaultdict(dict)
        for note in self.archive.notes():
            with ledger.reading(self.archive.folder):
                batch = LoggedBatch.model_validate_json(note)
            for each in batch.tasks:
                logged[each.anchor][each.slot] = each.task
        return logged


def _digest_of(body: str) -> str:
    return codec.digest(SentAnswer(body=body, arrays={}))


def _read_steps(folder: Path, reader: LedgerReader) -> Iterator[RecordedStep]:
    if not (folder / files.LEDGER).is_file():
        raise InputError(f"{folder} is not a run directory: it has no {files.LEDGER}")
    opened = (folder / files.OPENINGS).read_bytes() if (folder / files.OPENINGS).is_file() else b""
    openings = {opening.number: opening for opening in ledger.read_openings(opened.splitlines())}
    state, step = reader.state, None
    for number, raw in enumerate((folder / files.LEDGER).read_bytes().splitlines(True), start=1):
        phase, t, anchor, opening = state.phase, state.round, state.anchor, openings.get(number)
        reader.read([raw], [opening.model_dump_json().encode()] if opening else [])
        assert phase, "the reader refuses a line after the end"
        line = Line.model_validate_json(raw)
        if not state.is_latest:
            able = (
                "No release can audit it"
                if state.version == 1
                else f"Audit it with alphatune {format_of(state).release}"
            )
            raise InputError(
                f"{folder} has format {state.version}, and an audit replays training, which only the release "
                f"that recorded the tasks can do. {able}. `alphatune verify` still checks its payments"
            )
        step = step or RecordedStep(phase, t, anchor)
        step.lines.append(line)
        step.raw_lines.append(raw)
        step.openings |= {number: opening} if opening else {}
        if state.anchor != anchor or state.voided:
            yield step
            step = None
