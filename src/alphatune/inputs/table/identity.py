"""The parts by which a table's rows are told apart, which are its cells but for record numbers."""

from contextlib import suppress

import numpy as np

from alphatune.data.columns import Column
from alphatune.data.dates import DoubtfulDates
from alphatune.data.identity import Part, digests_of_words, named, part_of_cells, part_of_numbers
from alphatune.data.numerals import LARGEST
from alphatune.errors import InputError
from alphatune.inputs.table.reading import Columns


def parts(inputs: Columns) -> list[Part]:
    kept = (
        column
        for name, column in sorted(inputs.columns.items())
        if name in inputs.categorical or column.kind() not in ("identifier", "nested")
    )
    return [
        *(_part(column) for column in kept),
        *(
            Part(named(name, digests_of_words(text.texts))[text.codes], name=name)
            for name, text in inputs.texts.items()
        ),
    ]


def _part(column: Column) -> Part:
    """A code for a missing value counts as an empty cell."""
    if column.kind() in ("number", "date"):
        with suppress(InputError, DoubtfulDates):
            values = column.quantities(column.kind()).clip(-LARGEST, LARGEST)
            return part_of_numbers(
                column.name, np.round(values * 86_400) if column.kind() == "date" else values
            )
    return part_of_cells(column.name, column.cells)
