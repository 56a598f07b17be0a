"""The thresholds by which a member's own model predicts. They are stored in its file, and never sent."""

from typing import Annotated

from pydantic import Field

from alphatune.frozen import Frozen

Share = Annotated[float, Field(ge=0, le=1)]


class Point(Frozen):
    """A threshold, and what it gave on the member's validation rows."""

    threshold: Share
    recall: Share
    precision: Share

    @property
    def f1(self) -> float:
        return 2 * self.recall * self.precision / (self.recall + self.precision or 1)


Curve = Annotated[tuple[Point, ...], Field(min_length=1)]
"""The thresholds that are worth having, with recall rising and precision falling."""


class Aim(Frozen):
    """The least recall, or the least precision, that a member wants."""

    recall: Share | None = None
    precision: Share | None = None

    @property
    def is_set(self) -> bool:
        return self.recall is not None or self.precision is not None

    def is_met_by(self, point: Point) -> bool:
        return point.recall >= (self.recall or 0) and point.precision >= (self.precision or 0)

    def point_on(self, curve: Curve) -> Point:
        """The best point that meets the aim, or else the most precise. With no aim it has the best F1."""
        meeting = [point for point in curve if self.is_met_by(point)] or curve[:1]
        if not self.is_set:
            return max(meeting, key=lambda point: point.f1)
        return meeting[0] if self.recall is not None else meeting[-1]


class Decision(Frozen):
    """One threshold and one curve for the positive class, or for each of several labels."""

    thresholds: tuple[Share, ...]
    """A row is flagged when its probability is at least this."""
    curves: tuple[Curve, ...]
    aim: Aim = Aim()
