"""The shares of one member's bid, as whole numbers over one denominator.

That is as exact as a list of fractions, and many times faster to add up and multiply out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from alphatune.mechanism.rules.base import Matrix


@dataclass(frozen=True)
class Shares:
    """Member i's share is `parts[i] / whole`."""

    parts: Sequence[int]
    whole: int
    divisor: Fraction
    """What the rule divided each benefit by."""

    def of(self, i: int) -> Fraction:
        return Fraction(self.parts[i], self.whole)

    def rounded(self) -> list[float]:
        return [part / self.whole for part in self.parts]


def column(matrix: Matrix, k: int) -> list[float]:
    """What a matrix of benefit or of errors says of each member's help to member k."""
    return [row[k] for row in matrix]
