"""Money as whole minor units. No amount ever passes through a float."""

import math
import re
from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction

MAX_DIGITS = 15
PRECISE = Context(prec=50)
"""For `exp` and roots, the only steps of a settlement that a fraction cannot hold."""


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


def apportion(total: int, shares: Sequence[Fraction]) -> list[int]:
    """Split `total` by shares that sum to 1: largest remainder first, ties to the earlier place."""
    exact = [total * share for share in shares]
    parts = [math.floor(amount) for amount in exact]
    by_remainder = sorted(range(len(parts)), key=lambda i: parts[i] - exact[i])
    for i in by_remainder[: total - sum(parts)]:
        parts[i] += 1
    return parts


def as_recorded(number: float) -> Fraction:
    """The exact value of the shortest decimal that denotes `number`, which is what the ledger shows."""
    if not math.isfinite(number):
        raise ValueError(f"a benefit of {number} cannot be settled on")
    return Fraction(repr(float(number)))


def to_precise(number: Fraction) -> Decimal:
    return PRECISE.divide(number.numerator, number.denominator)
