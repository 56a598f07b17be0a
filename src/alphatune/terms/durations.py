"""Lengths of time in the market file, such as "24h". They are kept as they were written."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec second seconds",
        60: "m min minute minutes",
        3_600: "h hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,6})?)([a-z]+)"
_LONGEST = 366 * _UNITS["d"]


def seconds_in(duration: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))


def _checked(value: object) -> str:
    """A bare number is refused, since 24 hours taken for 24 seconds would drop members that are there."""
    text = f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else str(value)
    text = "".join(text.lower().split())
    if not (re.fullmatch(f"(?:{_PART})+", text) and all(u in _UNITS for _, u in re.findall(_PART, text))):
        raise ValueError(
            f'should be a time with its unit, such as "90s", "30m", "24h" or "14d", not {value!r}'
        )
    if not 0 < seconds_in(text) <= _LONGEST:
        raise ValueError(f"should be above zero and at most a year, not {value!r}")
    return text


Duration = Annotated[str, BeforeValidator(_checked)]
