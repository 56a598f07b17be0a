"""The impartial rule: each bid goes to those who helped that bidder.

Member k reports column k of the benefit, and that column only divides k's bid and k's reserve among the
others. So no report changes its author's payment or influence.
"""

from collections.abc import Sequence
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, apportion, as_recorded, to_precise
from alphatune.mechanism.rules.base import Matrix, Offers, Settlement


def shown_harmful(benefit: float, error: float) -> bool:
    return benefit < -error


def eligible(benefit: Matrix, error: Matrix, k: int) -> list[int]:
    """E: the others whom k's report does not show harmful, or all of them if none qualifies."""
    others = [i for i in range(len(benefit)) if i != k]
    return [i for i in others if not shown_harmful(benefit[i][k], error[i][k])] or others


def help_given(benefit: Matrix, k: int) -> list[Fraction]:
    """h_i = max(benefit[i][k], 0), and nothing from k to itself."""
    return [max(as_recorded(row[k]), Fraction()) if i != k else Fraction() for i, row in enumerate(benefit)]


def noise_floor(benefit: Matrix, error: Matrix, k: int) -> Fraction:
    """Twice the standard error of the help that k received: 2·√Σ_E error[i][k]²."""
    variance = sum((as_recorded(error[i][k]) ** 2 for i in eligible(benefit, error, k)), Fraction())
    return 2 * Fraction(PRECISE.sqrt(to_precise(variance)))


def divisor(helped: Sequence[Fraction], floor: Fraction) -> Fraction:
    """D: all the help that a bidder received, or its noise floor if that is more."""
    return max(sum(helped, Fraction()), floor)


def shares(benefit: Matrix, error: Matrix, k: int) -> list[Fraction]:
    """S_ik for every i: k's bid goes by help, and what falls short of the noise floor is split equally."""
    helped = help_given(benefit, k)
    among = set(eligible(benefit, error, k))
    whole = divisor(helped, noise_floor(benefit, error, k)) or Fraction(1)
    equal_part = Fraction(whole - sum(helped)) / len(among)
    return [(h + equal_part * (i in among)) / whole for i, h in enumerate(helped)]


def transfers(bids: Sequence[int], benefit: Matrix, error: Matrix) -> list[list[int]]:
    """What bidder k pays member i, as `[k][i]`. Each bid is rounded on its own."""
    return [apportion(bid, shares(benefit, error, k)) for k, bid in enumerate(bids)]


def received(bids: Sequence[int], benefit: Matrix, error: Matrix) -> list[int]:
    return [sum(column) for column in zip(*transfers(bids, benefit, error), strict=True)]


def share_sums(benefit: Matrix, error: Matrix) -> list[Fraction]:
    """Σ_k S_ik for every i: how many members' reserves its help earns."""
    columns = [shares(benefit, error, k) for k in range(len(benefit))]
    return [sum(row, Fraction()) for row in zip(*columns, strict=True)]


def influence_of(i: int, bids: Sequence[int], reserve: int, share_sum: Fraction) -> float:
    """Member i's influence: (bid_i + reserve·Σ_k S_ik) / (Σ bids + N·reserve)."""
    return float((bids[i] + reserve * share_sum) / (sum(bids) + len(bids) * reserve))


def influence(bids: Sequence[int], reserve: int, benefit: Matrix, error: Matrix) -> list[float]:
    return [influence_of(i, bids, reserve, total) for i, total in enumerate(share_sums(benefit, error))]


def settle(offers: Offers) -> Settlement:
    bids, benefit, error = offers.bids, offers.benefit, offers.error
    return Settlement.of_transfers(
        transfers(bids, benefit, error), influence(bids, offers.reserve, benefit, error)
    )
