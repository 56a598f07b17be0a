"""The parts by which a table's rows are told apart, which are its cells but for record numbers."""

from alphatune.data.identity import Part, digests_of_words, named, part_of_cells
from alphatune.inputs.table.reading import Columns


def parts(inputs: Columns) -> list[Part]:
    kept = (
        column
        for name, column in sorted(inputs.columns.items())
        if name in inputs.categorical or column.kind() not in ("identifier", "nested")
    )
    return [
        *(part_of_cells(column.name, column.cells) for column in kept),
        *(Part(named(name, digests_of_words(text.texts))[text.codes]) for name, text in inputs.texts.items()),
    ]
