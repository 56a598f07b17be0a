"""Choosing between the two readings of a number such as 1.750 or 1,750."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alphatune.data.numerals import Numerals, matching
from alphatune.schema import Notation

_POINT_CURRENCIES = "$£¥₹"
"""The currencies whose amounts are seldom written with a decimal comma."""


def customary_mark(numerals: Numerals, texts: pa.Array, delimiter: str | None) -> set[str]:
    """The decimal mark of a member's column, in a file in which no cell shows one.

    Where commas separate the cells, 1.234 has a decimal point. So has 1,234 as a sum of money, or beside 980.
    """
    has_comma = _has_comma(numerals)
    separates = delimiter in (",", None)
    if (numerals.ambiguous & ~has_comma).any():
        return {"."} if separates and not has_comma.any() else set()
    is_money = numerals.unit and (
        numerals.unit in _POINT_CURRENCIES
        or (separates and numerals.unit == "€" and (numerals.point[has_comma] >= 10_000).any())
    )
    return {"."} if is_money or (separates and matching(texts, "[1-9][0-9][0-9]").any()) else set()


def agreed_values(
    numerals: Numerals, texts: pa.Array, notation: Notation, shown: Collection[str], delimiter: str | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each new text's value as the members would mean it, and a mask of the texts that stay in doubt.

    The marks that the new file has `shown` never change a value. They put in doubt what they contradict.
    """
    if not numerals.ambiguous.any():
        return numerals.values("."), numerals.ambiguous
    usual = "." if not notation.decimal and delimiter != ";" else ""
    of_point, of_comma = notation.decimal_mark_of(".") or usual, notation.decimal_mark_of(",") or ""
    is_money = matching(texts, f".*[{_POINT_CURRENCIES}].*")
    marks = np.where(_has_comma(numerals), np.where(is_money, of_comma or ".", of_comma), of_point)
    is_sound = np.isin(marks, [mark for mark in ".," if set(shown) <= {mark}])
    return np.where(marks == ",", numerals.values(","), numerals.values(".")), numerals.ambiguous & ~is_sound


def _has_comma(numerals: Numerals) -> NDArray[Any]:
    """A mask of the texts with two readings whose symbol is a comma."""
    return np.asarray(np.abs(numerals.point) > np.abs(numerals.comma))
