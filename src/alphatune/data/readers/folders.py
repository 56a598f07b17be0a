"""Folders: images in a subfolder for each class, or one table in parts."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from alphatune.data.readers import delta
from alphatune.data.readers.parquet import SUFFIXES, Part, read_parquet_parts
from alphatune.data.readers.text_parts import is_text_part, read_text_parts
from alphatune.data.splits import split_named
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.schema import fold, natural

_NOT_IMAGES = (".txt", ".md", ".csv", ".json", ".xml", ".db", ".ini")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SPLIT_ADVICE = "Point the member's `data`, `validation` and `test` at them."


def read_folder(origin: str, folder: Path, reading: Reading) -> Table:
    if (folder / delta.LOG).is_dir():
        return delta.read_delta(origin, folder, reading)
    names = sorted(_visible_files(folder))
    # Spark and Hadoop start the names of their own files and folders with an underscore.
    data = sorted((name for name in names if not re.search(r"(^|/)_[^/=]*(/|$)", name)), key=natural)
    if parts := [name for name in data if name.lower().endswith(SUFFIXES)]:
        _refuse_splits(origin, parts)
        _refuse_logged_files(origin, folder, names)
        return read_parquet_parts(origin, folder, [*map(_part, parts)], reading)
    if data and all(map(is_text_part, data)):
        _refuse_splits(origin, data)
        return read_text_parts(origin, folder, [*map(_part, data)], reading)
    return _read_images(origin, folder, [n for n in names if not n.lower().endswith(_NOT_IMAGES)], reading)


def _part(name: str) -> Part:
    """A subfolder such as `year=2024` gives its rows a column."""
    pairs = (map(unquote, step.split("=", 1)) for step in name.split("/")[:-1] if "=" in step)
    return Part(name, {key: None if value == _NULL_PARTITION else value for key, value in pairs})


def _refuse_logged_files(origin: str, folder: Path, names: Sequence[str]) -> None:
    """These tables keep the files of deleted rows, and only a log tells them from the others."""
    around = [folder.resolve(), *folder.resolve().parents]
    if any(f"/{delta.LOG}/" in name for name in names) or any(os.path.isdir(f / delta.LOG) for f in around):  # noqa: PTH112
        raise InputError(
            f"{origin}: its files belong to a Delta Lake table. Give the folder with {delta.LOG}."
        )
    is_iceberg = any(name.endswith(".metadata.json") for name in names) or (
        folder.name == "data" and any(folder.parent.glob("metadata/*.metadata.json"))
    )
    if is_iceberg or (folder / ".hoodie").is_dir():
        kind = "an Iceberg" if is_iceberg else "a Hudi"
        raise InputError(f"{origin}: it is {kind} table, whose log is not read. {delta.EXPORT_ADVICE}")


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
