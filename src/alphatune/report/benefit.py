"""Who helps whom, by the benefit matrix."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from alphatune.methods import appraisal_of, settled_rounds
from alphatune.records.flags import MEASURABLE, shown_harmful
from alphatune.records.state import LedgerState
from alphatune.report.notation import metric_name, plus_minus, signed
from alphatune.report.tables import MOST_ROWS, Cell, Table, not_listed
from alphatune.terms import Terms
from alphatune.wording import counted

_CHIEF = 3


@dataclass(frozen=True)
class Help:
    """One cell of the benefit matrix."""

    helper: str
    helped: str
    benefit: float
    error: float

    @property
    def standing(self) -> Literal["helps", "harms", "within noise"]:
        """Harm takes one standard error and not two, because that is where the flags draw the line."""
        if shown_harmful(self.benefit, self.error):
            return "harms"
        return "helps" if self.benefit > MEASURABLE * self.error else "within noise"

    @property
    def cell(self) -> Cell:
        return Cell(" ".join(self.written(4)).strip(), self.standing)

    def written(self, digits: int) -> tuple[str, str]:
        return signed(self.benefit, digits), plus_minus(self.benefit, self.error, digits=digits)


def help_between(state: LedgerState, i: int, k: int) -> Help:
    names, appraisal = state.terms.members, state.appraisal
    return Help(names[i], names[k], appraisal.benefit[i][k], appraisal.error[i][k])


class Helpers:
    """What the others do for one member. Only the few cells that a page shows are made into `Help`."""

    def __init__(self, state: LedgerState, name: str) -> None:
        self._state, self._k = state, state.terms.members.index(name)
        benefit, error = (matrix[self._k] for matrix in state.appraisal.by_member_helped)
        ranked = np.argsort(-benefit, kind="stable")
        self._ranked = ranked[ranked != self._k]
        self._benefit, self._error = benefit[self._ranked], error[self._ranked]

    @property
    def chief(self) -> list[str]:
        """The few who help most, among those whose help is measurable."""
        measurable = self._ranked[self._benefit > MEASURABLE * self._error]
        return [self._state.terms.members[i] for i in measurable[:_CHIEF]]

    @property
    def harming(self) -> int:
        return sum(map(shown_harmful, self._benefit.tolist(), self._error.tolist()))

    @property
    def is_any_positive(self) -> bool:
        return bool(self._benefit[0] > 0)

    def table(self) -> Table:
        """The most helpful come first."""
        listed = (help_between(self._state, i, self._k) for i in self._ranked[:MOST_ROWS])
        rows = [(given.helper, given.cell) for given in listed]
        return Table("helpers", ("member", "its benefit to you"), rows, note=not_listed(len(self._ranked)))


def meaning(terms: Terms) -> str:
    keys, rounds = terms.appraisal, settled_rounds(terms)
    when = (
        f"as the mean of rounds {rounds[0]} to {rounds[-1]}" if len(rounds) > 1 else f"at round {rounds[0]}"
    )
    if pilots := appraisal_of(terms).pilots(terms):
        when = f"over {counted(pilots, 'pilot')} of {counted(rounds[-1], 'round')}"
    return (
        f"Benefit is {appraisal_of(terms).meaning.format(metric=metric_name(keys.metric))}, "
        "± one standard error. "
        f"It comes from {keys.method} appraisal, {when}, and no bid can move it."
    )
