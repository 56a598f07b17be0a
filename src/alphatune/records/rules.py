"""The payment rule that the terms name, applied to recorded benefit and any bids."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from alphatune.mechanism.money import as_recorded
from alphatune.mechanism.rules import impartial, paper
from alphatune.terms import Terms

Matrix = list[list[float]]


@dataclass(frozen=True)
class Appraisal:
    """Benefit and its standard error at each scored round. Money is in minor units, in name order."""

    terms: Terms
    benefit_by_round: Mapping[int, Matrix]
    error_by_round: Mapping[int, Matrix]

    @cached_property
    def benefit(self) -> Matrix:
        return self._settled(self.benefit_by_round)

    @cached_property
    def error(self) -> Matrix:
        return self._settled(self.error_by_round)

    def influence(self, bids: Sequence[int], t: int | None = None) -> list[float]:
        """Influence in round t, the last by default. Eq. 5 reads the round before, and zeros at first."""
        rules = self.terms.rules
        if rules.payment == "impartial":
            return impartial.influence(bids, rules.reserve_units, self.benefit, self.error)
        t = t or self.terms.rounds
        benefit = self.benefit_by_round[t - 1] if t > 1 else [[0.0]] * len(bids)
        return paper.influence(bids, rules.reserve_units, benefit, rules.tau_alpha)

    def influence_by_round(self, bids: Sequence[int]) -> list[list[float]]:
        if self.terms.rules.payment == "impartial":
            return [self.influence(bids)] * self.terms.rounds
        return [self.influence(bids, t) for t in range(1, self.terms.rounds + 1)]

    def payments(self, bids: Sequence[int]) -> list[int]:
        rules = self.terms.rules
        if rules.payment == "impartial":
            received = impartial.received(bids, self.benefit, self.error)
        else:
            received = paper.received(bids, self.benefit, rules.tau_pay)
        return [bid - part for bid, part in zip(bids, received, strict=True)]

    def _settled(self, by_round: Mapping[int, Matrix]) -> Matrix:
        """The mean over the settled rounds, taken exactly and then rounded to the nearest float."""
        matrices = [by_round[t] for t in self.terms.settled_rounds]
        return [
            [float(sum(map(as_recorded, cell)) / len(cell)) for cell in zip(*rows, strict=True)]
            for rows in zip(*matrices, strict=True)
        ]
