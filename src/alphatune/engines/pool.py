"""Members shared out between this process and some workers.

Tasks are repeatable, so it never matters to a result who answers one. This process can answer for every
member, and does so while the workers start, when a task is too small to be worth sending, and in place of a
worker that has failed, whose failure it reports.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Self

from alphatune import torch_runtime
from alphatune.coordinator.context import RunContext
from alphatune.engines.forks import can_fork, default_processes
from alphatune.engines.local import LocalFederation
from alphatune.engines.worker import Worker, WorkerLost
from alphatune.engines.worker_process import WorkerSetup
from alphatune.protocol.federation import Key, Reply, Task, batches, size
from alphatune.protocol.messages import (
    Commit,
    Describe,
    Description,
    Personalise,
    Readiness,
    Reveal,
    ScoreAllMetrics,
    TrainAlone,
)
from alphatune.records import phases
from alphatune.tasks import KINDS
from alphatune.terms import MemberConfig
from alphatune.terms.member_config import SOURCES
from alphatune.terms.plugins import Plugins
from alphatune.wording import listing

_SECONDS_BEFORE_SPAWNING = 1.0
_SECONDS_A_TASK, _BYTES_A_SECOND = 3e-4, 2e8
"""Roughly what it costs to send a task and get its reply."""
_TASKS_COST, _REPLIES_COST = 300, 100
"""To take up one member's tasks, and to check and merge its replies, is as much work as so many rows."""
_LONG = TrainAlone | Personalise | ScoreAllMetrics
"""The requests whose replies cost next to nothing beside the work."""


class _Share:
    """The tasks of one worker, which are sent a batch at a time. This process answers what it does not."""

    def __init__(
        self, worker: Worker, names: Sequence[str], tasks: Sequence[Task], local: LocalFederation
    ) -> None:
        self._worker, self._names, self._local = worker, names, local
        self._unsent, self._sent, self._replies = deque(batches(tasks)), deque[Task](), deque[Reply]()
        self._send()

    @property
    def is_awaited(self) -> bool:
        return not self._replies and not self._worker.has_replied

    def next_reply(self) -> Reply:
        if not self._replies:
            replies = _receive(self._worker, self._names)
            if not replies or [each.key for each in replies] != [
                each.key for each in islice(self._sent, len(replies))
            ]:
                self._worker.stop()
                replies = list(self._local.ask(list(self._sent)))
            self._replies += replies
            for _ in replies:
                self._sent.popleft()
            self._send()
        return self._replies.popleft()

    def _send(self) -> None:
        if self._unsent and not self._sent:
            self._sent += self._unsent.popleft()
            self._worker.send(list(self._sent), self._local.folder)


