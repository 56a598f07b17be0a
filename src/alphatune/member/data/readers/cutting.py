"""Cutting delimited text into a grid of cells. Arrow does the cutting."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from alphatune.errors import InputError
from alphatune.member.data.table import check_width

QUOTED = r'"(?:[^"]++|"")*+"'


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
        is_usual = np.ones(len(self.usual) + len(self.odd), bool)
        is_usual[[row.number - 1 for row in self.odd]] = False
        grids = [as_frame(dict(enumerate(self.usual.columns)), np.flatnonzero(is_usual) + 1)]
        for width in sorted({row.actual_columns for row in self.odd}):
            check_width(self.origin, width)
            rows = [row for row in self.odd if row.actual_columns == width]
            cells = _parse("".join(f"{row.text}\n" for row in rows), self.separator, width)[0]
            grids.append(as_frame(dict(enumerate(cells.columns)), [row.number for row in rows]))
        return pd.concat(grids).sort_index().sort_index(axis=1) if self.odd else grids[0]


def cut(origin: str, text: str, separator: str) -> Lines:
    if '"' in text:
        text = _with_tight_quotes(origin, text, re.escape(separator))
    width = usual_width(sample(text), separator)[0]
    check_width(origin, width)
    return Lines(origin, separator, *_parse(text, separator, width))


def as_frame(columns: Mapping[Any, pa.ChunkedArray], numbers: Any) -> pd.DataFrame:
    arrays = {name: pd.arrays.ArrowStringArray(column) for name, column in columns.items()}
    return pd.DataFrame(arrays, index=numbers, copy=False)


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
