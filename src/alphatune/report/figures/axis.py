"""A linear axis that ends on round numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    ticks: dict[float, str]
    """Each tick's value and label, rising. The first and the last are the ends."""

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        low, high = min(self.ticks), max(self.ticks)
        return (value - low) / (high - low)


def spanning(values: Iterable[float], *, shares: bool = False) -> Axis:
    """With `shares` the labels are percentages."""
    found = list(values) or [0.0]
    low, high = min(found), max(found)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-12):
        low, high = (min(low, 0), max(high, 0)) if abs(low) > 1e-12 else (0, 1)
    step = round_step((high - low) / 5)
    # Without the allowance, a share of 1 + 1e-16 would add a tick at 120%.
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    return Axis({i * step: _label(i * step, shares) for i in range(first, last + 1)})


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20 and so on, at any power of ten, that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 5, 10, 20) if step * power >= least * (1 - 1e-9))


def _label(value: float, shares: bool) -> str:
    return f"{100 * value:z.7g}%" if shares else f"{value:z.7g}"
