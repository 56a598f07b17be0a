"""Line charts, and the axes that all figures share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

STYLES = 6
"""How many series the stylesheet can tell apart."""
_MOST_POINTS = 200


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


@dataclass(frozen=True)
class Series:
    label: str
    style: int | None
    """None for one of the grey crowd, which shares a line of the legend."""
    points: Mapping[int, float]
    intervals: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    marked: bool = False

    @property
    def thinned(self) -> list[tuple[int, float]]:
        """As many of the points as can be seen, with the last always among them."""
        points = sorted(self.points.items())
        return points[:: -max(1, math.ceil(len(points) / _MOST_POINTS))][::-1]


@dataclass(frozen=True)
class Chart:
    title: str
    across: str
    """What the horizontal axis counts."""
    x: Axis
    y: Axis
    series: Sequence[Series]


def by_round(title: str, series: Sequence[Series], rounds: int, *, shares: bool = False) -> Chart:
    step = int(round_step(max(1, rounds / 6)))
    inner = [t for t in range(step, rounds, step) if rounds - t >= step / 2]
    x = Axis({t: str(t) for t in sorted({1 if rounds > 1 else 0, *inner, rounds})})
    return Chart(title, "round", x, vertical(series, shares=shares, from_zero=shares), series)


def vertical(series: Sequence[Series], *, shares: bool, from_zero: bool) -> Axis:
    values = [value for one in series for value in one.points.values()]
    ends = [end for one in series for interval in one.intervals.values() for end in interval]
    return spanning([*values, *ends, *([0.0] if from_zero else [])], shares=shares)
