"""A first look at members' files for a language model: which of their columns is the text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from alphatune.errors import InputError
from alphatune.member.data.cells import read_cells
from alphatune.member.data.columns import Column
from alphatune.member.data.free_text.prose import is_prose
from alphatune.member.data.readers import read_source
from alphatune.member.data.table import Reading, Table
from alphatune.problems import each, listed, quoted
from alphatune.schema import fold


def holds_text_alone(files: Mapping[str, Path], reading: Reading) -> bool:
    """Whether the files have one column, of sentences. Beside any other, a label may have been forgotten."""
    with suppress(InputError):
        first = _tables(dict(list(files.items())[:1]), reading)
        return len(first[0].titles) == 1 and bool(_prose(first))
    return False


def text_and_others(files: Mapping[str, Path], reading: Reading, is_named: bool) -> tuple[str, list[str]]:
    """The title of the text's column, and those of the others. `reading.label` is the name to look for."""
    tables, name = _tables(files, reading), fold(reading.label)
    titles = {name: title for table in reversed(tables) for name, title in table.titles.items()}
    if not is_named and name not in titles:
        if len(found := _prose(tables)) != 1:
            columns = listed(map(quoted, titles.values()), 12)
            raise InputError(f"It is not clear which of {columns} is the text. Name it with --text.")
        name = found[0]
    if lacking := [table for table in tables if name not in table.titles]:
        raise InputError(*(table.lacks(name, "the text") for table in lacking))
    return titles.pop(name), list(titles.values())


def _tables(files: Mapping[str, Path], reading: Reading) -> list[Table]:
    how = replace(reading, features=(reading.label,), by_line=True)
    return each(lambda name: read_source(files[name], how, f"member {name}"), files)


def _prose(tables: list[Table]) -> list[str]:
    shared = [name for name in tables[0].titles if all(name in table.titles for table in tables)]
    cells = read_cells(tables, shared, ".")
    return [name for name in shared if is_prose(Column(name, cells[name], tables))]
