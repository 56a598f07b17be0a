"""JSON: one object on each line, or one list of objects."""

import json
from typing import IO, Any

import pandas as pd

from alphatune.errors import InputError
from alphatune.member.data.readers.text import decode
from alphatune.member.data.table import Reading, Table, readable_as
from alphatune.problems import Problems, quoted


def read_json(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text, guessed = decode(origin, file, reading.encoding)
    if text.lstrip().startswith("["):
        with readable_as(origin, "a JSON list of objects"):
            rows = dict(enumerate(json.loads(text, object_pairs_hook=_distinct_keys), start=1))
        records = {row: item if isinstance(item, dict) else None for row, item in rows.items()}
    else:
        rows = {row: line for row, line in enumerate(text.split("\n"), start=1) if line.strip()}
        records = {row: _record(line) for row, line in rows.items()}
    problems = Problems()
    problems.add_rows(
        [row for row, record in records.items() if record is None],
        lambda row: (
            f"{origin}, row {row}: {quoted(rows[row])} is not a JSON object with distinct keys. "
            "Write one whole object on each line, or one list of objects."
        ),
    )
    problems.refuse()
    if len(records) == 1 and all(
        isinstance(v, dict | list) for r in records.values() for v in (r or {}).values()
    ):
        raise InputError(f'{origin}: it is one object, not one for each row. Save it with orient="records".')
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
