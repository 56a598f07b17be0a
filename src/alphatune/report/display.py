"""The plan and the progress of a running market, on standard error."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.progress import BarColumn, Progress, Task, TextColumn, TimeRemainingColumn

from alphatune.coordinator.plan import Plan
from alphatune.coordinator.steps import Progress as Callback
from alphatune.mechanism import halving
from alphatune.records import phases
from alphatune.records.phases import Phase
from alphatune.report import planning
from alphatune.report.screen import Screen

_QUIET_SECONDS = 15
"""Without a terminal, a phase reports at most this often, and at most once in each tenth of its work."""


class Display:
    """It shows nothing unless `progress` is True. Warnings then go to the logger `alphatune`."""

    def __init__(self, progress: bool | Callback = False) -> None:
        self._callback = progress if callable(progress) else None
        enabled = self._callback is None and bool(progress)
        self._enabled, self._screen = enabled, Screen(stderr=True)
        self._live = enabled and self._screen.console.is_interactive
        self._bars = Progress(
            TextColumn("{task.description:<10}", style="bold"),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[tense]}"),
            console=self._screen.console,
            auto_refresh=False,
            redirect_stdout=False,
            # A round can outlast Rich's default window of 30 seconds, which would leave no estimate.
            speed_estimate_period=float("inf"),
            disable=not self._live,
        )
        self._plan: Plan | None = None
        self._said: set[tuple[str, str]] = set()
        self._tasks: dict[Phase, Task] = {}
        self._tunings = 0
        self._last_line = (0, 0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bars.live.is_started:
            self._bars.stop()
        if self._enabled and self._said:
            self._screen.say()

    def plan(self, plan: Plan, ahead: Sequence[Phase]) -> None:
        """Say what has not been said yet. A sweep comes here once for each bid."""
        self._plan, self._tasks = plan, {}
        self._tunings += phases.TUNE in ahead
        steps = self._unsaid(planning.steps(plan, ahead))
        warnings = self._unsaid([("Warning", warning) for warning in planning.warnings(plan)])
        if not self._enabled:
            for _, warning in warnings:
                logging.getLogger("alphatune").warning("%s", warning)
        elif steps or warnings:
            self._screen.labelled(steps)
            self._screen.labelled(warnings, "bold yellow")
            self._screen.say()

    def advance(self, name: str, done: int, total: int) -> None:
        if self._callback is not None:
            self._callback(name, done, total)
        if not self._enabled:
            return
        phase = phases.BY_NAME[name]
        work, whole = self._work(phase, done), self._work(phase, total)
        task = self._tasks.get(phase) or self._begin(phase, work, whole)
        count = f"{done}/{total} {'rounds' if phase.has_rounds else 'members'}"
        tense = "taken" if done == total else "left"
        self._bars.update(task.id, completed=work, count=count, tense=tense, refresh=True)
        if not self._live:
            self._report(task, count)

    def _unsaid(self, lines: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        fresh = [line for line in dict.fromkeys(lines) if line not in self._said]
        self._said.update(fresh)
        return fresh

    def _work(self, phase: Phase, done: int) -> int:
        """Halving's rounds grow cheaper, so the time left goes by the models trained."""
        if phase is phases.TUNE and self._plan:
            return halving.model_rounds(self._plan.candidates, self._plan.survivors, done)
        return done

    def _begin(self, phase: Phase, work: int, whole: int) -> Task:
        title = phase.label.capitalize()
        if phase is phases.TUNE and self._tunings > 1:
            title += f" {self._tunings}"
        self._bars.add_task(title, total=whole, completed=work, count="", tense="")
        self._bars.start()
        self._tasks[phase], self._last_line = self._bars.tasks[-1], (-1, 0.0)
        return self._tasks[phase]

    def _report(self, task: Task, count: str) -> None:
        tenth, elapsed = int(task.percentage // 10), task.elapsed or 0.0
        last_tenth, last_time = self._last_line
        if tenth == last_tenth:
            return
        if task.finished:
            time = f"done in {timedelta(seconds=round(elapsed))}"
        elif task.time_remaining is not None and elapsed - last_time >= _QUIET_SECONDS:
            time = f"about {timedelta(seconds=task.time_remaining)} left"
        else:
            return
        self._last_line = tenth, elapsed
        self._screen.labelled([(task.description, f"{count}, {time}")])
