"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, spaces, per cent and currency."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.member.data.typed import EXACT

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_SHOWS_POINT = re.compile(r"\.(?![0-9]{3}(?![0-9]))|^-?0\.")
_USUAL_GAPS = ("", "NA", "?", "NULL", "null", "N/A")
_UNITS = "$€£¥₹%"
_DECORATIONS = (
    ("[−–]", "-"),
    (" ?[$€£¥₹] ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.*[0-9])-$", r"-\1"),
    # An exponent gives the very float that 0.123 gives, which dividing 12.3 by 100 does not.
    (" ?%$", "e-2"),
)


@dataclass(frozen=True, eq=False)
class Numerals:
    """Each text's value when the decimal mark is a point and when it is a comma; NaN where it has none."""

    point: NDArray[Any]
    comma: NDArray[Any]
    unit: str

    @staticmethod
    def read(texts: pa.Array) -> "Numerals":
        if not matching(texts, f".*([{_UNITS}(−–].*|[0-9]-)").any():
            return Numerals(_values(texts, ".", ","), _values(texts, ",", "."), "")
        bare = texts
        for pattern, replacement in _DECORATIONS:
            bare = pc.replace_substring_regex(bare, pattern, replacement)
        point, comma = _values(bare, ".", ","), _values(bare, ",", ".")
        numeric = texts.filter(~(np.isnan(point) & np.isnan(comma)))
        return Numerals(
            point, comma, "".join(sign for sign in _UNITS if matching(numeric, f".*[{sign}].*").any())
        )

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


def plain_numbers(texts: pa.Array) -> tuple[NDArray[Any], bool] | None:
    """A quick reading of a column that a program wrote, and whether it shows a decimal point.

    A gap is NaN. The result is None wherever `Numerals` could read a cell in another way.
    """
    first = [text for text in texts[:32].to_pylist() if text not in _USUAL_GAPS]
    if not first or not all(map(_PLAIN.fullmatch, first)):
        return None
    shows_point = any(map(_SHOWS_POINT.search, first))
    if not shows_point and pc.any(pc.match_substring(texts, ".")).as_py():
        return None
    if len(first) < 32 or (values := _cast(texts)) is None:
        gaps = pc.is_in(texts, pa.array(_USUAL_GAPS, texts.type))
        values = _cast(pc.if_else(gaps, None, texts))
    longest = 0 if shows_point else pc.max(pc.binary_length(texts)).as_py()
    if values is None or longest > 15 or (np.abs(values) >= EXACT).any():
        return None
    return values, shows_point


def _cast(texts: pa.Array) -> NDArray[Any] | None:
    try:
        return np.asarray(texts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def matching(texts: pa.Array, pattern: str) -> NDArray[Any]:
    """Arrow is called directly: through pandas, each call costs milliseconds, and tables can be wide."""
    return np.asarray(pc.match_substring_regex(texts, f"(?s)^(?:{pattern})$"), bool)


def _values(texts: pa.Array, decimal: str, thousands: str) -> NDArray[Any]:
    gap = f"[{thousands} '’]"
    grouped = f"[1-9][0-9]?(?:[0-9]?(?:{gap}[0-9]{{3}})*|(?:{gap}[0-9]{{2}})+){gap}[0-9]{{3}}"
    fraction = f"[{decimal}][0-9]"
    fits = matching(
        texts, f"[+-]?(?:(?:[0-9]+|{grouped})(?:{fraction}*)?|{fraction}+)(?:e[+-]?[0-9]{{1,3}})?"
    )
    plain = pc.replace_substring(pc.replace_substring_regex(texts.filter(fits), gap, ""), decimal, ".")
    values = np.full(len(texts), np.nan)
    values[fits] = np.asarray(plain.cast(pa.float64()))
    return values
