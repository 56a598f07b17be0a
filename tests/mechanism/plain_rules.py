"""The payment rules as their formulas state them, in fractions and with no regard to speed."""

import math
from fractions import Fraction

from alphatune.mechanism.money import PRECISE, to_precise


def exact(matrix):
    return [[Fraction(repr(cell)) for cell in row] for row in matrix]


def largest_remainders(total, shares):
    parts = [math.floor(total * share) for share in shares]
    for i in sorted(range(len(parts)), key=lambda i: parts[i] - total * shares[i])[: total - sum(parts)]:
        parts[i] += 1
    return parts


def earned_transfers(offers):
    """Who is willing, and what k pays i as `[k][i]`."""
    benefit, error, places = exact(offers.benefit), exact(offers.error), range(len(offers.members))
    asks, bids = offers.asks, [bid * (bid >= offers.reserve or not any(offers.asks)) for bid in offers.bids]
    wholes = [sum(max(row[k], 0) for row in benefit) or Fraction(1) for k in places]
    shares = [
        [max(benefit[i][k] - error[i][k] / 2, 0) * (i != k) / wholes[k] for i in places] for k in places
    ]
    willing = set(places) - offers.withdrawn

    def reach(i):
        left = [sum(row[j] for j in willing) or 1 for row in shares]
        return [bids[k] * shares[k][i] * sum(shares[k]) / left[k] for k in places]

    while short := [i for i in willing if sum(map(math.floor, reach(i))) < asks[i]]:
        willing.remove(min(short, key=lambda i: (sum(reach(i)) / asks[i], -i)))

    def received(i):
        parts, most = [math.floor(bids[k] * shares[k][i]) for k in places], [*map(math.floor, reach(i))]
        if sum(parts) >= asks[i]:
            return parts
        return largest_remainders(asks[i], [Fraction(each, sum(most)) for each in most])

    columns = [received(i) if i in willing else [0] * len(places) for i in places]
    return willing, [[*row] for row in zip(*columns, strict=True)]


def impartial_shares(offers):
    """S_ik as `[k][i]`."""
    benefit, error, places = exact(offers.benefit), exact(offers.error), range(len(offers.members))

    def of(k):
        others = [i for i in places if i != k]
        eligible = [i for i in others if benefit[i][k] >= -error[i][k]] or others
        helped = [max(benefit[i][k], Fraction()) * (i != k) for i in places]
        floor = 2 * Fraction(PRECISE.sqrt(to_precise(sum(error[i][k] ** 2 for i in eligible))))
        whole = max(sum(helped), floor) or 1
        return [(helped[i] + (whole - sum(helped)) / len(eligible) * (i in eligible)) / whole for i in places]

    return [*map(of, places)]
