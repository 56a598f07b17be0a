"""CSV and its relatives: which separator a file uses, and the table that Arrow then cuts it into."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from alphatune.data.readers.grid import TITLE_ROWS, as_frame, find_table, tidy_table
from alphatune.data.readers.text import decode
from alphatune.data.table import Reading, Table, check_width
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import fold
from alphatune.wording import quoted

QUOTED = r'"(?:[^"]++|"")*+"'

_SEPARATORS = ",;\t|"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_MOST_PADDING = 20_000_000
_STAND_IN = "\x1f"
"""Arrow cuts at one ASCII character, so this one replaces any other separator."""


@dataclass(frozen=True)
class Lines:
    """A text's lines as cells: those of the usual width, and Arrow's record of each other one."""

    origin: str
    separator: str
    usual: pa.Table
    odd: list[Any]

    @cached_property
    def grid(self) -> pd.DataFrame:
        """A row for each line, numbered from 1. Only a cell that a short line lacks is null."""
        self._refuse_far_cells()
        is_usual = np.ones(len(self.usual) + len(self.odd), bool)
        is_usual[[row.number - 1 for row in self.odd]] = False
        grids = [as_frame(dict(enumerate(self.usual.columns)), np.flatnonzero(is_usual) + 1)]
        for width in sorted({row.actual_columns for row in self.odd}):
            check_width(self.origin, width)
            rows = [row for row in self.odd if row.actual_columns == width]
            cells = _parse("".join(f"{row.text}\n" for row in rows), self.separator, width)[0]
            grids.append(as_frame(dict(enumerate(cells.columns)), [row.number for row in rows]))
        return pd.concat(grids).sort_index().sort_index(axis=1) if self.odd else grids[0]

    def _refuse_far_cells(self) -> None:
        """The grid is as wide as the longest line, however many lines there are."""
        longest = max(self.odd, key=lambda row: row.actual_columns, default=None)
        extra = longest.actual_columns - self.usual.num_columns if longest else 0
        if longest and extra > self.usual.num_columns and extra * len(self.usual) > _MOST_PADDING:
            raise InputError(
                f"{self.origin}, row {longest.number}: it has {longest.actual_columns:,} cells, and most "
                f"rows have {self.usual.num_columns:,}. Delete the extra ones."
            )


def cut(origin: str, text: str, separator: str) -> Lines:
    """A quote inside a quoted cell is doubled, unless only Spark's backslash makes the lines fit."""
    if '\\"' not in text:
        return _cut(origin, text, separator)
    readings, problems = [], Problems()
    for spelling in (text, _with_doubled_quotes(text, re.escape(separator))):
        with problems.gathering():
            readings.append(_cut(origin, spelling, separator))
    if not readings:
        raise InputError(problems.found[0])
    return min(readings, key=lambda lines: len(lines.odd))


def _with_doubled_quotes(text: str, separator: str) -> str:
    def doubled(cell: re.Match[str]) -> str:
        return re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", cell[0])

    return re.sub(rf'(?s)(?<![^{separator}\n])"(?:[^"\\]++|\\.)*+"', doubled, text)


def _cut(origin: str, text: str, separator: str) -> Lines:
    if '"' in text:
        text = _with_tight_quotes(origin, text, re.escape(separator))
    width = usual_width(sample(text), separator)[0]
    check_width(origin, width)
    return Lines(origin, separator, *_parse(text, separator, width))


def sample(text: str) -> list[str]:
    """The first lines that are not blank, with each quoted cell emptied."""
    head = text[: text.find("\n", 100_000) + 1 or None]
    if '"' in head:
        head = re.sub(rf"(?<![\w.]){QUOTED}", '""', head)  # The quote in `5" pipe` opens no cell.
    return [line for line in head.split("\n", 500)[:500] if line.strip()]


