"""A first look at members' files, to propose a task for them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from alphatune.data.cells import MISSING, Cells, read_cells
from alphatune.data.columns import Column
from alphatune.data.readers import read_source
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import form_of, reader_for
from alphatune.inputs.table.text import is_prose
from alphatune.problems import each
from alphatune.proposal.counts import is_quantity
from alphatune.schema import NO, YES, fold
from alphatune.tasks import KINDS
from alphatune.tasks.classification.labels import NO_LABEL, without_class_codes
from alphatune.terms.database import Source
from alphatune.wording import listed, quoted

FEW = 20
"""A label or a column of codes with at most this many values is taken for classes."""
_STRAY = 0.05


@dataclass(frozen=True)
class Survey:
    kind: str
    titles: dict[str, str]
    uneven: dict[str, str]
    """Columns that cannot be used as they stand, with the reason."""
    coded: tuple[str, ...]
    """Columns of codes that could be taken for quantities."""
    unlabelled: dict[str, int]
    """How many rows have each word or code that stands for no label."""
    prose: tuple[str, ...]
    """Columns that seem to hold free text."""
    unsigned: frozenset[str]
    """Columns and labels that hold no negative number."""
    columns: dict[str, Column]
    """The labels and the shared columns, with all the members' rows."""
    tables: dict[str, Table]
    """By member. They can stand for the files, which then need not be read again."""


def survey(files: Mapping[str, Source | Table], reading: Reading, text: Collection[str] = ()) -> Survey:
    """The columns in `text` are known to hold free text, and are not examined."""
    tables = each(lambda name: labelled_table(name, files[name], reading), files)
    is_table = all(reader_for(form_of(table)).reads_cells for table in tables)
    titles = {name: title for table in reversed(tables) for name, title in table.titles.items()}
    labels = [fold(label) for label in reading.labels]
    shared = [name for name in titles if name not in labels and all(name in table.titles for table in tables)]
    examined = [name for name in shared if is_table and name not in text]
    cells = read_cells(tables, [*labels, *examined], reading.decimal)
    every = {name: Column(name, cells[name], tables) for name in cells}
    columns = [column for name, column in every.items() if name not in labels]
    mixed = [column for column in columns if _is_mixed(column)]
    coded = [column.name for column in columns if _is_coded(column)]
    uneven = {
        name: "not in every file; or move it to its member's `private` or `baseline`"
        for name in titles
        if is_table and name not in (*cells, *text)
    }
    uneven |= {column.name: "mixes numbers and words" for column in mixed if column.name not in coded}
    kind = kind_of([cells[name] for name in labels], is_table)
    if is_table and len(labels) == 1 and KINDS[kind].has_classes and is_quantity(every[labels[0]], columns):
        kind = "regression"
    unlabelled: Counter[str] = Counter()
    for name in labels:
        for table in tables:
            unlabelled.update(_unlabelled(table, name, reading.decimal, KINDS[kind].has_classes))
    prose = tuple(column.name for column in columns if is_prose(column))
    return Survey(
        kind,
        titles,
        uneven,
        tuple(coded),
        unlabelled,
        prose,
        frozenset(name for name, each in every.items() if not (each.cells.numbers[~each.missing] < 0).any()),
        every,
        dict(zip(files, tables, strict=True)),
    )


def labelled_table(name: str, source: Source | Table, reading: Reading) -> Table:
    table = read_source(source, reading, f"member {name}")
    if absent := [label for label in reading.labels if fold(label) not in table.titles]:
        remedy = "Check the label, or give the names of the columns if there is no header."
        raise InputError(table.lacks(absent[0], "the label", remedy))
    return table


def _unlabelled(table: Table, name: str, decimal: str | None, has_classes: bool) -> dict[str, int]:
    """How many rows have each word or code for no label. A member finds its codes from its own rows."""
    column = Column(name, read_cells([table], [name], decimal)[name], [table])
    cells = (without_class_codes(column) if has_classes else column.without_codes()).cells
    codes, texts = column.cells.categories()
    is_blank = cells.spread([word in NO_LABEL for word in cells.words], False).astype(bool)
    return {texts[code]: int(rows) for code, rows in enumerate(np.bincount(codes[is_blank])) if rows}


def _is_mixed(column: Column) -> bool:
    """Whether some member has many words among its numbers.

    A few words are mistakes, and so is a member that has only words. Their owners should see them.
    """
    if column.kind() != "number" or not column.cells.has_words:
        return False
    ends = np.cumsum([len(table) for table in column.tables])[:-1]
    owned = zip(np.split(column.stray_words, ends), np.split(column.cells.codes < 0, ends), strict=True)
    return column.stray_words.mean() > _STRAY and any(w.any() and n.any() for w, n in owned)


def _is_coded(column: Column) -> bool:
    """Whether the numbers are codes such as 01025, or a few grades beside words such as "many"."""
    if column.kind() != "number" or not column.cells.has_words:
        return column.kind() == "category" and column.has_numeric_codes
    return column.stray_words.mean() > _STRAY and len(column.cells.categories()[1]) <= FEW


def kind_of(labels: Sequence[Cells], is_table: bool) -> str:
    if len(labels) > 1:
        return "multilabel" if all(_values(label) <= YES | NO for label in labels) else "regression"
    (label,) = labels
    numbers = label.numbers[~np.isnan(label.numbers)]
    distinct = np.unique(numbers)
    is_code = not (distinct % 1).any() and (not is_table or len(distinct) <= min(FEW, len(numbers) / 2))
    return "classification" if label.worded.sum() > len(numbers) or is_code else "regression"


def _values(cells: Cells) -> set[str]:
    return set(cells.categories()[1]) - MISSING


def holds_text_alone(files: Mapping[str, Source], reading: Reading) -> bool:
    """Whether the files have one column, of sentences. Beside any other, a label may have been forgotten."""
    with suppress(InputError):
        first = _text_tables(dict(list(files.items())[:1]), reading)
        return len(first[0].titles) == 1 and bool(_prose(first))
    return False


def text_and_others(files: Mapping[str, Source], reading: Reading, is_named: bool) -> tuple[str, list[str]]:
    """The title of the text's column, and those of the others. `reading.label` is the name to look for."""
    tables, name = _text_tables(files, reading), fold(reading.label)
    titles = {name: title for table in reversed(tables) for name, title in table.titles.items()}
    if not is_named and name not in titles:
        if len(found := _prose(tables)) != 1:
            columns = listed(map(quoted, titles.values()), 12)
            raise InputError(f"It is not clear which of {columns} is the text. Name it with --text.")
        name = found[0]
    if lacking := [table for table in tables if name not in table.titles]:
        raise InputError(*(table.lacks(name, "the text") for table in lacking))
    return titles.pop(name), list(titles.values())


def _text_tables(files: Mapping[str, Source], reading: Reading) -> list[Table]:
    how = replace(reading, features=(reading.label,), by_line=True)
    return each(lambda name: read_source(files[name], how, f"member {name}"), files)


def _prose(tables: list[Table]) -> list[str]:
    shared = [name for name in tables[0].titles if all(name in table.titles for table in tables)]
    cells = read_cells(tables, shared, ".")
    return [name for name in shared if is_prose(Column(name, cells[name], tables))]
