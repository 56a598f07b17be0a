"""Money as whole minor units. No amount ever passes through a float."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_DIGITS = 15
_FLOAT_DIGITS = 17
PRECISE = Context(prec=50)
"""For `exp` and roots, the only steps of a settlement that a fraction cannot hold."""

Amounts = NDArray[Any]
"""An array of Python's integers, which no size overflows. Only an estimate of a payment holds floats."""


@contextmanager
def exactly() -> Iterator[None]:
    """Even `abs` rounds a `Decimal` to the calling program's precision. Within this, no amount is rounded."""
    with localcontext(PRECISE):
        yield


def parse(amount: object, decimals: int) -> int:
    """The minor units in an amount given as text, an integer or a `Decimal`."""
    example = format_units(1250 * 10**decimals, decimals)
    if isinstance(amount, float):
        raise ValueError(f'{amount!r} is a float, which cannot hold money exactly; write it as "{example}"')
    text = str(amount).strip()
    match = re.fullmatch(rf"([0-9]{{1,{MAX_DIGITS}}})(?:\.([0-9]+))?", text)
    # Extra decimals are refused even when they are zeros: "1.000" is a thousand in much of the world.
    if not match or len(match[2] or "") > decimals:
        raise ValueError(
            f'"{text}" is not an amount: write up to {MAX_DIGITS} digits with no sign or thousands '
            f'separator and at most {decimals} decimals after a point, such as "{example}"'
        )
    return int(match[1] + (match[2] or "").ljust(decimals, "0"))


def to_decimal(units: int, decimals: int) -> Decimal:
    return Decimal(units).scaleb(-decimals, PRECISE)


def format_units(units: int, decimals: int) -> str:
    return f"{to_decimal(units, decimals):f}"


def units_in(written: str) -> int:
    """The inverse of `format_units`."""
    return int(written.replace(".", ""))


def apportion(total: int, weights: Sequence[int | Fraction]) -> list[int]:
    """Split `total` in proportion to the weights: largest remainder first, ties to the lower index."""
    return list(apportioned(total, np.array(weights, object)))


def apportioned(total: int, weights: Amounts) -> Amounts:
    """`apportion`, from one array to another."""
    scaled, whole = total * weights, weights.sum()
    parts: Amounts = scaled // whole
    parts[np.argsort(parts * whole - scaled, kind="stable")[: max(0, int(total - parts.sum()))]] += 1
    return parts


def as_recorded(number: float) -> Fraction:
    """The exact value of the shortest decimal that denotes `number`, which is what the ledger shows."""
    (whole,), unit = as_whole_numbers([number])
    return Fraction(whole, unit)


def as_whole_numbers(numbers: Sequence[float]) -> tuple[list[int], int]:
    """The values that `as_recorded` gives, as numerators and the power of ten that is their denominator."""
    for number in filterfalse(math.isfinite, numbers):
        raise ValueError(f"a benefit of {number} cannot be settled on")
    smallest = Decimal.from_float(float(min(filter(None, map(abs, numbers)), default=1)))
    places = max(0, _FLOAT_DIGITS - smallest.adjusted())
    shift = Decimal(places)
    return [int(Decimal(repr(float(x))).scaleb(shift, PRECISE)) if x else 0 for x in numbers], 10**places


def to_precise(number: Fraction) -> Decimal:
    return PRECISE.divide(number.numerator, number.denominator)
