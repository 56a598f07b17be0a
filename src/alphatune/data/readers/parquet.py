"""Parquet files, and folders of them as Spark writes one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import pyarrow.parquet as pq

from alphatune.data.readers.memory import from_frame
from alphatune.data.table import Reading, Table, check_width, readable_as
from alphatune.errors import InputError

SUFFIXES = (".parquet", ".pq")


def read_parquet(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "Parquet"):
        parquet = pq.ParquetFile(file)
        check_width(origin, len(parquet.schema_arrow))
        return from_frame(origin, parquet.read(), reading)


def read_parquet_parts(origin: str, folder: Path, files: Sequence[Path], reading: Reading) -> Table:
    """A subfolder such as `year=2024` gives its rows a column."""
    from pyarrow.dataset import dataset  # It is slow to load, and seldom needed.

    with readable_as(origin, "one table in Parquet parts"):
        paths = [file.as_posix() for file in files]
        schemas = [pq.read_schema(path) for path in paths]
        if len({frozenset(schema.names) for schema in schemas}) > 1:
            raise InputError(f"{origin}: its Parquet files have different columns. Give one of them.")
        parts = dataset(paths, format="parquet", partitioning="hive", partition_base_dir=folder.as_posix())
        check_width(origin, len(parts.schema))
        return from_frame(origin, parts.to_table(), reading)
