"""The tables and sections that pages are made of, and how their text is marked up."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from decimal import Decimal

from markupsafe import Markup, escape

from alphatune.report.notation import amount, named, net, plus_minus, score, visible

MOST_ROWS = 25
"""A member's own pages list no more than this many others, so that they stay small in any market."""
MANY_MEMBERS = 64
"""With more, the terminal lists only `MOST_ROWS`, and a report scrolls its tables and draws no scores."""

_WHOLE_UNITS = re.compile(r"(?<!\S)\d{4,}(?=\.\d|$| [A-Z]{3}\b)|^\d{4,}(?= to \d+$)")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    note: str = ""
    """Smaller words under the text."""
    style: str = ""
    """A class of the stylesheet."""
    link: str = ""
    lines: Sequence[str] = ()
    """Names or phrases, each on a line of its own so that none runs into the next."""


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    id: str
    header: Sequence[str]
    rows: Sequence[Row]
    words: Container[str] = ()
    """The titles of the columns that hold words and not figures."""
    total: Row = ()
    note: str = ""
    is_compact: bool = False
    """Whether it fits a phone as it is, so that its rows need not become cards."""

    @property
    def plain_rows(self) -> list[list[str]]:
        return [[cell.text or named(cell.lines) for cell in map(as_cell, row)] for row in self.rows]


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str]
    table: Table | None = None
    points: Sequence[str] = ()
    """A list that follows the table."""


def as_cell(value: str | Cell) -> Cell:
    return value if isinstance(value, Cell) else Cell(value)


def bid_cell(bid: Decimal) -> Cell:
    """A bid that heads its row."""
    return Cell(amount(bid), style="bid")


def payment_cell(payment: Decimal, note: str = "") -> Cell:
    return Cell(net(payment), note, "pays" if payment > 0 else "receives" if payment < 0 else "")


def score_cell(value: float | None, error: float | None, metric: str) -> Cell:
    """A score over its standard error."""
    return Cell(score(value, metric), plus_minus(value, error, metric))


def for_terminal(members: Sequence[str]) -> Sequence[str]:
    """The members that a terminal lists: all of them, or the first few of a large market."""
    return members[:MOST_ROWS] if len(members) > MANY_MEMBERS else members


def not_listed(count: int) -> str:
    """The note under a table that shows only the first `MOST_ROWS` of `count` members."""
    return f"The first {MOST_ROWS} of {count:,} members are listed." if count > MOST_ROWS else ""


def spaced(text: str) -> Markup:
    """Part the thousands of each amount by a gap that the stylesheet draws, and not by a character."""

    def part(units: re.Match[str]) -> str:
        first, *rest = re.split(r"\B(?=(?:\d{3})+$)", units[0])
        return first + "".join(f'<span class="gap">{group}</span>' for group in rest)

    return Markup(_WHOLE_UNITS.sub(part, str(escape(visible(text)))))


def shown(value: object) -> object:
    """What a template prints for a value. All text that is not yet markup has its controls spelt out."""
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
