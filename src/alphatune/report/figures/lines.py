"""Line charts. Series differ in dash as well as in colour, for print and for colour-blind readers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from alphatune.report.figures.axis import Axis, round_step, spanning

STYLES = 6
"""How many series the stylesheet can tell apart."""
_MOST_POINTS = 200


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
