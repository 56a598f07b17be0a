"""A first look at members' files, to propose a task for them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from alphatune.errors import InputError
from alphatune.member.data.cells import MISSING, read_cells
from alphatune.member.data.columns import Column
from alphatune.member.data.forms import FORMS, form_of
from alphatune.member.data.free_text.prose import is_prose
from alphatune.member.data.guessing import FEW, event_among, is_time, kind_of
from alphatune.member.data.identifiers import names_subject
from alphatune.member.data.kinds.classes import NO_LABEL
from alphatune.member.data.readers import read_source
from alphatune.member.data.table import Reading, Table
from alphatune.problems import each
from alphatune.schema import Kind, fold


@dataclass(frozen=True)
class Survey:
    kind: Kind
    titles: dict[str, str]
    uneven: dict[str, str]
    """Columns that cannot be used as they stand, with the reason."""
    coded: tuple[str, ...]
    """Columns of codes, some of them numbers and some not."""
    repeating: tuple[str, ...]
    """Identifiers that recur, and so may name a group. Those that name people come first."""
    unlabelled: dict[str, int]
    """How many rows have each word that stands for no label."""
    event: str | None
    """The column that seems to say whether an event was seen, if the label is a time."""
    prose: tuple[str, ...]
    """Columns that seem to hold free text."""
    unsigned: frozenset[str]
    """Columns and labels that hold no negative number."""
    tables: dict[str, Table]
    """By member. They can stand for the files, which then need not be read again."""


def survey(files: Mapping[str, Path | Table], reading: Reading, text: Collection[str] = ()) -> Survey:
    """The columns in `text` are known to hold free text, and are not examined."""
    tables = each(lambda name: labelled_table(name, files[name], reading), files)
    is_table = all(FORMS[form_of(table)].reads_cells for table in tables)
    titles = {name: title for table in reversed(tables) for name, title in table.titles.items()}
    labels = [fold(label) for label in reading.labels]
    shared = [name for name in titles if name not in labels and all(name in table.titles for table in tables)]
    examined = [name for name in shared if is_table and name not in text]
    cells = read_cells(tables, [*labels, *examined], reading.decimal)
    columns = [Column(name, cells[name], tables) for name in cells if name not in labels]
    mixed = [column for column in columns if _is_mixed(column)]
    coded = [column.name for column in mixed if len(column.cells.categories()[1]) <= FEW]
    coded += [column.name for column in columns if column.name not in coded and _is_coded(column)]
    uneven = {name: "not in every file" for name in titles if is_table and name not in (*cells, *text)}
    uneven |= {column.name: "mixes numbers and words" for column in mixed if column.name not in coded}
    repeating = [column.name for column in columns if _is_repeating_identifier(column)]
    repeating.sort(key=lambda name: not names_subject(titles[name]))
    unlabelled: Counter[str] = Counter()
    for label in (cells[name] for name in labels):
        blanks = {word: code for code, word in enumerate(label.words) if word in NO_LABEL}
        unlabelled.update({word: int((label.codes == code).sum()) for word, code in blanks.items()})
    event = event_among({titles[column.name]: column.cells for column in columns})
    event = event if len(labels) == 1 and is_time(titles[labels[0]], cells[labels[0]]) else None
    kind = kind_of([cells[name] for name in labels], is_table)
    prose = tuple(column.name for column in columns if is_prose(column))
    return Survey(
        kind,
        titles,
        uneven,
        tuple(coded),
        tuple(repeating),
        unlabelled,
        event,
        prose,
        frozenset(name for name in cells if not (cells[name].numbers < 0).any()),
        dict(zip(files, tables, strict=True)),
    )


def labelled_table(name: str, source: Path | Table, reading: Reading) -> Table:
    table = read_source(source, reading, f"member {name}")
    if absent := [label for label in reading.labels if fold(label) not in table.titles]:
        remedy = "Check the label, or give the names of the columns if there is no header."
        raise InputError(table.lacks(absent[0], "the label", remedy))
    return table


def _is_mixed(column: Column) -> bool:
    """A few words among numbers are mistakes, which the owner should see and not have hidden."""
    return bool(column.kind() == "number" and column.cells.worded.mean() > 0.05)


def _is_coded(column: Column) -> bool:
    """Whether the words among the numbers are codes such as V12 or E849.0, and not mistakes such as 12kg."""
    words = set(column.cells.words) - MISSING
    is_code = [re.fullmatch(r"[a-z]{1,3}-?[0-9][0-9a-z.]*", word) for word in words]
    return column.kind() == "number" and all(is_code) and column.cells.worded.sum() > 1


def _is_repeating_identifier(column: Column) -> bool:
    if column.kind() != "identifier" or column.cells.missing.any():
        return False
    codes, values = column.cells.categories()
    return FEW <= len(values) <= len(codes) * 0.8
