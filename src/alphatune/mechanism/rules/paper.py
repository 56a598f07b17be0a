"""The paper's rule: influence by Eq. 5 and payment by Eq. 7, as written.

Both sum a whole row of the benefit matrix, the diagonal included. A member reports its own diagonal,
so this rule is unsafe among parties who may lie.
"""

from collections.abc import Sequence
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, apportion, as_recorded, as_whole_numbers, to_precise
from alphatune.mechanism.rules.settlement import Matrix, Offers, Settlement

_NEGLIGIBLE = -2000
"""exp of this moves no cent and no float, and a lower exponent would only make a huge fraction."""


def pot_shares(benefit: Matrix, temperature: float) -> list[Fraction]:
    """The softmax of Σ_k benefit[i][k] / τ, which Eq. 5 and Eq. 7 have in common."""
    rows = map(as_whole_numbers, benefit)
    totals = [Fraction(sum(row), unit) / as_recorded(temperature) for row, unit in rows]
    top = max(totals)
    powers = [Fraction(PRECISE.exp(to_precise(max(t - top, Fraction(_NEGLIGIBLE))))) for t in totals]
    whole = sum(powers)
    return [power / whole for power in powers]


def influence(bids: Sequence[int], reserve: int, benefit: Matrix, tau_alpha: float) -> list[float]:
    """Eq. 5: α_i ∝ (b_i + ε) · exp(Σ_k B_ik / τ_α), normalised here to sum to 1."""
    return influence_from_shares(bids, reserve, pot_shares(benefit, tau_alpha))


def influence_from_shares(bids: Sequence[int], reserve: int, shares: Sequence[Fraction]) -> list[float]:
    alphas = [(bid + reserve) * share for bid, share in zip(bids, shares, strict=True)]
    whole = sum(alphas)
    return [float(alpha / whole) for alpha in alphas]


def received(bids: Sequence[int], benefit: Matrix, tau_pay: float) -> list[int]:
    """Eq. 7: each member's part of the pot, rounded once. Its payment is its bid less this."""
    return apportion(sum(bids), pot_shares(benefit, tau_pay))


def benefit_before(offers: Offers, t: int) -> Matrix:
    """Eq. 5 reads the benefit of the round before t, and zeros at first."""
    return offers.benefit_by_round.get(t - 1, offers.benefit) if t > 1 else [[0.0]] * len(offers.bids)


def influence_by_round(offers: Offers) -> list[list[float]]:
    """Eq. 5 in each round. Rounds that were not scored share one matrix, which is worked through once."""
    matrices = [benefit_before(offers, t) for t in range(1, offers.rounds + 1)]
    distinct = {id(matrix): matrix for matrix in matrices}
    found = {key: influence(offers.bids, offers.reserve, distinct[key], offers.tau_alpha) for key in distinct}
    return [found[id(matrix)] for matrix in matrices]


def settle(offers: Offers) -> Settlement:
    bids, by_round = offers.bids, influence_by_round(offers)
    parts = zip(bids, received(bids, offers.benefit, offers.tau_pay), strict=True)
    return Settlement([bid - part for bid, part in parts], by_round[-1], influence_by_round=by_round)
