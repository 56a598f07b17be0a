"""The audit of the operator: the coordinator's own code takes every step again, from the members' answers.

Each request that it makes must be one that was recorded, and each entry that it writes one that the ledger
has. So this covers the merges, benefit and steering of every method, and knows none of them.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from alphatune.auditing import replay
from alphatune.auditing.finding import Differs, OperatorFinding
from alphatune.auditing.history import History, RecordedStep
from alphatune.auditing.replay import NOT_THE_SAME, ReplayMember, is_same
from alphatune.coordinator.context import RunContext, Step
from alphatune.coordinator.steps import STEPS, StepContext
from alphatune.errors import RunError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.methods import workloads_of
from alphatune.protocol import codec
from alphatune.protocol.federation import Reply, Task
from alphatune.protocol.model import ModelSpec
from alphatune.records import phases
from alphatune.records.clearing import custom_rule
from alphatune.records.files import sha256
from alphatune.records.ledger import Entry
from alphatune.records.store import RunStore
from alphatune.records.transcripts import TaskRecord

Answers = Callable[[RecordedStep, Sequence[Task], Sequence[TaskRecord]], Iterator[Reply]]
"""Gives one member's recorded answers to some of its tasks."""


def kept_answers(history: History) -> Answers:
    def answers(_: RecordedStep, tasks: Sequence[Task], records: Sequence[TaskRecord]) -> Iterator[Reply]:
        for task, record in zip(tasks, records, strict=True):
            yield Reply(key=task.key, **dict(history.answer(record)))

    return answers


def fresh_answers(members: Mapping[str, ReplayMember]) -> Answers:
    """Where nothing was kept, the members answer again, and each answer is held to its recorded digest."""

    def answers(step: RecordedStep, tasks: Sequence[Task], records: Sequence[TaskRecord]) -> Iterator[Reply]:
        name = tasks[0].key.member
        replies = members[name].replies(step.phase, step.round, [task.request for task in tasks])
        for task, record, reply in zip(tasks, records, replies, strict=True):
            if not is_same(step.phase, record, task.request, reply):
                raise step.differs(name, NOT_THE_SAME, record)
            yield reply.model_copy(update={"key": task.key})

    return answers


def check_signatures(history: History) -> OperatorFinding:
    """Read every transcript, which in a deployed market checks each task's signature."""
    count, members = 0, history.state.terms.members
    try:
        for step in history.steps:
            count += sum(len(history.tasks(step, name)) for name in members if name in history.state.keys)
    except Differs as error:
        return OperatorFinding(signatures=count, difference=error.difference)
    return OperatorFinding(signatures=count)


def audit(
    history: History,
    builder: ModelBuilder,
    answers: Answers,
    scratch: Path,
    answered: Collection[RecordedStep],
) -> OperatorFinding:
    """Take again the steps that are `answered`, which are those to which `answers` has the answers."""
    finding, steps = check_signatures(history), 0
    if finding.difference:
        return finding
    store = RunStore(scratch, custom_rule(builder.terms, builder.plugins))
    spec, workloads = (
        builder.spec(history.state.agreed.data_schema),
        workloads_of(builder.terms, builder.plugins),
    )
    last = max(step.lines[0].number for step in answered)
    step = Step([])
    try:
        for recorded in (step for step in history.steps if step.lines[0].number <= last):
            step = Step([], step.state if recorded.is_interrupted else None)
            if recorded.phase is phases.AGREE:
                _require_start(history, recorded, spec)
            asks = recorded.phase.requests(workloads, recorded.round) and recorded.phase.by_coordinator
            if asks and recorded in answered and not recorded.is_interrupted:
                federation = _Playback(history, recorded, answers)
                context = RunContext(store.state.terms, federation, {}, store.state.agreed, spec, workloads)
                step = _take_again(
                    recorded, partial(STEPS[recorded.phase], StepContext(context, store, _quiet))
                )
                federation.require_all_asked()
                _require_entries(recorded, step.entries)
                steps += 1
            openings = "".join(opening.model_dump_json() + "\n" for opening in recorded.openings.values())
            store.append(b"".join(recorded.raw_lines).decode(), openings, step.state, step.outputs)
    except Differs as error:
        return finding.model_copy(update={"steps": steps, "difference": error.difference})
    return finding.model_copy(update={"steps": steps})


