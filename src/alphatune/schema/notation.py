"""How the members write one column's numbers and dates. By it, a new cell is read without its neighbours."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field

from alphatune.frozen import Frozen, unless_default

_Marks = Annotated[str, Field(pattern=r"^,?\.?$")]

DateOrder = Literal["day-first", "month-first"]

SERIAL_OF_1970 = 25_569.0
SERIALS = (30_000.0, 60_000.0)
"""Among dates, a number within these bounds counts days as spreadsheets do. SAS's counts are smaller."""


def marks_in(texts: Iterable[str]) -> str:
    """The marks that any of the texts hold, once each and in order."""
    return "".join(sorted(set("".join(texts))))


class Notation(Frozen):
    """What one member's cells show, or what any member's do. Typed cells show nothing."""

    decimal: _Marks = unless_default("")
    thousands: _Marks = unless_default("")
    day_first: bool = unless_default(False)
    month_first: bool = unless_default(False)

    @staticmethod
    def of_dates(order: DateOrder) -> "Notation":
        return Notation(day_first=order == "day-first", month_first=order == "month-first")

    @staticmethod
    def at_any(members: Iterable["Notation"]) -> "Notation":
        parts = list(members)
        return Notation(
            decimal=marks_in(part.decimal for part in parts),
            thousands=marks_in(part.thousands for part in parts),
            day_first=any(part.day_first for part in parts),
            month_first=any(part.month_first for part in parts),
        )

    def decimal_mark_of(self, symbol: str) -> str | None:
        """The decimal mark of a number such as 1.750 or 1,750 with this symbol, if the members settle it."""
        if not self.decimal:
            return None
        if symbol not in self.decimal:
            return self.decimal
        return None if symbol in self.thousands else symbol
