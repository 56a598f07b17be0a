"""Excel and OpenDocument workbooks."""

from typing import IO

import pandas as pd

from alphatune.errors import InputError
from alphatune.member.data.readers.grid import find_table, header_row
from alphatune.member.data.table import Reading, Table, readable_as
from alphatune.problems import listed, quoted
from alphatune.schema import fold


def read_workbook(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "a workbook"):
        book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="calamine")
    sheets = {str(name): grid.fillna("") for name, grid in book.items() if not grid.empty}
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