class Pool(ExitStack):
    """`processes` counts this one. If it is given, they start at once and are always used."""

    def __init__(
        self,
        local: LocalFederation,
        context: RunContext,
        configs: Mapping[str, MemberConfig],
        plugins: Plugins,
        processes: int | None,
        busy_seconds: float = 0.0,
    ) -> None:
        """`busy_seconds` is how long the members have already taken to read and try their data."""
        super().__init__()
        self._local, self._context, self._configs, self._plugins = local, context, configs, plugins
        self._always = processes is not None
        cores = default_processes(context.terms.training.threads)
        if KINDS[context.terms.task.kind].has_base_model:  # Each process would hold one, of any size.
            cores = 1
        on_cores = all(member.device == torch_runtime.CPU for member in local.members.values())
        movable = on_cores and not plugins.given and all(map(_is_on_disk, configs.values()))
        shares = share_out(context.rows, max(1, processes or cores) if movable else 1)
        self._unstarted, self._taken_back = shares[1:], taken_back(context.rows, shares)
        self._workers: dict[tuple[str, ...], Future[Worker | None]] = {}
        self._busy_seconds = busy_seconds
        self._pace: dict[str, float] = {}
        """Seconds for each task of a kind, when this process last answered some."""

    def __enter__(self) -> Self:
        """Fork now, before progress bars start a thread and the run directory is locked."""
        try:
            if self._unstarted:  # After each product BLAS's threads spin, on the cores that the workers need.
                self.enter_context(torch_runtime.blas_threads(1))
            with suppress(OSError):
                while self._unstarted and can_fork():
                    started = Future[Worker | None]()
                    started.set_result(worker := Worker.forked(self._local.members))
                    self.callback(worker.stop)
                    self._workers[self._unstarted.pop()] = started
            if self._always and self._unstarted:
                self._spawn()
                self._ready()
        except BaseException:
            self.close()
            raise
        return self

    def ask(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        if self._unstarted and self._is_busy:
            self._spawn()
        shares: dict[str, _Share] = {}
        for names, worker in self._ready().items() if tasks and self._pays(tasks[0]) else ():
            if isinstance(tasks[0].request, _LONG):
                names = tuple(name for name in names if name not in self._taken_back)
            if theirs := [task for task in tasks if task.key.member in names]:
                shares |= dict.fromkeys(names, _Share(worker, names, theirs, self._local))
        ours = [task for task in tasks if task.key.member not in shares]
        own, ahead = self._timed(ours), deque[Reply]()
        room = len(batches(ours)[0]) if shares and ours else 0
        for task in tasks:
            if not (share := shares.get(task.key.member)):
                yield ahead.popleft() if ahead else next(own)
                continue
            # Rather than wait for a worker, work ahead by up to one batch of replies.
            while share.is_awaited and len(ahead) < room and (reply := next(own, None)):
                ahead.append(reply)
            yield share.next_reply()

    @property
    def _is_busy(self) -> bool:
        return self._always or self._busy_seconds > _SECONDS_BEFORE_SPAWNING

    def _pays(self, task: Task) -> bool:
        if isinstance(task.request, Commit | Reveal):  # only this process knows the bids
            return False
        cost = _SECONDS_A_TASK + size(task) / _BYTES_A_SECOND
        return self._always or self._pace.get(task.request.kind, cost) >= cost

    def _timed(self, tasks: Sequence[Task]) -> Iterator[Reply]:
        replies, seconds = self._local.ask(tasks), 0.0
        for done, task in enumerate(tasks, start=1):
            began = time.perf_counter()
            reply = next(replies)
            took = time.perf_counter() - began
            seconds, self._busy_seconds = seconds + took, self._busy_seconds + took
            self._pace[task.request.kind] = seconds / done
            yield reply

    def _ready(self) -> dict[tuple[str, ...], Worker]:
        started = {names: f.result() for names, f in self._workers.items() if self._always or f.done()}
        return {names: worker for names, worker in started.items() if worker and not worker.is_stopped}

    def _spawn(self) -> None:
        waiting = self.enter_context(ThreadPoolExecutor(len(self._unstarted)))
        while self._unstarted:
            names = self._unstarted.pop()
            configs = {
                name: self._configs[name].model_copy(update={"bid": "0", "limit": None}) for name in names
            }
            worker = Worker.spawned()
            self.callback(worker.stop)
            secrets = {name: own.secret.hex() for name in names if (own := self._local.members[name].private)}
            start = self._context.terms.task.start
            setup = WorkerSetup(
                start=start.file if start else None,
                terms=self._context.terms,
                plugins=self._plugins.folder,
                configs=configs,
                secrets=secrets,
            )
            self._workers[names] = waiting.submit(self._prepare, worker, setup)

    def _prepare(self, worker: Worker, setup: WorkerSetup) -> Worker | None:
        """The worker, if it has read the same rows and built the same network as this process did."""
        context, keys = (
            self._context,
            [Key(member=n, phase=phases.AGREE.name, round=0, slot=0) for n in setup.configs],
        )
        agreements = [Task(key=key, request=context.agreed.request_to(key.member)) for key in keys]
        worker.set_up(setup)
        worker.send([*(Task(key=key, request=Describe()) for key in keys), *agreements], Path())
        bodies: list[str] = []
        while len(bodies) < 2 * len(keys):
            if not (replies := _receive(worker, list(setup.configs))):
                return None
            bodies += [reply.body for reply in replies]
        described = [Description(profile=context.profiles[name]).model_dump_json() for name in setup.configs]
        is_ready = not any(Readiness.model_validate_json(body).problems for body in bodies[len(keys) :])
        return worker if bodies[: len(keys)] == described and is_ready else None


def _receive(worker: Worker, names: Sequence[str]) -> Sequence[Reply]:
    """Return a worker's next replies. A worker that has ended has none, and the user is told the cause."""
    try:
        return () if worker.is_stopped else worker.receive()
    except WorkerLost as cause:
        if not worker.is_stopped:
            logging.getLogger("alphatune").warning(
                "The worker process for %s has stopped, and the main process takes over its tasks: %s",
                listing(names, 4),
                cause,
            )
        worker.stop()
        return ()


def share_out(rows: Mapping[str, int], processes: int) -> list[tuple[str, ...]]:
    """The largest member first, each to the process with the least work.

    The first process also coordinates. It still gets a member, whose tasks show what is worth sending.
    """
    shares: list[tuple[str, ...]] = [()] * min(processes, len(rows))
    loads = [_REPLIES_COST * len(rows), *[0] * (len(shares) - 1)]
    for name in sorted(rows, key=rows.__getitem__, reverse=True):
        lightest = min(range(len(shares)), key=lambda index: (bool(shares[index]), loads[index]))
        shares[lightest] += (name,)
        loads[lightest] += rows[name] + _TASKS_COST
    return shares


def taken_back(rows: Mapping[str, int], shares: Sequence[Sequence[str]]) -> set[str]:
    """The workers' members that the first process also answers for, when it has little to coordinate."""
    own, *others = ([rows[name] + _TASKS_COST for name in share] for share in shares)
    taken = set[str]()
    while others:
        busiest = max(range(len(others)), key=lambda index: sum(others[index]))
        if sum(own) + others[busiest][-1] >= sum(others[busiest]):
            break
        own.append(others[busiest].pop())
        taken.add(shares[busiest + 1][len(others[busiest])])
    return taken


def _is_on_disk(config: MemberConfig) -> bool:
    return all(isinstance(getattr(config, key), Path | None) for key in SOURCES)
