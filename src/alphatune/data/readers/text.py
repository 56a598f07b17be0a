"""Text files that are not delimited: plain lines for a language model, and JSON."""

import json
import re
from typing import IO, Any

import pandas as pd
from bs4 import UnicodeDammit

from alphatune.data.table import Reading, Table, readable_as
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.wording import gist, quoted

LINES_SUFFIX = ".txt"


def decode(origin: str, file: IO[bytes], encoding: str | None) -> tuple[str, str | None]:
    """The text with plain line ends, and its encoding if that is an assumption."""
    try:
        if encoding:
            return _plain_lines(file.read().decode(encoding).removeprefix("\ufeff")), None
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{origin}: {gist(error)}. Check the member's `encoding`.") from None
    if not (content := file.read()):
        raise InputError(f"{origin}: it is empty.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, found = decoded.unicode_markup or "", decoded.original_encoding or ""
    if not found.startswith(("utf-", "cp1252")) or decoded.contains_replacement_characters or "\0" in text:
        raise InputError(f"{origin}: it is not text in UTF-8. Save it so, or set the member's `encoding`.")
    return _plain_lines(text), None if found.startswith("utf-") else found


def _plain_lines(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def read_lines(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text, guessed = decode(origin, file, reading.encoding)
    numbered = enumerate(text.rstrip().split("\n"), start=1)
    # Predictions must line up with the lines, the blank ones included.
    lines = {number: line for number, line in numbered if line.strip() or not reading.labelled}
    frame = pd.DataFrame({reading.label: pd.Series(lines, dtype=object)})
    return Table.of(origin, frame, guessed_encoding=guessed)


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
