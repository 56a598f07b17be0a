"""Reading a path of any supported format as a table."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data.readers.delimited import decode, read_delimited
from alphatune.member.data.readers.grid import find_table, header_row
from alphatune.member.data.readers.memory import from_arrays, from_frame
from alphatune.member.data.table import Reading, Table, check_width
from alphatune.problems import Problems, gist, listed, quoted
from alphatune.schema import fold

PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_REFUSED = (".pkl", ".pickle", ".pt", ".pth", ".joblib", ".npy", ".zip", ".gz", ".bz2", ".xz", ".zst")
_NOT_IMAGES = (".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini")
_SPLIT_FOLDERS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_INPUT_ARRAYS = ("x", "inputs", "features", "data", "images")
_LABEL_ARRAYS = ("y", "label", "labels", "target", "targets")


def read_path(origin: str, path: Path, reading: Reading) -> Table:
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            return _read_folder(origin, path, reading)
        if not path.is_file():
            raise InputError(f"{origin}: there is no such file or folder. Check the path.")
        if suffix in _REFUSED:
            raise InputError(
                f"{origin}: {suffix} files are not read. Unpack an archive, and save other data as CSV, "
                "Excel, Parquet, JSON Lines or NPZ."
            )
        return _READERS.get(suffix, read_delimited)(origin, path, reading)
    except OSError as error:
        raise InputError(f"{origin}: it cannot be read ({error.strerror or gist(error)}).") from None


@contextmanager
def _readable_as(origin: str, format: str) -> Iterator[None]:
    """Each library has exceptions of its own for a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{origin}: it cannot be read as {format} ({gist(error)}). Save it again.") from None


def _read_parquet(origin: str, path: Path, reading: Reading) -> Table:
    with _readable_as(origin, "Parquet"), path.open("rb") as file:
        parquet = pq.ParquetFile(file)
        check_width(origin, len(parquet.schema_arrow))
        frame = parquet.read().to_pandas()
    return from_frame(origin, frame, reading)


def _read_workbook(origin: str, path: Path, reading: Reading) -> Table:
    with _readable_as(origin, "a workbook"):
        book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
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


def _read_json_lines(origin: str, path: Path, reading: Reading) -> Table:
    text, guessed = decode(origin, path, reading.encoding)
    lines = dict(enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1))
    records = {row: _record(line) for row, line in lines.items() if line.strip()}
    problems = Problems()
    problems.add_rows(
        [row for row, record in records.items() if record is None],
        lambda row: (
            f"{origin}, row {row}: {quoted(lines[row])} is not a JSON object with distinct keys. "
            "Write one whole object on each line."
        ),
    )
    problems.refuse()
    frame = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    return Table.of(origin, frame.dropna(how="all") if reading.labelled else frame, guessed_encoding=guessed)


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line, object_pairs_hook=_distinct_keys)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _read_npz(origin: str, path: Path, reading: Reading) -> Table:
    return from_arrays(origin, *npz_arrays(origin, path, reading.label), reading)


def npz_arrays(origin: str, path: Path, label_name: str) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """The inputs, and the labels if there are any."""
    with _readable_as(origin, "NPZ without pickled objects"), np.load(path, allow_pickle=False) as archive:
        arrays = {fold(name): archive[name] for name in archive.files}
    label = next((name for name in (fold(label_name), *_LABEL_ARRAYS) if name in arrays), None)
    others = [name for name in arrays if name != label]
    inputs = others if len(others) == 1 else [name for name in others if name in _INPUT_ARRAYS]
    if len(inputs) != 1:
        raise InputError(
            f"{origin}: it holds {listed(map(quoted, arrays))}. Name the inputs `x` and the labels `y`."
        )
    return arrays[inputs[0]], arrays[label] if label else None


def _read_folder(origin: str, folder: Path, reading: Reading) -> Table:
    names = sorted(_image_names(folder))
    if not names:
        raise InputError(f"{origin}: there are no images in it. Put them in one subfolder for each class.")
    classes = [name.partition("/")[0] if "/" in name else None for name in names]
    if reading.labelled and {fold(name) for name in classes if name} & _SPLIT_FOLDERS > {"train"}:
        raise InputError(
            f"{origin}: its subfolders are splits, not classes. "
            "Point the member's `data`, `validation` and `test` at them."
        )
    frame = pd.DataFrame({"image file": [folder / name for name in names]}, index=names, dtype=object)
    return Table.of(origin, frame.assign(**{reading.label: pd.Series(classes, index=names, dtype=object)}))


def _image_names(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in files:
            if not name.startswith(".") and not name.lower().endswith(_NOT_IMAGES):
                yield Path(parent, name).relative_to(folder).as_posix()


_READERS = {
    **dict.fromkeys(_WORKBOOKS, _read_workbook),
    **dict.fromkeys(PARQUET, _read_parquet),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json_lines),
    ".npz": _read_npz,
}
