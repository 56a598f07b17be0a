"""CSV and its relatives: which separator a file uses, and the table that it then holds."""

import re
from collections import Counter
from typing import IO

from alphatune.errors import InputError
from alphatune.member.data.readers.cutting import QUOTED, Lines, cut, sample, usual_width
from alphatune.member.data.readers.grid import TITLE_ROWS, find_table
from alphatune.member.data.readers.text import decode
from alphatune.member.data.readers.tidy import tidy_table
from alphatune.member.data.table import Reading, Table
from alphatune.problems import quoted
from alphatune.schema import fold

_SEPARATORS = ",;\t|"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_STAND_IN = "\x1f"
"""Arrow cuts at one ASCII character, so this one replaces any other separator."""


def read_delimited(origin: str, file: IO[bytes], reading: Reading) -> Table:
    text, guessed = decode(origin, file, reading.encoding)
    text = text.rstrip("\n\x1a") + "\n"
    if text.isspace():
        raise InputError(f"{origin}: it is empty.")
    given = reading.delimiter and _DELIMITER_NAMES.get(reading.delimiter.lower(), reading.delimiter)
    if given and set(given) & set('"\r\n\0'):
        raise InputError(f"{origin}: {given!r} cannot separate cells. Correct the member's `delimiter`.")
    delimiter = given or _likeliest_separator(text, reading)
    if delimiter == " ":
        lines = _cut_at_spaces(origin, text)
    elif len(delimiter.encode()) > 1:
        lines = cut(origin, _replaced(text, re.escape(delimiter), _STAND_IN), _STAND_IN)
    else:
        lines = cut(origin, text, delimiter)
    if not given and delimiter == ",":
        _refuse_two_readings(lines)
    details = {"delimiter": delimiter, "guessed_encoding": guessed}
    tidy = None if lines.odd else tidy_table(origin, lines.usual, reading, **details)
    return tidy or find_table(origin, lines.grid, reading, **details)


def _likeliest_separator(text: str, reading: Reading) -> str:
    """The separator that sets a known name apart, else that fits most lines, else that cuts most."""
    lines = sample(text)
    known = {fold(name) for name in (reading.label, *reading.features[:3])}

    def merit(separator: str) -> tuple[bool, int, int]:
        top = text[:100_000].split("\n", TITLE_ROWS)[:TITLE_ROWS]
        cells = (cell for line in top if separator in line for cell in line.split(separator))
        width, fitting = usual_width(lines, separator)
        return any(fold(cell.strip(' "')) in known for cell in cells), fitting, width

    if len(reading.features) == 1 and any(fold(line) == fold(reading.features[0]) for line in lines[:1]):
        return _STAND_IN  # A lone column has no separator, so a comma in it is a decimal comma or a word's.
    usable = [separator for separator in _SEPARATORS if usual_width(lines, separator)[1] > len(lines) / 10]
    if usable:
        return max(usable, key=merit) if usable[1:] else usable[0]
    widths = Counter(len(line.split()) for line in lines if line.count(" "))
    is_aligned = len(reading.features) != 1 and max(widths.values(), default=0) > 0.9 * len(lines)
    return " " if is_aligned else ","


def _cut_at_spaces(origin: str, text: str) -> Lines:
    """A run of spaces is one separator, unless only empty cells between single spaces make the rows even."""
    collapsed = re.sub(r"(?m)^ | $", "", _replaced(text, "[ \t]+", " "))
    lines = cut(origin, collapsed, " ")
    if collapsed == text or not lines.odd:
        return lines
    return min(lines, cut(origin, text, " "), key=lambda each: int(each.grid.iloc[:, -1].isna().sum()))


def _replaced(text: str, pattern: str, replacement: str) -> str:
    """The text with the pattern replaced wherever it is outside quotes."""
    pieces = re.split(f"({QUOTED})", text)
    pieces[::2] = [re.sub(pattern, replacement, piece) for piece in pieces[::2]]
    return "".join(pieces)


def _refuse_two_readings(lines: Lines) -> None:
    """Without a header, `1,5;2,5` is as good a row under commas as under semicolons."""
    if lines.odd:
        ends = [column.dropna().tolist() for _, column in lines.grid.iloc[-20:, :3].items()]
    else:
        ends = [column[-20:].to_pylist() for column in lines.usual.columns[:3]]
    for cells in ends:
        if cells and all(re.fullmatch(r"[0-9]+[;\t|][^ ]*", cell) for cell in cells):
            raise InputError(
                f"{lines.origin}: commas cut it into cells such as {quoted(cells[0])}, so they may be "
                "decimal commas. Set the member's `delimiter`."
            )
