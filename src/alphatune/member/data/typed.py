"""Cells that their format stores as numbers, and that are therefore never parsed as text."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

LARGEST = 1e30
EXACT = 10**15
"""A float cannot tell longer integers apart, so those are record numbers and stay words."""


def typed_numbers(column: "pd.Series[Any]", format_1: bool = False) -> NDArray[Any]:
    """The column's numbers, with NaN for every other cell. A duration is its seconds."""
    dtype = column.dtype
    if dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.abs(values) < (LARGEST if dtype.kind == "f" else EXACT), values, np.nan)
    if format_1 and dtype == np.dtype(object):
        return np.array([_number(cell) if isinstance(cell, int | float) else np.nan for cell in column])
    if format_1 or isinstance(dtype, pd.StringDtype) or dtype.kind in "bMU":
        return np.full(len(column), np.nan)
    if isinstance(dtype, pd.CategoricalDtype):
        return np.append(typed_numbers(dtype.categories.to_series()), np.nan)[column.cat.codes]
    return np.array([_number(cell) for cell in column], np.float64)


def is_single_precision(column: "pd.Series[Any]") -> bool:
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    return dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4


def as_written(number: float) -> float:
    """The shortest decimal that rounds to a 32-bit float, so that its 0.1 meets a text file's."""
    single = np.float32(number)
    return float(str(single)) if float(single) == number and not number.is_integer() else number


def _number(cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bool | np.timedelta64) or not isinstance(
        cell, int | float | Decimal | np.integer | np.floating
    ):
        return np.nan
    if isinstance(cell, int):
        return float(cell) if abs(cell) < EXACT else np.nan
    value = cell if isinstance(cell, float) else float(str(cell))
    return value if abs(value) < (LARGEST if isinstance(cell, float | np.floating) else EXACT) else np.nan
