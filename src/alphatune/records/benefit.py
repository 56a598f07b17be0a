"""The benefit that a ledger records, and the one matrix of it that money is settled on."""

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

    @cached_property
    def benefit(self) -> Matrix:
        return exact_mean([self.benefit_by_round[t] for t in self.settled_rounds])

    @cached_property
    def error(self) -> Matrix:
        return exact_mean([self.error_by_round[t] for t in self.settled_rounds])


def exact_mean(matrices: Sequence[Matrix]) -> Matrix:
    """The mean of the numbers as the ledger writes them, taken exactly and rounded to the nearest float."""
    return [
        [float(sum(map(as_recorded, cell)) / len(cell)) for cell in zip(*rows, strict=True)]
        for rows in zip(*matrices, strict=True)
    ]
