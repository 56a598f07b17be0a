"""Text files that are not delimited: plain lines for a language model, and JSON."""

import json
import logging
import re
from typing import IO, Any

import pandas as pd
from bs4.dammit import EncodingDetector, UnicodeDammit

from alphatune.data.table import Reading, Table, check_size, readable_as
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.wording import gist, quoted

LINES_SUFFIX = ".txt"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def decode(origin: str, file: IO[bytes], reading: Reading) -> str:
    """The text with plain line ends.

    Under privacy the encoding is what the member or a byte-order mark states, or else UTF-8, since one row's
    bytes must not decide how another's are read.
    """
    content, encoding = file.read(), reading.encoding
    if reading.rows_apart and not encoding:
        encoding = EncodingDetector.strip_byte_order_mark(content)[1] or "utf-8"
    try:
        text = content.decode(encoding or "utf-8") if encoding or not content else _unicode(origin, content)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{origin}: {gist(error)}. Check the member's `encoding`.") from None
    text = text.removeprefix("\ufeff")
    return re.sub(r"\r+\n|\r", "\n", text) if "\r" in text else text


def _unicode(origin: str, content: bytes) -> str:
    """Bytes do not say which older encoding they are in, so the owner is shown how a word came out."""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text, assumed = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if not assumed.startswith("utf-") and (word := re.search(r"(?<![a-zA-Z])[a-zA-Z]*[^\0-\x7f]\w*", text)):
        logging.getLogger("alphatune").warning(
            "%s is not Unicode, and is read as %s, which gives %s. If that is garbled, set the member's "
            '`encoding` or give --encoding, such as "cp1251" for Cyrillic.',
            origin,
            assumed,
            quoted(word[0]),
        )
    return text


def read_lines(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text = decode(origin, file, reading)
    if not text.strip():
        raise InputError(f"{origin}: it is empty.")
    numbered = enumerate(text.rstrip().split("\n"), start=1)
    # Predictions must line up with the lines, the blank ones included.
    lines = {number: line for number, line in numbered if line.strip() or not reading.labelled}
    frame = pd.DataFrame({reading.label: pd.Series(lines, dtype=object)})
    return Table.of(origin, frame)


def read_json(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text = decode(origin, file, reading)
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
    check_size(origin, len(records), len(set().union(*filter(None, records.values()))))
    frame = pd.DataFrame(list(records.values()), index=list(records), dtype=object)
    return Table.of(origin, frame.dropna(how="all") if reading.labelled else frame)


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
