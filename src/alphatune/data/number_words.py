"""The words that belong in a column of numbers: limits such as <0.5, infinities, and words for no value."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.data.numerals import LARGEST, Numerals, matching

NO_VALUE = frozenset(
    {"unknown", "unk", "not known", "not available", "not applicable", "not recorded", "not reported"}
    | {"not measured", "not done", "not tested", "no data", "pending", "refused", "declined", "-nan"}
    | {"nd", "n/d", "n.d.", "qns", "hemolyzed", "haemolysed"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
"""Among numbers or dates these are missing cells. Among categories they are values like any other."""

_SIGN = "(<=?|>=?|=<|=>|[≤≥]) ?"
_BELOW_ALL = "[−-](inf|infinity|∞)|< ?l?lo[dq]|bdl|bql|blq|not detected|undetectable"
_ABOVE_ALL = r"\+?(inf|infinity|∞)|> ?u?loq|tntc"
"""A result beyond a limit that is not stated counts as infinite, which tells it from every number."""


def values_of_words(words: NDArray[Any], decimal: str) -> NDArray[Any]:
    """The number for which each folded word stands, or NaN.

    A value beyond a limit lies half a step of its last digit beyond it: <0.5 is 0.45, and >200 is 200.5.
    """
    texts, values = pa.array(words, pa.large_string()), np.full(len(words), np.nan)
    values[matching(texts, _BELOW_ALL)], values[matching(texts, _ABOVE_ALL)] = -np.inf, np.inf
    limits = np.flatnonzero(matching(texts, rf"{_SIGN}.+|.*[0-9]\+"))
    if len(limits):
        bare = pc.replace_substring_regex(texts.take(limits), rf"^{_SIGN}|\+$", "")
        for index, limit in zip(limits, Numerals.read(bare).values(decimal).tolist(), strict=True):
            if abs(limit) <= LARGEST:
                side = 0 if "=" in words[index] else {"<": -1, ">": 1}.get(words[index][0], 0)
                values[index] = float(Decimal(repr(limit)) + side * _last_digit(limit) / 2)
    return values


def _last_digit(number: float) -> Decimal:
    return Decimal(1).scaleb(min(0, int(Decimal(repr(number)).normalize().as_tuple().exponent)))
