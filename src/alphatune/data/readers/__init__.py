"""Reading a source of any format as a `Table`, and the table of file formats by suffix."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from alphatune.data.readers import text
from alphatune.data.readers.archives import OPENERS
from alphatune.data.readers.archives import open_file as open_file
from alphatune.data.readers.databases import read_database
from alphatune.data.readers.delimited import read_delimited
from alphatune.data.readers.folders import read_folder
from alphatune.data.readers.memory import from_frame, read_object
from alphatune.data.readers.npz import read_npz
from alphatune.data.readers.parquet import SUFFIXES, read_parquet
from alphatune.data.readers.statistical import FORMATS as STATISTICAL
from alphatune.data.readers.statistical import read_statistical
from alphatune.data.readers.text import read_json
from alphatune.data.readers.workbooks import read_workbook
from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.terms.database import SQLITE_SUFFIXES, Database, as_source, is_database
from alphatune.wording import gist

Reader = Callable[[str, IO[bytes], Reading], Table]


def read_source(source: Any, reading: Reading, owner: str = "", role: str = "data") -> Table:
    """Messages name the owner, and the path or else the role that the source plays."""
    prefix = f"{owner}, " if owner else ""
    source = as_source(source)
    if isinstance(source, Table):  # `init` has read it already
        table = source
    elif isinstance(source, Database):
        table = read_database(f"{prefix}{source}", source, reading)
    elif isinstance(source, Path):
        table = read_path(f"{prefix}{source}", source, reading)
    else:
        table = read_object(f"{prefix}{role}", source, reading)
    return table.as_declared(reading)


def _read_feather(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "Feather"):
        return from_frame(origin, pa.ipc.open_file(file).read_all(), reading)


READERS: dict[str, Reader] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys(SUFFIXES, read_parquet),
    **dict.fromkeys(text.JSON_SUFFIXES, read_json),
    **{suffix: partial(read_statistical, suffix) for suffix in STATISTICAL},
    ".feather": _read_feather,
    ".npz": read_npz,
}
_ARCHIVES = (*OPENERS, ".tar", ".tgz", ".7z", ".rar")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
_UNREAD = (".npy", ".h5", ".hdf5", ".mat", ".rds", ".rdata", ".sas7bcat", ".mdb", ".accdb", ".duckdb")


def read_path(origin: str, path: Path, reading: Reading) -> Table:
    try:
        if path.is_dir():
            return read_folder(origin, path, reading)
        if not path.is_file():
            raise InputError(f"{origin}: there is no such file or folder. Check the path.")
        if is_database(path):
            return read_database(origin, Database(None, file=path), reading)
        suffix, file = open_file(origin, path)
        with file:
            is_plain = reading.by_line and suffix == text.LINES_SUFFIX
            return (text.read_lines if is_plain else _reader(origin, suffix))(origin, file, reading)
    except OSError as error:
        raise InputError(f"{origin}: it cannot be read ({error.strerror or gist(error)}).") from None


def _reader(origin: str, suffix: str) -> Reader:
    if suffix in _ARCHIVES:
        raise InputError(f"{origin}: {suffix} archives are not read. Unpack it, and give the data inside.")
    if suffix in SQLITE_SUFFIXES:
        raise InputError(f"{origin}: a compressed database is not read. Unpack it.")
    if suffix in (*_PICKLES, *_UNREAD):
        raise InputError(
            f"{origin}: {suffix} files are not read. Save the data as CSV, Excel, Parquet, JSON Lines or NPZ."
        )
    return READERS.get(suffix, read_delimited)
