"""The audit of one member: some of its tasks are drawn, and replayed on its data."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from alphatune.auditing import draw, replay
from alphatune.auditing.finding import Differs, MemberFinding, ReplayedTask, Stratum
from alphatune.auditing.history import History, RecordedStep
from alphatune.auditing.replay import NOT_THE_SAME, ReplayMember, is_same
from alphatune.methods.workload import Workloads
from alphatune.records.transcripts import SentAnswer, TaskRecord

OWN_MODELS = "own models"
"""The stratum of all tasks outside rounds. They make and score the member's solo and personal models."""
ANY = "any"
"""The one stratum of a draw that is too small to have a task for each kind."""


class Asked(NamedTuple):
    step: RecordedStep
    task: TaskRecord


Strata = dict[tuple[str, ...], list[Asked]]


@dataclass(frozen=True)
class Settings:
    challenge: str
    tasks: int
    share: float
    tolerance: float | None


def strata(history: History, member: str, tasks: int) -> Strata:
    """The member's tasks by phase and kind. Rounds that ask for other kinds, as pilots' do, are apart."""
    found: Strata = defaultdict(list)
    for step in history.steps:
        own = history.tasks(step, member)
        beside = sorted({task.kind for task in own})
        for task in own:
            key = (step.phase.name, task.kind, *beside) if step.phase.has_rounds else (ANY, OWN_MODELS)
            found[key].append(Asked(step, task))
    return found if len(found) <= tasks else {(ANY, ANY): _all_in(found)}


def at_indices(found: Strata, indices: Sequence[Sequence[int]]) -> list[Asked]:
    return [own[index] for own, drawn in zip(found.values(), indices, strict=True) for index in drawn]


def _all_in(found: Strata) -> list[Asked]:
    return [each for own in found.values() for each in own]


def _describe(found: Strata, drawn: Sequence[Sequence[int]]) -> tuple[Stratum, ...]:
    return tuple(
        Stratum(
            phase=phase,
            kind=kind,
            rounds=(0, 0) if phase == ANY else (own[0].step.round, own[-1].step.round),
            tasks=len(own),
            drawn=tuple(indices),
        )
        for ((phase, kind, *_), own), indices in zip(found.items(), drawn, strict=True)
    )


def audit(
    history: History,
    member: str,
    settings: Settings,
    workloads: Workloads,
    open_member: Callable[[], ReplayMember],
) -> MemberFinding:
    described, replayed, finding = tuple[Stratum, ...](), list[ReplayedTask](), MemberFinding()
    try:
        found = strata(history, member, settings.tasks)
        sizes = [len(own) for own in found.values()]
        indices = draw.draw(settings.challenge, history.state.head.digest, member, sizes, settings.tasks)
        described = _describe(found, indices)
        replay = _Replay(history, open_member(), workloads, settings.tolerance)
        finding = replay.member.surveyed()
        replayed.extend(replay.of(_all_in(found), at_indices(found, indices)))
    except Differs as error:
        finding = finding.model_copy(update={"difference": error.difference})
    else:
        finding = finding.model_copy(
            update={"escape": draw.escape(sizes, [*map(len, indices)], settings.share)}
        )
    return finding.model_copy(update={"strata": described, "replayed": tuple(replayed)})


def replayed_whole(history: History, member: ReplayMember) -> MemberFinding:
    """The finding on a member all of whose tasks agreed when the market was run again."""
    found = strata(history, member.name, sys.maxsize)
    everything = sorted(_all_in(found), key=lambda asked: asked.step.lines[0].number)
    described = _describe(found, [range(len(own)) for own in found.values()])
    replayed = tuple(_replayed(step, task, None) for step, task in everything)
    return member.surveyed().model_copy(update={"strata": described, "replayed": replayed, "escape": 0.0})


def _by_step(tasks: Sequence[Asked]) -> dict[RecordedStep, list[TaskRecord]]:
    grouped = defaultdict(list)
    for step, task in tasks:
        grouped[step].append(task)
    return grouped


def _replayed(step: RecordedStep, task: TaskRecord, gap: float | None) -> ReplayedTask:
    return ReplayedTask(phase=step.phase.name, round=step.round, kind=task.kind, asked=task.asked, gap=gap)


@dataclass(frozen=True)
class _Replay:
    history: History
    member: ReplayMember
    workloads: Workloads
    tolerance: float | None

    def of(self, everything: Sequence[Asked], drawn: Sequence[Asked]) -> Iterator[ReplayedTask]:
        """Replay the drawn tasks in the market's order, with the others that their answers depend on."""
        own, chosen = _by_step(everything), _by_step(drawn)
        last = max((step.lines[0].number for step in chosen if not step.phase.has_rounds), default=0)
        for step in self.history.steps:
            if not step.phase.has_rounds:
                # Each of these builds on the files that those before it left.
                order = [*step.phase.requests(self.workloads, step.round)]
                needed = sorted(own[step], key=lambda task: order.index(task.kind))
                needed = needed if step.lines[0].number <= last else []
            else:
                needed = chosen[step]
            gaps = dict(zip(needed, self._gaps(step, needed), strict=True))
            yield from (_replayed(step, task, gaps[task]) for task in chosen[step])

    def _gaps(self, step: RecordedStep, tasks: Sequence[TaskRecord]) -> Iterator[float | None]:
        name, requests = self.member.name, [self.history.request(task) for task in tasks]
        replies = self.member.replies(step.phase, step.round, requests)
        for task, request, reply in zip(tasks, requests, replies, strict=True):
            if is_same(step.phase, task, request, reply):
                yield None
                continue
            if self.tolerance is None:
                raise step.differs(name, NOT_THE_SAME, task)
            gap = replay.gap(self.history.answer(task), SentAnswer.of(reply))
            if not gap <= self.tolerance:
                size = f", and is off by {gap:.3g} times that one's length" if gap < math.inf else ""
                raise step.differs(name, NOT_THE_SAME + size, task)
            yield gap
