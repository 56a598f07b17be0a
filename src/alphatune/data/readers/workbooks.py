"""Excel and OpenDocument workbooks."""

from datetime import date, datetime, time
from typing import IO

import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum

from alphatune.data.readers.grid import find_table, header_row
from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.schema import fold
from alphatune.wording import listed, quoted


def read_workbook(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "a workbook"):
        book = _grids(file)
    sheets = {name: grid.fillna("") for name, grid in book.items() if not grid.empty}
    if not sheets:
        raise InputError(f"{origin}: it is empty.")
    if reading.sheet is not None:
        fitting = [name for name in sheets if fold(name) == fold(reading.sheet)]
    else:
        fitting = [name for name, grid in sheets.items() if header_row(grid, reading) is not None]
        fitting = fitting or list(sheets)
    if len(fitting) != 1:
        raise InputError(
            f"{origin}: set the member's `sheet` to one of {listed(map(quoted, fitting or sheets))}."
        )
    grid = sheets[fitting[0]]
    return find_table(origin, grid.set_axis(pd.RangeIndex(1, len(grid) + 1)), reading)


def _grids(file: IO[bytes]) -> dict[str, pd.DataFrame]:
    """The cells of each sheet. Pandas before 3.1 reads TRUE and 1 as whichever comes first in a column."""
    book = CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    return {
        name: pd.DataFrame([[*map(_cell, row)] for row in rows], dtype=object)
        for name, rows in sheets.items()
    }


def _cell(value: object) -> object:
    """A workbook has only floats, and gives a time only to a date that is not at midnight."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return datetime.combine(value, time()) if type(value) is date else value
