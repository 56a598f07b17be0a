"""Writing some rows of a source to a new file, in a format that reads back the same."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.member.data.readers import parquet
from alphatune.member.data.readers.files import open_file
from alphatune.member.data.readers.npz import npz_arrays
from alphatune.member.data.table import Table
from alphatune.schema import fold


@dataclass(frozen=True)
class Export:
    suffix: str
    write: Callable[[BinaryIO, NDArray[Any]], None]


def export_for(path: Path, table: Table, label: str, without: str | None = None) -> Export:
    """Text stays text and keeps its separator, which says how its decimals are to be read."""
    frame = table.frame.drop(columns=[fold(without)] if without else []).rename(columns=table.titles)
    if table.delimiter:
        return Export(".tsv" if table.delimiter == "\t" else ".csv", partial(_text, frame, table.delimiter))
    if path.is_dir():
        return Export(".parquet", partial(_parquet, frame, isinstance(frame.iloc[0, 0], Path)))
    suffix, file = open_file(table.origin, path)
    with file:
        if suffix == ".npz":
            return Export(".npz", partial(_npz, npz_arrays(table.origin, file, label)))
    if suffix in (*parquet.SUFFIXES, ".feather"):
        return Export(".parquet", partial(_parquet, frame, False))
    # Only JSON lets one column hold both numbers and words, as a worksheet's may.
    return Export(".jsonl", partial(_json_lines, frame))


def _text(frame: pd.DataFrame, delimiter: str, file: BinaryIO, rows: NDArray[Any]) -> None:
    frame.iloc[rows].to_csv(file, sep=delimiter[0], index=False, lineterminator="\n")


def _parquet(frame: pd.DataFrame, has_image_files: bool, file: BinaryIO, rows: NDArray[Any]) -> None:
    part = frame.iloc[rows]
    if has_image_files:
        images = [{"bytes": path.read_bytes(), "path": name} for name, path in part.iloc[:, 0].items()]
        part = part.iloc[:, 1:].assign(image=pd.Series(images, part.index))
    part.to_parquet(file, index=False)


def _npz(arrays: tuple[Any, Any], file: BinaryIO, rows: NDArray[Any]) -> None:
    np.savez_compressed(file, x=arrays[0][rows], y=arrays[1][rows])


def _json_lines(frame: pd.DataFrame, file: BinaryIO, rows: NDArray[Any]) -> None:
    part = frame.iloc[rows]
    for record in part.astype(object).where(part.notna(), None).to_dict("records"):
        file.write(json.dumps(record, default=str).encode() + b"\n")
