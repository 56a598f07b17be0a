"""Parquet files, and folders of them as Spark writes one table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from alphatune.data.readers.memory import from_frame
from alphatune.data.table import Reading, Table, check_size, readable_as
from alphatune.errors import InputError
from alphatune.wording import quoted

SUFFIXES = (".parquet", ".pq")


@dataclass(frozen=True)
class Part:
    """One file of a table that a folder holds."""

    name: str
    """Its path from the folder."""
    partition: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The columns that the file leaves out, since all its rows have one value in them."""


def read_parquet(origin: str, file: IO[bytes], reading: Reading) -> Table:
    with readable_as(origin, "Parquet"):
        return from_frame(origin, _arrow_table(origin, file), reading)


def read_parquet_parts(
    origin: str, folder: Path, parts: Sequence[Part], reading: Reading, columns: Sequence[str] | None = None
) -> Table:
    """Where a log lists the table's `columns`, an older part may lack some or have others."""
    tables, rows = {}, 0
    for part in parts:
        with readable_as(f"{origin}, {part.name}", "Parquet"), (folder / part.name).open("rb") as file:
            table = _arrow_table(origin, file, rows)
        for name, value in part.partition.items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        unnamed = [name for name in table.column_names if re.fullmatch(r"__index_level_\d+__", name)]
        tables[part.name], rows = table.drop_columns(unnamed), rows + len(table)
    if columns is None:
        columns = next(iter(tables.values())).column_names
        check_same_columns(origin, {name: table.column_names for name, table in tables.items()})
    with readable_as(origin, "one table in Parquet parts"):
        return from_frame(
            origin, pa.table({name: _joined(origin, name, tables) for name in columns}), reading
        )


def check_same_columns(origin: str, columns: Mapping[str, Sequence[str]]) -> None:
    (first, usual), *others = columns.items()
    for name, own in others:
        if differing := sorted(set(own) ^ set(usual)):
            raise InputError(
                f"{origin}: its files have different columns. Only one of {first} and {name} has "
                f"{quoted(differing[0])}. Make them alike, or give one of them."
            )


def _arrow_table(origin: str, file: IO[bytes], earlier_rows: int = 0) -> pa.Table:
    # In nanoseconds, Spark's INT96 timestamps would wrap around outside the years 1677 to 2262.
    parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
    check_size(origin, earlier_rows + parquet.metadata.num_rows, len(parquet.schema_arrow))
    return parquet.read()


def _joined(origin: str, name: str, tables: Mapping[str, pa.Table]) -> pa.ChunkedArray:
    """One column through all the parts, in a type that holds the values of each."""
    filled = {
        file: table[name]
        for file, table in tables.items()
        if name in table.column_names and table[name].null_count < len(table)
    }
    first = next(iter(filled), "")
    wider = filled[first].type if filled else pa.null()
    try:
        for file in filled:
            wider = _wider(wider, filled[file].type)
        for file in filled:
            filled[file] = _cast(filled[file], wider)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        raise InputError(
            f"{origin}: column {quoted(name)} is {tables[file][name].type} in {file}, and no one type holds "
            f"that and the other files' values. It is {tables[first][name].type} in {first}. Make them alike."
        ) from None
    pieces = (
        filled[f].chunks if f in filled else [pa.nulls(len(table), wider)] for f, table in tables.items()
    )
    return pa.chunked_array([chunk for chunks in pieces for chunk in chunks], wider)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    both = [each.value_type if pa.types.is_dictionary(each) else each for each in (one, other)]
    if both[0] == both[1]:
        return both[0]
    if all(pa.types.is_date(each) or pa.types.is_timestamp(each) for each in both):
        return pa.timestamp("us", "UTC" if any(getattr(each, "tz", None) for each in both) else None)
    both = [pa.int8() if pa.types.is_boolean(each) else each for each in both]
    if all(map(_is_number, both)) and not all(map(pa.types.is_integer, both)):
        return pa.float64()
    schemas = [pa.schema({"column": each}) for each in both]
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _cast(column: pa.ChunkedArray, wider: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_float64(wider) and (pa.types.is_decimal(column.type) or pa.types.is_float32(column.type)):
        column = column.cast(pa.string())  # The digits keep 0.1 equal to the other parts' 0.1.
    return column.cast(wider, safe=not pa.types.is_timestamp(wider))
