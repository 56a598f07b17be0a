"""The plan, progress and results in a terminal. Users' text is always `Text`, so it is never markup."""

from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.table import Table
from rich.text import Text

from alphatune.protocol.federation import Phase
from alphatune.records.books import Books
from alphatune.records.plan import Plan
from alphatune.records.summary import Summary
from alphatune.records.sweep import SweepPoint
from alphatune.terms import Terms


class Display:
    def __init__(self, enabled: bool) -> None:
        self._console = Console(stderr=True, quiet=not enabled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def plan(self, plan: Plan, phases: Sequence[str]) -> None:
        self._console.print(Text(str(plan.cost)))

    def advance(self, phase: Phase, done: int, total: int) -> None:
        pass


def show_plan(plan: Plan) -> None:
    Console().print(Text(str(plan.cost)))


def show_preview(books: Books) -> None:
    Console().print(books.appraisal.benefit)


def show_result(books: Books, summary: Summary) -> None:
    table = Table("member", "bid", "influence", "solo", "fedavg", "delivered", "payment")
    for name in summary.members:
        scores = [str(s.get("accuracy")) for s in summary.scores[name].values()]
        table.add_row(
            Text(name),
            str(summary.bids[name]),
            str(summary.influence[name]),
            *scores,
            str(summary.payments[name]),
        )
    Console().print(table)


def show_sweep(terms: Terms, member: str, points: Sequence[SweepPoint]) -> None:
    Console().print(points)
