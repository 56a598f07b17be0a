"""Who helps whom, and how a bid would therefore be divided."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Literal

from alphatune.mechanism.rules import impartial, paper
from alphatune.records import clearing, flags, summary
from alphatune.records.flags import MEASURABLE, Flag
from alphatune.records.ledger import Head
from alphatune.records.state import LedgerState


@dataclass(frozen=True)
class Help:
    """One cell of the benefit matrix."""

    helper: str
    helped: str
    benefit: float
    error: float

    @property
    def standing(self) -> Literal["helps", "harms", "within noise"]:
        """Harm takes one standard error and not two, because that is where the impartial rule draws it."""
        if impartial.shown_harmful(self.benefit, self.error):
            return "harms"
        return "helps" if self.benefit > MEASURABLE * self.error else "within noise"


def help_between(state: LedgerState, i: int, k: int) -> Help:
    names, appraisal = state.terms.members, state.appraisal
    return Help(names[i], names[k], appraisal.benefit[i][k], appraisal.error[i][k])


def helpers_of(state: LedgerState, name: str) -> list[Help]:
    """What each of the others does for this member, the most helpful first."""
    names = state.terms.members
    k = names.index(name)
    return sorted((help_between(state, i, k) for i in range(len(names)) if i != k), key=lambda h: -h.benefit)


def chief_helpers(state: LedgerState, name: str) -> list[str]:
    """The two who help most, and nobody if all the help together is within noise."""
    if Flag(kind="not-helped", member=name) in division(state).appraisal_flags:
        return []
    return [given.helper for given in helpers_of(state, name)[:2] if given.benefit > 0]


@dataclass(frozen=True)
class Division:
    """What every member's page needs. Exact fractions are slow, so each part is worked out once."""

    state: LedgerState

    @cached_property
    def shares(self) -> list[list[Fraction]]:
        """The part of k's bid that goes to i under the impartial rule, as `[k][i]`."""
        benefit, error = self.state.appraisal.benefit, self.state.appraisal.error
        return [impartial.shares(benefit, error, k) for k in range(len(benefit))]

    @cached_property
    def share_sums(self) -> list[Fraction]:
        return [sum(row, Fraction()) for row in zip(*self.shares, strict=True)]

    @cached_property
    def pot_shares(self) -> list[Fraction]:
        return paper.pot_shares(self.state.appraisal.benefit, self.state.terms.rules.tau_pay)

    @cached_property
    def influence_shares(self) -> list[Fraction]:
        """The softmax in Eq. 5 at the last round."""
        offers = clearing.offers(self.state.terms, self.state.appraisal, {})
        return paper.pot_shares(paper.benefit_before(offers, offers.rounds), offers.tau_alpha)

    @cached_property
    def divisors(self) -> list[Fraction]:
        benefit, error = self.state.appraisal.benefit, self.state.appraisal.error
        return [
            impartial.divisor(impartial.help_given(benefit, k), impartial.noise_floor(benefit, error, k))
            for k in range(len(benefit))
        ]

    @cached_property
    def transfers(self) -> dict[tuple[str, str], Decimal]:
        return {(payer, payee): paid for payer, payee, paid in summary.transfers(self.state)}

    @cached_property
    def appraisal_flags(self) -> list[Flag]:
        return [flag for flag in self.state.format.flags(self.state) if flag["kind"] not in flags.SCORE_FLAGS]


def division(state: LedgerState) -> Division:
    return _division(state, state.head)


@lru_cache(maxsize=1)
def _division(state: LedgerState, head: Head) -> Division:
    """A state grows in place, so its head is part of the key."""
    return Division(state)
