"""The impartial rule, which was the default of 0.1.0: each bid goes to those who helped that bidder.

Member k reports column k of the benefit, and that column only divides k's bid and k's reserve among the
others. So no report changes its author's payment or influence.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, apportion, as_whole_numbers, to_precise
from alphatune.records.released.earned import Shares, column
from alphatune.records.released.settlement import Matrix, Offers, Settlement

_BITS = 192
"""The binary places to which a sum of shares is first taken."""


def shown_harmful(benefit: float, error: float) -> bool:
    return benefit < -error


def eligible(benefit: Matrix, error: Matrix, k: int) -> list[int]:
    """E: the others whom k's report does not show harmful, or all of them if none qualifies."""
    cells = enumerate(map(shown_harmful, column(benefit, k), column(error, k)))
    return [i for i, is_harmful in cells if not is_harmful and i != k] or [
        i for i in range(len(benefit)) if i != k
    ]


def help_given(benefit: Matrix, k: int) -> list[float]:
    """h_i = max(benefit[i][k], 0), and nothing from k to itself."""
    helped = [0.0 if given <= 0 else given for given in column(benefit, k)]
    helped[k] = 0.0
    return helped


def all_help(benefit: Matrix, k: int) -> Fraction:
    """Σ_i h_i."""
    helped, unit = as_whole_numbers(help_given(benefit, k))
    return Fraction(sum(helped), unit)


def noise_floor(benefit: Matrix, error: Matrix, k: int) -> Fraction:
    """Twice the standard error of the help that k received: 2·√Σ_E error[i][k]²."""
    errors, unit = as_whole_numbers([error[i][k] for i in eligible(benefit, error, k)])
    variance = Fraction(sum(each * each for each in errors), unit * unit)
    return 2 * Fraction(PRECISE.sqrt(to_precise(variance)))


def is_within_noise(benefit: Matrix, error: Matrix, k: int) -> bool:
    """Whether all the help that k received is at most its noise floor. Floats decide unless it is close."""
    helped = math.fsum(help_given(benefit, k))
    floor = 2 * math.hypot(*(error[i][k] for i in eligible(benefit, error, k)))
    if math.isclose(helped, floor, abs_tol=1e-300):
        return all_help(benefit, k) <= noise_floor(benefit, error, k)
    return helped < floor


def shares(benefit: Matrix, error: Matrix, k: int) -> Shares:
    """S_ik for every i: k's bid goes by help, and what falls short of the noise floor is split equally.

    The divisor D is all the help that k received, or its noise floor if that is more.
    """
    helped, unit = as_whole_numbers(help_given(benefit, k))
    if not is_within_noise(benefit, error, k):
        return Shares(helped, sum(helped), Fraction(sum(helped), unit))
    among, floor = set(eligible(benefit, error, k)), noise_floor(benefit, error, k)
    whole = floor.numerator * unit or 1
    rest, scale = whole - sum(helped) * floor.denominator, floor.denominator * len(among)
    parts = [h * scale + rest * (i in among) for i, h in enumerate(helped)]
    return Shares(parts, whole * len(among), floor)


def transfers(bids: Sequence[int], benefit: Matrix, error: Matrix) -> list[list[int]]:
    """What bidder k pays member i, as `[k][i]`. Each bid is rounded on its own."""
    return [
        apportion(bid, shares(benefit, error, k).parts) if bid else [0] * len(bids)
        for k, bid in enumerate(bids)
    ]


def influence_of(i: int, bids: Sequence[int], reserve: int, share_sum: Fraction) -> float:
    """Member i's influence: (bid_i + reserve·Σ_k S_ik) / (Σ bids + N·reserve)."""
    return float((bids[i] + reserve * share_sum) / (sum(bids) + len(bids) * reserve))


def influence(bids: Sequence[int], reserve: int, benefit: Matrix, error: Matrix) -> list[float]:
    """Format 1 records the float that is nearest to the exact influence.

    An exact Σ_k S_ik has N denominators in it. So it is first bounded from both sides, and is worked out only
    if the bounds round to different floats.
    """
    columns = [shares(benefit, error, k) for k in range(len(bids))]

    def of(i: int) -> float:
        terms = [(each.parts[i] << _BITS) // each.whole for each in columns if each.parts[i]]
        bounds = (Fraction(sum(terms) + slack, 1 << _BITS) for slack in (0, len(terms)))
        low, high = (influence_of(i, bids, reserve, bound) for bound in bounds)
        if low == high:
            return low
        return influence_of(i, bids, reserve, sum((each.of(i) for each in columns), Fraction()))

    return [*map(of, range(len(bids)))]


def settle(offers: Offers) -> Settlement:
    bids, benefit, error = offers.bids, offers.benefit, offers.error
    return Settlement.of_transfers(
        transfers(bids, benefit, error), influence(bids, offers.reserve, benefit, error)
    )