def usual_width(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells in the lines that have the separator, and how many lines have it."""
    widths = Counter(line.count(separator) + 1 for line in lines if separator in line)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _parse(text: str, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """The rows of this width, and Arrow's record of each other row."""
    odd: list[Any] = []

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    content, names = text.encode(errors="replace"), [str(position) for position in range(width)]
    # No row may be longer than a block, and Arrow numbers rows only when it uses one thread.
    block = min(len(content) + 1, 2**30)
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    return cells, odd


def _with_tight_quotes(origin: str, text: str, separator: str) -> str:
    """The text without the space before a quoted cell. Arrow would let an open quote swallow rows."""
    start = rf"(?<![^{separator}\n])"
    if ' "' in text and separator != r"\ ":
        text = re.sub(rf"{start} ?({QUOTED})", r"\1", text)
    pattern = rf'(?:[^"]++|{start}{QUOTED} *?(?=[{separator}\n])|(?<=[^{separator}\n])")*+'
    sound = re.match(pattern, text)
    if sound and sound.end() < len(text):
        row = text.count("\n", 0, sound.end()) + 1
        raise InputError(
            f"{origin}, row {row}: a quote is never closed at the end of its cell. Close it or remove it, "
            'and write a quote inside a quoted cell as "".'
        )
    return text


def read_delimited(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text = decode(origin, file, reading).rstrip("\n\x1a") + "\n"
    if "\0" in text[: text.index("\n")]:
        raise InputError(
            f"{origin}: it is not a table of text. Save it as CSV, or set the member's `encoding`."
        )
    if text.isspace():
        raise InputError(f"{origin}: it is empty.")
    given = reading.delimiter and _DELIMITER_NAMES.get(reading.delimiter.lower(), reading.delimiter)
    if given and set(given) & set('"\r\n\0'):
        raise InputError(f"{origin}: {given!r} cannot separate cells. Correct the member's `delimiter`.")
    delimiter = given or _likeliest_separator(text, reading)
    if delimiter == " ":
        lines = _cut_at_spaces(origin, text)
    elif len(delimiter.encode()) > 1:
        lines = cut(origin, _replaced(text, re.escape(delimiter), _STAND_IN), _STAND_IN)
    else:
        lines = cut(origin, text, delimiter)
    if not given and delimiter == ",":
        _refuse_two_readings(lines)
    tidy = None if lines.odd else tidy_table(origin, lines.usual, reading, delimiter=delimiter)
    return tidy or find_table(origin, lines.grid, reading, delimiter=delimiter)


def _likeliest_separator(text: str, reading: Reading) -> str:
    """The separator that sets a known name apart, else that fits most lines, else that cuts most."""
    lines = sample(text)
    known = reading.known_names

    def merit(separator: str) -> tuple[bool, int, int]:
        top = text[:100_000].split("\n", TITLE_ROWS)[:TITLE_ROWS]
        cells = (cell for line in top if separator in line for cell in line.split(separator))
        width, fitting = usual_width(lines, separator)
        return any(fold(cell.strip(' "')) in known for cell in cells), fitting, width

    if len(reading.features) == 1 and any(fold(line) in known for line in lines[:1]):
        return _STAND_IN  # A lone column has no separator, so a comma in it is a decimal comma or a word's.
    usable = [separator for separator in _SEPARATORS if usual_width(lines, separator)[1] > len(lines) / 10]
    if usable:
        return max(usable, key=merit) if usable[1:] else usable[0]
    widths = Counter(len(line.split()) for line in lines if line.count(" "))
    is_aligned = len(reading.features) != 1 and max(widths.values(), default=0) > 0.9 * len(lines)
    return " " if is_aligned else ","


def _cut_at_spaces(origin: str, text: str) -> Lines:
    """A run of spaces is one separator, unless only empty cells between single spaces make the rows even."""
    collapsed = re.sub(r"(?m)^ | $", "", _replaced(text, "[ \t]+", " "))
    lines = cut(origin, collapsed, " ")
    if collapsed == text or not lines.odd:
        return lines
    return min(lines, cut(origin, text, " "), key=lambda each: int(each.grid.iloc[:, -1].isna().sum()))


def _replaced(text: str, pattern: str, replacement: str) -> str:
    """The text with the pattern replaced wherever it is outside quotes."""
    pieces = re.split(f"({QUOTED})", text)
    pieces[::2] = [re.sub(pattern, replacement, piece) for piece in pieces[::2]]
    return "".join(pieces)


def _refuse_two_readings(lines: Lines) -> None:
    """Without a header, `1,5;2,5` is as good a row under commas as under semicolons."""
    if lines.odd:
        ends = [column.dropna().tolist() for _, column in lines.grid.iloc[-20:, :3].items()]
    else:
        ends = [column[-20:].to_pylist() for column in lines.usual.columns[:3]]
    for cells in ends:
        if cells and all(re.fullmatch(r"[0-9]+[;\t|][^ ]*", cell) for cell in cells):
            raise InputError(
                f"{lines.origin}: commas cut it into cells such as {quoted(cells[0])}, so they may be "
                "decimal commas. Set the member's `delimiter`."
            )
