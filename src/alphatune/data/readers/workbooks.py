"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from alphatune.data.readers import binary_sheets
from alphatune.data.readers.archives import check_unpacked_size
from alphatune.data.readers.grid import TITLE_ROWS, find_table, header_row
from alphatune.data.readers.sheet_layouts import Merged, check_extent, check_far_cells, open_document_merges
from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.schema import fold
from alphatune.wording import listed, quoted


def read_workbook(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "a workbook"):
        sheets = _grids(origin, file.read(), reading)
    if not sheets:
        raise InputError(f"{origin}: it is empty.")
    fitting = [name for name, grid in sheets.items() if header_row(grid, reading) is not None] or list(sheets)
    if len(fitting) != 1:
        raise _which_sheet(origin, fitting)
    grid = sheets[fitting[0]]
    return find_table(origin, grid.set_axis(pd.RangeIndex(1, len(grid) + 1)), reading)


def _which_sheet(origin: str, names: Sequence[str]) -> InputError:
    return InputError(f"{origin}: set the member's `sheet` to one of {listed(map(quoted, names))}.")


def _grids(origin: str, content: bytes, reading: Reading) -> dict[str, pd.DataFrame]:
    """The cells of the named sheet, or else of each one that has any."""
    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    if archive:
        check_unpacked_size(origin, archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    every = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [name for name in every if reading.sheet is None or fold(name) == fold(reading.sheet)]
    if every and not names:
        raise _which_sheet(origin, every)
    if archive and "xl/workbook.xml" in archive.namelist():
        check_far_cells(origin, archive, names)
    grids = {}
    for name in names:
        records = b""
        if archive and binary_sheets.WORKBOOK in archive.namelist():
            records = binary_sheets.sheet_content(archive, name)
            binary_sheets.check_far_cells(origin, name, records)
        sheet = book.get_sheet_by_name(name)
        if (cells := _cells(origin, sheet)).size:
            merges = sheet.merged_cell_ranges or binary_sheets.merges(records)
            if archive and "content.xml" in archive.namelist():
                merges = list(open_document_merges(archive, name))
            _fill_merged(cells, merges, reading)
            grids[name] = pd.DataFrame(cells, dtype=object)
    return grids


def _cells(origin: str, sheet: CalamineSheet) -> NDArray[Any]:
    """Pandas before 3.1 would read TRUE and 1 as whichever comes first in a column."""
    cells = np.array(sheet.to_python(skip_empty_area=False), object, ndmin=2)
    filled = cells != ""
    if not filled.any():
        return cells[:0]
    last_rows = len(cells) - filled[::-1].argmax(axis=0)
    corners = [(int(last_rows[column]), int(column) + 1) for column in np.flatnonzero(filled.any(axis=0))]
    check_extent(origin, sheet.name, corners, int(filled.any(axis=1).sum()))
    cells[filled] = np.frompyfunc(_cell, 1, 1)(cells[filled])
    return cells


def _fill_merged(cells: NDArray[Any], merges: Sequence[Merged], reading: Reading) -> None:
    """A merged cell's value goes to each row that it covers, and below the header to each named column."""
    merges = [(first, last) for first, last in merges if first[0] < len(cells) and first[1] < cells.shape[1]]
    if not merges:
        return
    known = reading.known_names
    for (top, left), (bottom, _) in merges:
        value = cells[top, left]
        cells[top : bottom + 1, left] = value
        if fold(str(value)) in known:  # A header of several rows ends in the row with the columns' own names.
            cells[top:bottom, left] = ""
    if (header := header_row(pd.DataFrame(cells[:TITLE_ROWS], dtype=object), reading)) is None:
        return
    named = np.flatnonzero(cells[header] != "")
    for (top, left), (bottom, right) in merges:
        covered = named[(left <= named) & (named <= right)]
        if top > header and len(covered) < len(named):  # What spans the whole table is a note, and no row.
            cells[top : bottom + 1, covered] = cells[top, left]


def _cell(value: object) -> object:
    """A workbook has only floats, and gives a time only to a date that is not at midnight."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return datetime.combine(value, time()) if type(value) is date else value
