"""What is usual in one column of a member's training rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.inputs.magnitudes import usual_magnitudes, usual_step
from alphatune.inputs.table.text import TextColumn
from alphatune.schema import ColumnProfile
from alphatune.schema.usual import Usual

OFTEN = 0.25
"""A model that saw this share of a member's cells empty or rare has learnt what such a cell means."""


def usual_in(
    column: Column, view: ColumnProfile, train: NDArray[Any], groups: NDArray[Any] | None = None
) -> Usual:
    """What is usual in the training rows of a column whose profile is `view`."""
    is_missing, magnitudes, step, rare = column.missing[train], None, None, 0
    if view.kind == "number":
        values = column.quantities("number")[train]
        is_missing = np.isnan(values)
        magnitudes = usual_magnitudes(values, None if groups is None else groups[train])
        step = usual_step(values)
    elif view.kind in ("category", "text"):
        rare = int(np.count_nonzero(is_unknown(column, view.categories)[train]))
    empty = np.count_nonzero(is_missing)
    return Usual(
        magnitudes=magnitudes,
        step=step,
        is_often_empty=bool(empty >= OFTEN * len(train)),
        is_often_rare=bool(rare > OFTEN * (len(train) - empty)),
    )


def usual_in_text(column: TextColumn, train: NDArray[Any]) -> Usual:
    return Usual(is_often_empty=bool(is_blank(column)[train].mean() >= OFTEN))


def is_blank(column: TextColumn) -> NDArray[Any]:
    return np.asarray(np.array([not text for text in column.texts])[column.codes])


def is_unknown(column: Column, categories: tuple[str, ...]) -> NDArray[Any]:
    """A mask of the cells that hold a value, and none of these categories."""
    (codes, texts), known = column.cells.categories(), set(categories)
    return np.asarray(np.array([text not in known for text in texts], bool)[codes] & ~column.cells.missing)
