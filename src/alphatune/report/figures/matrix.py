"""The benefit matrix as shaded cells."""

import math
from dataclasses import dataclass

from alphatune.records.state import LedgerState
from alphatune.report.benefit import Help, help_between

_ROOM_FOR_NUMBERS = 10
_MOST_MEMBERS = 40
SHADES = 5


@dataclass(frozen=True)
class Matrix:
    rows: list[list[Help]]
    largest: float
    """The largest benefit off the diagonal, since the diagonal would take the whole range of shades."""

    @property
    def is_dense(self) -> bool:
        return len(self.rows) > _ROOM_FOR_NUMBERS

    def shade(self, cell: Help) -> str:
        """A class of the stylesheet. The root keeps small effects visible beside large ones."""
        if cell.helper == cell.helped:
            return "own"
        if cell.standing == "within noise":
            return "noise"
        return f"{cell.standing}{math.ceil(SHADES * math.sqrt(abs(cell.benefit) / self.largest))}"


def matrix(state: LedgerState) -> Matrix | None:
    """A large market has none, because its cells would be too small to read."""
    everyone = range(len(state.terms.members))
    if len(everyone) > _MOST_MEMBERS:
        return None
    rows = [[help_between(state, i, k) for k in everyone] for i in everyone]
    return Matrix(rows, max(abs(rows[i][k].benefit) for i in everyone for k in everyone if i != k))
