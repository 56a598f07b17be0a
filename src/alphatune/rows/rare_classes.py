"""Keeping a label of only a few rows or groups at home, since it may be a remark that names somebody."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.statistics import enough_witnesses, witnesses
from alphatune.data.table import Table, locate
from alphatune.problems import first_rows
from alphatune.schema import COMMON, NO, YES, Schema, fold
from alphatune.schema.spelling import class_finder


@dataclass(frozen=True, eq=False)
class RareClasses:
    """A member trains on such a class only if another member, or the terms, have made it public."""

    column: Column
    rows: Mapping[str, NDArray[Any]]
    """The rows of each class that is not disclosed."""

    @staticmethod
    def among(column: Column, names: list[str], classes: NDArray[Any], units: NDArray[Any]) -> "RareClasses":
        """`classes` has each row's index into `names`. Rows of one of the `units` are one witness.

        A yes, a no and a number that continues the numbering of the classes say nothing about anybody.
        """
        held = witnesses(classes, len(names), np.arange(len(classes)), units)
        is_common = (held >= enough_witnesses(units)) & (np.bincount(classes, minlength=len(names)) >= COMMON)
        common = {name for name, is_so in zip(names, is_common, strict=True) if is_so}
        numbers = {name: int(name) for name in names if name.isascii() and name.isdigit() and len(name) < 6}
        highest = max([len(names), *(number + 1 for name, number in numbers.items() if name in common)])
        are_indices = column.tables[0].tensors is not None
        plain = {name for name, number in numbers.items() if number <= highest or are_indices}
        return RareClasses(
            column,
            {
                name: np.flatnonzero(classes == index)
                for index, name in enumerate(names)
                if name not in common and name not in plain and fold(name) not in YES | NO
            },
        )

    def problems(self, schema: Schema) -> list[str]:
        """These go to the operator too, so they name the row and never its label."""
        index_of = class_finder(schema.classes)
        strays = [row for name, rows in self.rows.items() if index_of(name) is None for row in rows]
        return first_rows(
            sorted(strays),
            lambda row: (
                f"{Table.place(*locate(self.column.tables, row))}: its label is none of the agreed classes, "
                f"and is not disclosed, since fewer than {COMMON} rows or groups have it. Correct it, or "
                "list all the classes in `task.classes`."
            ),
        )
