"""Numbers as people write them: 1,234.5 and 1.234,5, with signs, spaces, per cent and currency."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_UNITS = "$€£¥₹%"
_DECORATIONS = (
    ("[−–]", "-"),
    (" ?[$€£¥₹] ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    ("^(.*[0-9])-$", r"-\1"),
    # An exponent gives the very float that 0.123 gives, which dividing 12.3 by 100 does not.
    (" ?%$", "e-2"),
)

LARGEST = 1e30
EXACT = 10**15
"""A float cannot tell longer integers apart, so those are record numbers and stay words."""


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
        return np.asarray((self.point > self.comma) | (self.point < self.comma))

    def values(self, mark: str) -> NDArray[Any]:
        first, second = (self.point, self.comma) if mark == "." else (self.comma, self.point)
        return np.where(np.isnan(first), second, first)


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
