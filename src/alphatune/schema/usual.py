"""What is usual in the members' inputs. By it, `predict` tells a file that does not fit the model."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from alphatune.frozen import Frozen, unless_default

_Magnitude = Annotated[float, Field(gt=0)]


class Usual(Frozen):
    """What is usual in one column, or in the rows of an array, at one member or at any of them."""

    magnitudes: tuple[_Magnitude, _Magnitude] | None = unless_default(None)
    """Round bounds on the absolute values, apart from zeros and from the rows at either extreme."""
    step: Literal[0, 1, 5] | None = unless_default(None)
    """The round number of which nearly all the values are multiples, or 0 if there is none."""
    is_often_empty: bool = unless_default(False)
    is_often_rare: bool = unless_default(False)
    """Whether many cells hold a value that too few rows share for it to be a category."""

    @staticmethod
    def at_any(members: Iterable["Usual | None"]) -> "Usual":
        parts = [part for part in members if part]
        bounds = [bound for part in parts for bound in part.magnitudes or ()]
        return Usual(
            magnitudes=(min(bounds), max(bounds)) if bounds else None,
            step=min((part.step for part in parts if part.step is not None), default=None),
            is_often_empty=any(part.is_often_empty for part in parts),
            is_often_rare=any(part.is_often_rare for part in parts),
        )
