"""Who helps whom, by the benefit matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from alphatune.mechanism.rules import impartial
from alphatune.records.flags import MEASURABLE
from alphatune.records.state import LedgerState
from alphatune.report.notation import metric_name, number, signed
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
        if impartial.shown_harmful(self.benefit, self.error):
            return "harms"
        return "helps" if self.benefit > MEASURABLE * self.error else "within noise"

    @property
    def cell(self) -> Cell:
        return Cell(f"{signed(self.benefit, 4)} ± {number(self.error, 4)}", self.standing)


def help_between(state: LedgerState, i: int, k: int) -> Help:
    names, appraisal = state.terms.members, state.appraisal
    return Help(names[i], names[k], appraisal.benefit[i][k], appraisal.error[i][k])


def helpers_of(state: LedgerState, name: str) -> list[Help]:
    """What each of the others does for this member, the most helpful first."""
    names = state.terms.members
    k = names.index(name)
    return sorted((help_between(state, i, k) for i in range(len(names)) if i != k), key=lambda h: -h.benefit)


def chief_helpers(helpers: Sequence[Help]) -> list[str]:
    """The few who help most, among those whose help is measurable."""
    return [given.helper for given in helpers if given.standing == "helps"][:_CHIEF]


def helpers_table(helpers: Sequence[Help]) -> Table:
    rows = [(given.helper, given.cell) for given in helpers[:MOST_ROWS]]
    return Table("helpers", ("member", "its benefit to you"), rows, note=not_listed(len(helpers)))


def meaning(terms: Terms) -> str:
    keys, rounds = terms.appraisal, terms.settled_rounds
    when = (
        f"as the mean of rounds {rounds[0]} to {rounds[-1]}" if len(rounds) > 1 else f"at round {rounds[0]}"
    )
    if pilots := keys.facts.pilots(terms):
        when = f"over {counted(pilots, 'pilot')} of {counted(rounds[-1], 'round')}"
    return (
        f"Benefit is {keys.facts.meaning.format(metric=metric_name(keys.metric))}, ± one standard error. "
        f"It comes from {keys.method} appraisal, {when}, and no bid can move it."
    )
