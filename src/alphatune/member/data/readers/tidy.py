"""A short way to the table in a file that is tidy: one header, and below it only rows of data.

`grid.find_table` gives the same table. It goes through pandas, where each step has a cost for each column.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from alphatune.member.data.readers.cutting import as_frame
from alphatune.member.data.readers.grid import SUMMARY, filled_cells
from alphatune.member.data.table import Reading, Table
from alphatune.schema import fold


def tidy_table(origin: str, cells: pa.Table, reading: Reading, **details: Any) -> Table | None:
    """The table in these lines of equal width, or None if anything about them needs a closer look."""
    if reading.columns or cells.num_rows < 2 or cells.num_columns < 2:
        return None
    header, body = [column[0].as_py() for column in cells.columns], cells.slice(1).columns
    titles = {fold(title): title.strip() for title in header}
    known = {fold(name) for name in (reading.label, *reading.features)}
    is_header = len(titles) == len(header) and "" not in titles and not known.isdisjoint(titles)
    if not is_header or _repeats(header[0], body[0]) or _has_blank_row(body) or _may_end_in_summary(body):
        return None
    columns = dict(zip(titles, body, strict=True))
    frame = as_frame(columns, np.arange(2, cells.num_rows + 1))
    return Table(origin, frame, titles, made_of=(frame, columns), **details)


def _repeats(title: str, column: pa.ChunkedArray) -> bool:
    return bool(column.index(title).as_py() >= 0)


def _has_blank_row(columns: list[pa.ChunkedArray]) -> bool:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= ~filled_cells(column)
        if not blank.any():
            return False
    return True


def _may_end_in_summary(columns: list[pa.ChunkedArray]) -> bool:
    first = next(filter(None, (fold(column[-1].as_py()) for column in columns)), "")
    return SUMMARY.fullmatch(first) is not None
