"""CSV and its relatives. DuckDB recognises the separator and cuts the lines into cells."""

import glob
import re
import tempfile
from pathlib import Path

import charset_normalizer
import duckdb
import pandas as pd
import pyarrow as pa

from alphatune.errors import InputError
from alphatune.member.data.readers.grid import find_table
from alphatune.member.data.table import Reading, Table, check_width
from alphatune.problems import gist, quoted

# Left to choose among all code pages, a detector reads a few Western accents as Baltic or Chinese.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
# Every line becomes a row, and only a cell that a short line lacks is null: `grid` decides what is data.
_VERBATIM = """header=false, comment='', quote='"', escape='"', null_padding=true, parallel=false"""
_SAMPLE_CHARACTERS = 200_000


def decode(origin: str, path: Path, encoding: str | None) -> tuple[str, str | None]:
    """The file's text, and its encoding if that was a guess."""
    if encoding:
        try:
            return path.read_text(encoding).removeprefix("\ufeff"), None
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{origin}: {gist(error)}. Check the member's `encoding`.") from None
    match = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{origin}: it is not text in UTF-8. Save it so, or set the member's `encoding`.")
    return str(match).removeprefix("\ufeff"), "cp1252" if match.encoding == "cp1252" else None


def read_delimited(origin: str, path: Path, reading: Reading) -> Table:
    text, guessed = decode(origin, path, reading.encoding)
    if not text.strip():
        raise InputError(f"{origin}: it is empty.")
    text = re.sub(r"\r+\n|\r", "\n", text).rstrip("\n\x1a") + "\n"
    given = reading.delimiter and _DELIMITER_NAMES.get(reading.delimiter.lower(), reading.delimiter)
    try:
        with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as reader:
            copy = Path(folder, "cells.csv")
            delimiter, width = _sniff(origin, reader, copy, text, given)
            grid = _cut(reader, copy, text, delimiter, width)
    except (duckdb.Error, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # Without one, it is DuckDB's, passed on by Arrow.
            raise
        raise InputError(
            f"{origin}: it cannot be read as a table ({_complaint(error)}). Look for an unclosed quote "
            "or a row with too many cells, or set the member's `delimiter`."
        ) from None
    if width == 1:
        _refuse_unclosed_quote(origin, text)
    if not given and delimiter == ",":
        _refuse_two_readings(origin, grid)
    return find_table(origin, grid, reading, delimiter=delimiter, guessed_encoding=guessed)


def _sniff(
    origin: str, reader: duckdb.DuckDBPyConnection, copy: Path, text: str, given: str | None
) -> tuple[str, int]:
    sample = text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    if sample.count('"') % 2:
        sample = text
    first_line = sample.partition("\n")[0]
    check_width(origin, max(map(first_line.count, ",;\t|")) + 1)
    copy.write_text(sample, "utf-8", newline="")
    query = f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar=true, {_VERBATIM}"
    arguments = [glob.escape(str(copy)), *([given] if given else [])]
    [(delimiter, width)] = reader.execute(query + (", delim=?)" if given else ")"), arguments).fetchall()
    return given or delimiter, width


def _cut(
    reader: duckdb.DuckDBPyConnection, copy: Path, text: str, delimiter: str, width: int
) -> pd.DataFrame:
    # The reader would skip empty lines, and messages would then give the wrong row numbers.
    copy.write_text(re.sub(r"(?m)^\n", " \n", text), "utf-8", newline="")
    columns = {f"c{position}": "VARCHAR" for position in range(width)}
    query = f"FROM read_csv(?, delim=?, columns=?, nullstr=?, auto_detect=false, skip=0, {_VERBATIM})"
    cells = pa.table(reader.sql(query, params=[glob.escape(str(copy)), delimiter, columns, "\x01"]))
    grid: pd.DataFrame = cells.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1))


def _refuse_unclosed_quote(origin: str, text: str) -> None:
    """An open quote makes every separator fail, and the reader then sees a single column."""
    for row, line in enumerate(text.split("\n"), start=1):
        if line.count('"') % 2:
            raise InputError(f"{origin}, row {row}: a quote is never closed. Close it or remove it.")


def _refuse_two_readings(origin: str, grid: pd.DataFrame) -> None:
    """Without a header, `1,5;2,5` is as good a row under commas as under semicolons."""
    for _, column in grid.iloc[-20:, :3].items():
        cells = column.dropna()
        if len(cells) and all(re.fullmatch(r"[0-9]+[;\t|][^ ]*", cell) for cell in cells):
            raise InputError(
                f"{origin}: commas cut it into cells such as {quoted(cells.iloc[0])}, so they may be "
                "decimal commas. Set the member's `delimiter`."
            )


def _complaint(error: Exception) -> str:
    line = re.search(r"CSV Error on Line: ([0-9]+)", str(error))
    return f"at row {line[1]}" if line else "no separator fits all its rows"
