"""One table in several files of CSV or JSON Lines, as Spark, Hive and DuckDB write it."""

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from alphatune.data.readers.archives import OPENERS, open_file
from alphatune.data.readers.delimited import read_delimited
from alphatune.data.readers.parquet import Part, check_same_columns
from alphatune.data.readers.text import JSON_SUFFIXES, decode, read_json
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.schema import fold

_SUFFIX = rf"\.(csv|tsv|json|jsonl)({'|'.join(map(re.escape, OPENERS))})?"


def is_text_part(name: str) -> bool:
    return re.fullmatch(rf"((.*/)?part[-_.][^/]*|([^/]+=[^/]*/)+[^/]+){_SUFFIX}", name.lower()) is not None


def read_text_parts(origin: str, folder: Path, parts: Sequence[Part], reading: Reading) -> Table:
    """Each part is read by its own header, so their columns may be in any order."""
    tables: dict[Part, Table] = {}
    header, has_json = "", False
    for part in parts:
        where = f"{origin}, {part.name}"
        suffix, file = open_file(where, folder / part.name)
        with file:
            text = decode(where, file, reading).strip("\n")
        is_json = suffix in JSON_SUFFIXES
        has_json |= is_json
        if text and not (is_json or reading.columns):
            first_line = text.partition("\n")[0]
            header = header or first_line
            # A header is sometimes written only once, and a part may be a header alone.
            text = (
                text
                if len(_words(first_line) & _words(header)) > len(_words(header)) / 2
                else f"{header}\n{text}"
            )
            text = text if "\n" in text else ""
        if text.strip():
            delimiter = next((table.delimiter for table in tables.values()), reading.delimiter)
            own = replace(reading, encoding="utf-8", delimiter=delimiter)
            tables[part] = (read_json if is_json else read_delimited)(where, io.BytesIO(text.encode()), own)
    if not tables:
        raise InputError(f"{origin}: there are no rows of data.")
    if not has_json:  # JSON leaves out the keys of missing cells.
        check_same_columns(origin, {part.name: list(table.titles) for part, table in tables.items()})
    titles = {fold(name): name for part in tables for name in part.partition}
    titles |= {name: title for table in tables.values() for name, title in table.titles.items()}
    frame = pd.concat([_with_partition(table.frame, part) for part, table in tables.items()])
    frame = frame.rename(columns=titles).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Table.of(origin, frame, delimiter=next(iter(tables.values())).delimiter)


def _words(line: str) -> set[str]:
    return set(re.findall(r"\w+", fold(line)))


def _with_partition(frame: pd.DataFrame, part: Part) -> pd.DataFrame:
    added = {fold(name): value for name, value in part.partition.items() if fold(name) not in frame}
    return (
        pd.concat([frame, pd.DataFrame(added, frame.index, dtype="string[pyarrow]")], axis=1)
        if added
        else frame
    )
