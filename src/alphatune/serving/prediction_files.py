"""Predictions as a file, from which a program reads every text as it was spelt and in which none can run."""

import csv
import io
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from alphatune.errors import InputError
from alphatune.records import files
from alphatune.schema.formulas import disarmed
from alphatune.wording import counted, listing, quoted

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 2**20, 2**14, 32_767
_EXACT_IN_A_SHEET = 10**15


def as_csv(frame: pd.DataFrame) -> bytes:
    """CSV cannot mark a cell as text, so a formula alone is changed: it gets an apostrophe in front."""
    changed: list[str] = []

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return "" if value is None or value is pd.NA else value
        if (safe := disarmed(value)) != value:
            changed.append(value)
        return safe

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(cell, row) for row in _rows(frame))
    if changed:
        logging.getLogger("alphatune").warning(
            "A spreadsheet would run %s such as %s, so each has an apostrophe in front. For the exact text, "
            "use --out with an .xlsx or a .parquet file.",
            counted(len(changed), "cell"),
            quoted(changed[0]),
        )
    return text.getvalue().encode(errors="backslashreplace")


def _as_csv_file(frame: pd.DataFrame) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark, which ASCII does not need."""
    content = as_csv(frame)
    return content if content.isascii() else "\ufeff".encode() + content


def _as_workbook(frame: pd.DataFrame) -> bytes:
    """Every text is a cell of the type text, which a spreadsheet neither runs nor turns into a number."""
    import xlsxwriter

    too_large = "these predictions are too large for a worksheet; write a .csv or a .parquet file"
    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(too_large)
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("predictions")
        for row, values in enumerate(_rows(frame)):
            for column, value in enumerate(values):
                if isinstance(value, float):
                    sheet.write(row, column, value if math.isfinite(value) else None)
                elif isinstance(value, int) and abs(value) < _EXACT_IN_A_SHEET:
                    sheet.write(row, column, value)
                elif len(str(value)) > _CELL_LENGTH:
                    raise InputError(too_large)
                elif value is not None and value is not pd.NA:
                    sheet.write_string(row, column, str(value))
    return content.getvalue()


def _as_parquet(frame: pd.DataFrame) -> bytes:
    """Parquet has one type for a column, so one that mixes numbers and words becomes text."""
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "mixed-integer"]
    return frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False)


def _rows(frame: pd.DataFrame) -> Iterator[Sequence[Any]]:
    yield tuple(frame)
    yield from zip(*(column.tolist() for _, column in frame.items()), strict=True)


WRITERS: Mapping[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": _as_csv_file,
    ".xlsx": _as_workbook,
    ".parquet": _as_parquet,
}


def require_writable(out: Path, source: Path) -> None:
    if out.suffix.lower() not in WRITERS:
        endings = listing(list(WRITERS)).replace(" and ", " or ")
        raise InputError(f"{out}: the name of a file of predictions ends in {endings}")
    if out.is_dir():
        raise InputError(f"{out} is a directory; choose the name of a file")
    if out.resolve() == source.resolve():
        raise InputError(f"{out} holds the rows to be predicted; choose another name for the predictions")


def write_predictions(frame: pd.DataFrame, out: Path) -> None:
    files.write_atomically(out, WRITERS[out.suffix.lower()](frame))
