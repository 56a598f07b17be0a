"""The groups of rows, such as one patient's visits, that must stay in one split."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.member.data.columns import Column
from alphatune.member.data.table import cell_at
from alphatune.problems import Problems


def read_groups(column: Column) -> NDArray[Any]:
    """A number for each row's group. No group may appear in two of the member's sources."""
    groups = pd.factorize(column.cells.categories()[0])[0]
    source = np.repeat(np.arange(len(column.tables)), [len(table) for table in column.tables])
    first_source = source[np.unique(groups, return_index=True)[1]]
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(column.cells.missing),
        lambda row: f"{cell_at(column.tables, row, column.name)}, so the row has no group. Fill it in.",
    )
    problems.add_rows(
        np.flatnonzero((source != first_source[groups]) & ~column.cells.missing),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, a group that is also in "
            f"{column.tables[first_source[groups[row]]].origin}. Keep all its rows in one of them."
        ),
    )
    problems.refuse()
    return groups
