"""A digest of every cell of a private member's rows, by which it knows them again in a later market.

The digests cover the columns that the terms ignore, and depend on no declaration. They stay at home, since
a cell with few possible values can be read back from its digest.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.identifiers import names_subject
from alphatune.data.identity import part_of_cells, part_of_numbers
from alphatune.data.roles import title_of, title_words
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.inputs.reading import reader_for
from alphatune.protocol.codec import Array
from alphatune.rows.division import holds_plain_cells
from alphatune.rows.member_data import MemberData
from alphatune.schema import fold
from alphatune.terms import TaskTerms

Role = Literal["input", "label", "identifier"]

EMPTY = part_of_numbers("", np.array([np.nan])).digests[0]
"""The digest of an empty cell."""

_POSITION = re.compile(r"(unnamed|index|idx|row|line)( (id|number|num|no|nr))?|")
"""The words of a title that numbers the lines of a file, and so starts again in the next file."""
_SHARED_BY_STRANGERS = re.compile("name|address")
_NEARLY_ALL = 0.98


class CellColumn(Frozen):
    role: Role
    digests: Array


class RowCells(Frozen):
    format: Literal[1] = 1
    rows: int
    columns: dict[str, CellColumn]

    def names(self, role: Role) -> set[str]:
        return {name for name, column in self.columns.items() if column.role == role}


def cells_of(data: MemberData, task: TaskTerms) -> RowCells:
    columns = {
        column.name: CellColumn(role=role, digests=part_of_cells("", column.cells).digests)
        for column in _plain_columns(data)
        if (role := _role(column, task))
    }
    if not reader_for(form := data.profile.form).reads_cells:
        columns |= {f"{form}:{p.name}": CellColumn(role="input", digests=p.digests) for p in data.input_parts}
    return RowCells(rows=sum(data.given.values()), columns=dict(sorted(columns.items())))


def _plain_columns(data: MemberData) -> Iterator[Column]:
    """A column that the market does not read may be unreadable, and is then passed over."""
    tables = data.tables
    for name in tables[0].titles:
        if all(name in table.titles and holds_plain_cells(table, name) for table in tables):
            with suppress(InputError):
                yield Column(name, read_cells(tables, [name], data.config.decimal)[name], tables)


def _role(column: Column, task: TaskTerms) -> Role | None:
    """It is None for a column that says nothing of its rows."""
    title = title_of(column)
    if column.name in map(fold, task.label_columns):
        return "label"
    if column.name in map(fold, filter(None, [task.group, task.id])):
        return "identifier"
    if column.kind() != "identifier":
        return "input"
    if _POSITION.fullmatch(words := " ".join(title_words(title))) and not column.cells.has_words:
        return None
    codes = column.cells.categories()[0][~column.cells.missing]
    is_unique = len(pd.unique(codes)) >= _NEARLY_ALL * len(codes) and not _SHARED_BY_STRANGERS.search(words)
    return "identifier" if is_unique or names_subject(title) else "input"
