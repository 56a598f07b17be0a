"""The benefit that a ledger records, and the one matrix of it that money is settled on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from alphatune.mechanism.money import as_recorded

Matrix = list[list[float]]


@dataclass(frozen=True)
class Appraisal:
    """Benefit and its standard error at each round that measured them, in name order."""

    benefit_by_round: Mapping[int, Matrix]
    error_by_round: Mapping[int, Matrix]
    settled_rounds: range
    pilots: Sequence[Matrix] = ()
    """Each pilot's own benefit, under in-run appraisal."""

    @staticmethod
    def of_pilots(pilots: Sequence[Matrix], t: int) -> "Appraisal":
        """Benefit is the pilots' mean, and its error their standard error, which is 0 for a lone pilot."""
        count, cells = len(pilots), [[*zip(*rows, strict=True)] for rows in zip(*pilots, strict=True)]

        def error(cell: Sequence[float]) -> float:
            mean = math.fsum(cell) / count
            return math.sqrt(math.fsum((x - mean) * (x - mean) for x in cell) / (count * max(count - 1, 1)))

        benefit = [[math.fsum(cell) / count for cell in row] for row in cells]
        return Appraisal({t: benefit}, {t: [[*map(error, row)] for row in cells]}, range(t, t + 1), pilots)

    @cached_property
    def benefit(self) -> Matrix:
        return exact_mean([self.benefit_by_round[t] for t in self.settled_rounds])

    @cached_property
    def error(self) -> Matrix:
        return exact_mean([self.error_by_round[t] for t in self.settled_rounds])


def exact_mean(matrices: Sequence[Matrix]) -> Matrix:
    """The mean of the numbers as the ledger writes them, taken exactly and rounded to the nearest float."""
    if len(matrices) == 1:
        return [[cell + 0.0 for cell in row] for row in matrices[0]]
    return [
        [float(sum(map(as_recorded, cell)) / len(cell)) for cell in zip(*rows, strict=True)]
        for rows in zip(*matrices, strict=True)
    ]