def _quiet(phase: str, done: int, total: int) -> None:
    """A step reports its progress, which an audit does not show."""


def _require_start(history: History, step: RecordedStep, spec: ModelSpec) -> None:
    agreed = history.state.agreed
    if (spec.digest, sha256(codec.pack(spec.initial))) != (agreed.network, agreed.initial):
        raise step.differs(None, "the network or initial weights are not those that the terms give here")


def _take_again(recorded: RecordedStep, take: Callable[[], Step]) -> Step:
    try:
        return take()
    except RunError as error:
        raise recorded.differs(None, f"it went on, though taking the step again stops: {error}") from error


@dataclass
class _Playback:
    """A federation that has an answer only for the requests that the step's transcripts hold."""

    history: History
    step: RecordedStep
    answers: Answers

    def __post_init__(self) -> None:
        self._left: dict[tuple[str, str], list[TaskRecord]] = defaultdict(list)
        for name in self.history.state.terms.members:
            for task in self.history.tasks(self.step, name):
                alike = self._left[name, task.asked]
                if alike and alike[0].answered != task.answered:
                    raise self.step.differs(name, "it gave two different answers to one request", task)
                alike.append(task)

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        known: codec.Fingerprints = {}
        for _, group in groupby(tasks, key=lambda task: task.key.member):
            own = list(group)
            yield from self.answers(self.step, own, [self._record_of(task, known) for task in own])

    def require_all_asked(self) -> None:
        for (name, _), left in self._left.items():
            if left:
                raise self.step.differs(
                    None, f"it asked {name} something that the terms do not call for", left[0]
                )

    def _record_of(self, task: Task, known: codec.Fingerprints) -> TaskRecord:
        name, asked = task.key.member, sha256(codec.spell_out(task.request, known)[0].encode())
        if left := self._left[name, asked]:
            return left.pop()
        raise self.step.differs(
            None,
            f'it did not send {name} the "{task.request.kind}" request that follows from the answers before, '
            "so a merge, a weight or a draw was altered",
        )


def _require_entries(step: RecordedStep, entries: Sequence[Entry]) -> None:
    """One member's entries of a kind may come in any order, since its tasks were shuffled."""
    due, stated = defaultdict(list), defaultdict(list)
    for entry in entries:
        due[entry.kind, entry.author].append(entry.body)
    for line in step.lines:
        opening, is_sealed = step.openings.get(line.number), line.kind in step.phase.sealed
        stated[line.kind, line.author].append(opening.body if opening else None if is_sealed else line.body)
    for kind, author in {**due, **stated}:
        ours, theirs = due[kind, author], stated[kind, author]
        subject = f'the "{kind}" entry' + (f" of {author}" if author else "")
        if len(ours) != len(theirs):
            raise step.differs(None, f"{subject} is missing from the ledger, or is there once too often")
        if None not in theirs and (found := _first_difference(theirs, ours)):
            values = "" if kind in step.phase.sealed else f": {found}"
            raise step.differs(None, f"{subject} does not follow from the members' answers{values}")


def _first_difference(stated: Sequence[str | None], due: Sequence[str]) -> str | None:
    theirs, ours = (sorted(map(_contents, bodies), key=str) for bodies in (stated, due))
    for said, right in zip(theirs, ours, strict=True):
        for path in right | said:
            if said.get(path) != right.get(path):
                return f"{'.'.join(path)} is {said.get(path)}, and they give {right.get(path)}"
    return None


def _contents(body: str | None) -> dict[tuple[str, ...], Any]:
    """An entry's values, less the time of day and the counts of work, on which no money rests."""
    leaves = replay.leaves(json.loads(body or ""))
    return {path: value for path, value in leaves if path[0] not in ("time", "work", "trained", "scored")}
