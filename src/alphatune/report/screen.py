"""Writing to a terminal or a pipe, so that users' text is never markup, a control code or cut short."""

from collections.abc import Container, Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from alphatune.report.notation import visible

Row = Sequence[str]

_GAP = 2


class Screen:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, force_jupyter=False)

    def say(self, sentence: str = "", style: str = "") -> None:
        self._print(self._text(sentence, style), self.console.width)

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
            groups = [places for together in parts for places in _fitting(widths, together, room)]
        right = rest if numbers is None else numbers
        for part, places in enumerate(groups):
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
            for i in places:
                table.add_column(cells[0][i], justify="right" if i in right else "left", no_wrap=True)
            for row in cells[1:]:
                table.add_row(*(row[i] for i in places))
            if part:
                self.say()
            self._print(table, sum(widths[i] + _GAP for i in places))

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
    places = [0, columns[0]]
    for place in columns[1:]:
        if sum(widths[i] + _GAP for i in places) + widths[place] > room:
            yield places
            places = [0]
        places.append(place)
    yield places
