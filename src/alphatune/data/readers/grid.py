"""Finding the table in a sheet of cells, among title rows, blank rows and blank columns."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.data.cells import MISSING
from alphatune.data.table import Reading, Table, arrow_texts, check_width
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import fold
from alphatune.wording import quoted

TITLE_ROWS = 100
_SAMPLED_ROWS = 20
_DASHES = "-–—"
_NUMBER = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?|[+-]?inf(inity)?")
SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?")


def find_table(origin: str, grid: pd.DataFrame, reading: Reading, **details: Any) -> Table:
    """In `grid`, an empty cell is "" and a cell beyond the end of its line is null."""
    check_width(origin, grid.shape[1])
    filled = pd.DataFrame(
        np.stack([filled_cells(arrow_texts(cells)) for _, cells in grid.items()], 1), grid.index, grid.columns
    )
    rows = filled.any(axis=1)
    if not rows.any():
        raise InputError(f"{origin}: it is empty.")
    # In a lone column a blank row is an empty cell, and the predictions must line up with the cells.
    if not rows.all() and (reading.labelled or grid.shape[1] > 1):
        grid, filled = grid[rows], filled[rows]
    header = header_row(grid, reading)
    if reading.columns and header is None:
        start = _first_full_row(filled)
        names = _given_names(origin, grid.iloc[start:], filled.iloc[start:], reading)
    else:
        start = (_first_full_row(filled) if header is None else header) + 1
        titles = grid.iloc[start - 1][filled.iloc[start - 1]].astype(str)
        # With no known name this may be a row of data. The caller will say which name it misses.
        names = (titles[~titles.map(fold).duplicated()] if header is None else titles).to_dict()
    if header is not None and not reading.rows_apart and _starts_with_units(grid.iloc[start:], reading):
        start += 1
    body, filled = grid.iloc[start:], filled.iloc[start:]
    if header is not None or reading.columns:
        _check_rows(origin, body, filled, names)
    named = body if len(names) == body.shape[1] else body[list(names)]
    frame = named.set_axis(list(names.values()), axis=1)
    return Table.of(origin, frame if header is None else _without_repeated_header(frame), **details)


def header_row(grid: pd.DataFrame, reading: Reading) -> int | None:
    """The first full row that names a known column. A title may name one too, but it is shorter."""
    known = reading.known_names | {fold(name) for name in reading.columns or ()}
    needed = len(reading.columns) // 2 + 1 if reading.columns else 1

    def distinct(cells: Iterable[Any]) -> set[str]:
        return {fold(str(cell)) for cell in cells if pd.notna(cell)} - {""}

    first = distinct(grid.iloc[0])
    if len(first & known) >= needed and len(first) >= max(2, grid.shape[1] - 1):
        return 0
    top = [distinct(row) for row in grid[:TITLE_ROWS].to_numpy()]
    full = max(2, max(map(len, top), default=0) - 1)
    sizes = {row: min(len(cells), full) for row, cells in enumerate(top) if len(cells & known) >= needed}
    return max(sizes, key=sizes.__getitem__, default=None)


def _starts_with_units(body: pd.DataFrame, reading: Reading) -> bool:
    """Whether the first row has only words such as "mg/dL", each in brackets or above a column of numbers."""
    if len(body) < 3 or any(_NUMBER.fullmatch(fold(str(cell))) for cell in body.iloc[0]):
        return False
    top = [
        [fold(str(cell)) if pd.notna(cell) else "" for cell in row] for row in body[:_SAMPLED_ROWS].to_numpy()
    ]
    words = {index: cell for index, cell in enumerate(top[0]) if cell}
    units = {index: word for index, word in words.items() if word not in MISSING and word.strip(_DASHES)}
    # A row to be predicted may be all missing, and must keep its place. It is seldom written in dashes.
    are_dashes = not "".join(words.values()).strip(_DASHES)
    if len(words) < 2 or not (units or are_dashes or reading.labelled):
        return False

    def is_unit(index: int, word: str) -> bool:
        below = [row[index] for row in top[1:] if row[index] not in MISSING]
        is_above_numbers = bool(below) and all(map(_NUMBER.fullmatch, below))
        return is_above_numbers or (word[0] in "([" and word not in below)

    return all(is_unit(index, word) for index, word in units.items())


def filled_cells(texts: pa.Array) -> NDArray[Any]:
    return np.asarray(pc.binary_length(pc.utf8_trim_whitespace(texts))) > 0


def _first_full_row(filled: pd.DataFrame) -> int:
    """A title fills one cell. Any fuller row may be data, and is never skipped unseen."""
    counts = filled[:TITLE_ROWS].sum(axis=1).to_numpy()
    return int(np.argmax(counts > 1)) if counts.max() > 2 else 0


def _given_names(origin: str, body: pd.DataFrame, filled: pd.DataFrame, reading: Reading) -> dict[Any, str]:
    names = list(reading.columns or ())
    width = int(body.notna().sum(axis=1).mode().iloc[-1])
    if not reading.labelled and width == len(names) - len(reading.labels):
        names = [name for name in names if fold(name) not in map(fold, reading.labels)]
    if width < len(names) or filled.iloc[:, len(names) :].any(axis=1).mean() > 0.5:
        raise InputError(
            f"{origin}: its rows have {width} cells, but `task.columns` names {len(names)}. "
            "Name every column, or set the member's `delimiter` if the rows were cut in the wrong places."
        )
    return dict(zip(body.columns, names, strict=False))


def _check_rows(origin: str, body: pd.DataFrame, filled: pd.DataFrame, names: dict[Any, str]) -> None:
    def about(row: int) -> str:
        first = body.iloc[row][filled.iloc[row]].iloc[0]
        return f"{origin}, row {body.index[row]}: the row that starts with {quoted(first)}"

    problems = Problems()
    problems.add_rows(
        np.flatnonzero(body[max(names)].isna()),
        lambda row: f"{about(row)} has fewer cells than the {len(names)} columns. Complete it or delete it.",
    )
    unnamed = [position for position in body.columns if position not in names]
    if unnamed and unnamed[0] == body.columns[0] and body[unnamed[0]].is_unique:
        unnamed = unnamed[1:]  # The row names that pandas and R write.
    problems.add_rows(
        np.flatnonzero(filled[unnamed].any(axis=1)),
        lambda row: (
            f"{about(row)} has a cell in a column with no name. "
            "Name the column, or put quotes around a value that contains the separator."
        ),
    )
    if len(body) > 1:
        first = body.iloc[:, int(np.argmax(filled.iloc[-1]))]
        if SUMMARY.fullmatch(fold(str(first.iloc[-1]))) and not first[:-1].isin([first.iloc[-1]]).any():
            problems.add(f"{about(len(body) - 1)} looks like a summary of the others. Delete it.")
    problems.refuse()


def _without_repeated_header(frame: pd.DataFrame) -> pd.DataFrame:
    """Files that were joined end to end repeat their header."""
    repeats = np.ones(len(frame), bool)
    for position, name in enumerate(frame.columns):
        repeats &= frame.iloc[:, position].isin([name]).to_numpy()
        if not repeats.any():
            return frame
    return frame[~repeats]


def tidy_table(origin: str, cells: pa.Table, reading: Reading, **details: Any) -> Table | None:
    """The table in these lines of equal width, or None if anything about them needs a closer look."""
    if reading.columns or cells.num_rows < 2 or cells.num_columns < 2:
        return None
    header, body = [column[0].as_py() for column in cells.columns], cells.slice(1).columns
    titles = {fold(title): title.strip() for title in header}
    known = reading.known_names
    is_header = len(titles) == len(header) and "" not in titles and not known.isdisjoint(titles)
    if not is_header or _repeats(header[0], body[0]) or _has_blank_row(body) or _may_end_in_summary(body):
        return None
    if not any(_NUMBER.fullmatch(fold(column[0].as_py())) for column in body):  # It may be a row of units.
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


def as_frame(columns: Mapping[Any, pa.ChunkedArray], numbers: Any) -> pd.DataFrame:
    arrays = {name: pd.arrays.ArrowStringArray(column) for name, column in columns.items()}
    return pd.DataFrame(arrays, index=numbers, copy=False)
