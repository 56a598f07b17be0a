"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, spaces, per cent and currency."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

_UNITS = "$€£¥₹%"


@dataclass(frozen=True, eq=False)
class Numerals:
    """Each text's value when the decimal mark is a point and when it is a comma; NaN where it has none."""

    point: NDArray[Any]
    comma: NDArray[Any]
    unit: str

    @staticmethod
    def read(texts: "pd.Series[str]") -> "Numerals":
        decorated = texts[texts.str.contains(f"[{_UNITS}(−–]|-$").to_numpy(bool)]
        bare = texts.copy()
        bare[decorated.index] = _undecorated(decorated)
        point, comma = _values(bare, ".", ","), _values(bare, ",", ".")
        numeric = decorated[~(np.isnan(point) & np.isnan(comma))[decorated.index]]
        unit = "".join(sign for sign in _UNITS if numeric.str.contains(sign, regex=False).any())
        return Numerals(point, comma, unit)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text here can only be read with."""
        point, comma = ~np.isnan(self.point), ~np.isnan(self.comma)
        return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}

    @property
    def ambiguous(self) -> NDArray[Any]:
        return np.asarray(np.abs(self.point - self.comma) > 0)

    def values(self, mark: str) -> NDArray[Any]:
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


def _undecorated(texts: "pd.Series[str]") -> "pd.Series[str]":
    texts = texts.str.replace("[−–]", "-", regex=True).str.replace(r" ?[$€£¥₹] ?", "", regex=True)
    texts = texts.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    # An exponent gives the very float that 0.123 gives, which dividing 12.3 by 100 does not.
    return texts.str.replace(r" ?%$", "e-2", regex=True)


def _values(texts: "pd.Series[str]", decimal: str, thousands: str) -> NDArray[Any]:
    gap = f"[{thousands} '’]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}})"
    numeral = rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d{{1,3}})?"
    fits = texts.str.fullmatch(numeral).to_numpy(bool)
    plain = texts[fits].str.replace(gap, "", regex=True).str.replace(decimal, ".", regex=False)
    values = np.full(len(texts), np.nan)
    values[fits] = pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values
