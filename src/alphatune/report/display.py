"""The terminal: text and tables that fit it, and the progress of a run."""

import logging
from collections.abc import Container, Iterator, Sequence
from datetime import timedelta
from typing import Self

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, Task, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from alphatune.coordinator.plan import Plan
from alphatune.coordinator.steps import Progress as Callback
from alphatune.mechanism import halving
from alphatune.records import phases
from alphatune.records.state import Phase
from alphatune.report import planning
from alphatune.report.notation import visible
from alphatune.report.tables import Section

Row = Sequence[str]

_GAP = 2


_QUIET_SECONDS = 15
"""Without a terminal, a phase reports at most this often, and at most once in each tenth of its work."""


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, force_jupyter=False)

    def say(self, sentence: str = "", style: str = "") -> None:
        self._print(self._text(sentence, style), self.console.width)

    def section(self, section: Section) -> None:
        """A part of a page, with a blank line after it."""
        self.say(section.title, "bold")
        if section.sentences:
            self.say(" ".join(section.sentences))
        if table := section.table:
            numbers = [i for i, title in enumerate(table.header) if i and title not in table.words]
            self.table(table.header, table.plain_rows, numbers=numbers)
        if section.points:
            self.labelled([("-", point) for point in section.points], style="", indent=2)
        self.say()

    def labelled(self, rows: Sequence[tuple[str, str]], style: str = "bold", indent: int = 11) -> None:
        """Paragraphs that hang from their labels."""
        grid = Table.grid(Column(width=indent, no_wrap=True), Column(overflow="fold"))
        for label, sentence in rows:
            grid.add_row(self._text(label, style), self._text(sentence))
        self._print(grid, self.console.width)

    def table(
        self,
        header: Row,
        rows: Sequence[Row],
        *,
        numbers: Container[int] | None = None,
        parts: Sequence[Sequence[int]] = (),
        split: bool = False,
    ) -> None:
        """No cell is ever folded. In a narrow terminal, or with `split`, columns go on in a further table.

        `parts` are the columns that then belong together. `numbers` are those set to the right, by default
        all but the first.
        """
        cells = [[self._text(cell) for cell in row] for row in (header, *rows)]
        widths = [max(cell_len(cell.plain) for cell in column) for column in zip(*cells, strict=True)]
        room = self.console.width if split or self.console.is_terminal else sum(widths) + _GAP * len(widths)
        rest = range(1, len(widths))
        groups = list(_fitting(widths, rest, room))
        if parts and len(groups) > 1:
            groups = [group for together in parts for group in _fitting(widths, together, room)]
        right = rest if numbers is None else numbers
        for part, group in enumerate(groups):
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
            for i in group:
                table.add_column(cells[0][i], justify="right" if i in right else "left", no_wrap=True)
            for row in cells[1:]:
                table.add_row(*(row[i] for i in group))
            if part:
                self.say()
            self._print(table, sum(widths[i] + _GAP for i in group))

    def _text(self, words: str, style: str = "") -> Text:
        encoding = self.console.encoding
        return Text(visible(words).encode(encoding, "backslashreplace").decode(encoding), style)

    def _print(self, content: RenderableType, width: int) -> None:
        """Print line by line, because Rich would crop to the console's width and pad with spaces."""
        for segments in self.console.render_lines(content, self.console.options.update(width=width)):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self.console.print(line, soft_wrap=True)


def _fitting(widths: Sequence[int], columns: Sequence[int], room: int) -> Iterator[list[int]]:
    """Groups of columns that fit the room, each led by the first column."""
    group = [0, columns[0]]
    for column in columns[1:]:
        if sum(widths[i] + _GAP for i in group) + widths[column] > room:
            yield group
            group = [0]
        group.append(column)
    yield group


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
        self._bars.update(task.id, completed=work, total=whole, count=count, tense=tense, refresh=True)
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
