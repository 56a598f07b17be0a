"""Folders: images in a subfolder for each class, or one table in parts."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from alphatune.data.readers.delimited import read_delimited
from alphatune.data.readers.parquet import SUFFIXES, read_parquet_parts
from alphatune.data.splits import split_named
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.schema import fold, natural

_NOT_IMAGES = (".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini")
_SPLIT_ADVICE = "Point the member's `data`, `validation` and `test` at them."


def read_folder(origin: str, folder: Path, reading: Reading) -> Table:
    names = sorted(_visible_files(folder))
    # Spark and Hadoop start the names of their own files and folders with an underscore.
    data = [name for name in names if "/_" not in f"/{name}"]
    if parts := [name for name in data if name.lower().endswith(SUFFIXES)]:
        _refuse_splits(origin, parts)
        return read_parquet_parts(
            origin, folder, [folder / name for name in sorted(parts, key=natural)], reading
        )
    if data and all(re.fullmatch(r"part-.*\.csv", name) for name in data):
        text = b"\n".join((folder / name).read_bytes().rstrip(b"\r\n") for name in data)
        return read_delimited(origin, io.BytesIO(text), reading)
    return _read_images(origin, folder, [n for n in names if not n.lower().endswith(_NOT_IMAGES)], reading)


def _refuse_splits(origin: str, names: Sequence[str]) -> None:
    splits = {split_named(word) for name in names for word in re.split(r"[\W_]+", name)} - {None}
    if "train" in splits and len(splits) > 1:
        raise InputError(f"{origin}: its files are splits, not parts of one table. {_SPLIT_ADVICE}")


def _read_images(origin: str, folder: Path, names: list[str], reading: Reading) -> Table:
    if not names:
        raise InputError(
            f"{origin}: there are no images or Parquet files in it. "
            "Give the path of a file, or put images in one subfolder for each class."
        )
    classes = [name.partition("/")[0] if "/" in name else None for name in names]
    if reading.labelled and {fold(name) for name in classes if name and split_named(fold(name))} > {"train"}:
        raise InputError(f"{origin}: its subfolders are splits, not classes. {_SPLIT_ADVICE}")
    frame = pd.DataFrame({"image file": [folder / name for name in names]}, index=names, dtype=object)
    return Table.of(origin, frame.assign(**{reading.label: pd.Series(classes, index=names, dtype=object)}))


def _visible_files(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in files:
            if not name.startswith("."):
                yield Path(parent, name).relative_to(folder).as_posix()
