"""The paper's rule as formats 1 and 2 applied it: influence by Eq. 5 and payment by Eq. 7."""

from fractions import Fraction

from alphatune.mechanism.money import PRECISE, apportion, as_recorded, as_whole_numbers, to_precise
from alphatune.records.released.settlement import Matrix, Offers, Settlement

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


def influence(offers: Offers, t: int) -> list[float]:
    """Eq. 5 in round t, which reads the benefit of the round before, and zeros at first."""
    benefit = offers.benefit_by_round.get(t - 1, offers.benefit) if t > 1 else [[0.0]] * len(offers.bids)
    shares = pot_shares(benefit, offers.tau_alpha)
    alphas = [(bid + offers.reserve) * share for bid, share in zip(offers.bids, shares, strict=True)]
    whole = sum(alphas)
    return [float(alpha / whole) for alpha in alphas]


def settle(offers: Offers) -> Settlement:
    by_round = [influence(offers, t) for t in range(1, offers.rounds + 1)]
    received = apportion(sum(offers.bids), pot_shares(offers.benefit, offers.tau_pay))
    payments = [bid - part for bid, part in zip(offers.bids, received, strict=True)]
    return Settlement(payments, by_round[-1], influence_by_round=by_round)
