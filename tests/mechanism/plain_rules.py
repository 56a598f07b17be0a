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


def priced(offers):
    """The price, the sellers, the licensed, and what each member spends and receives. It is None if free."""
    benefit, error, everyone = exact(offers.benefit), exact(offers.error), range(len(offers.members))
    asks, floor, present = offers.asks, offers.price or offers.reserve, set(everyone) - offers.withdrawn

    def share(i, k):
        whole = sum(max(row[k], 0) for row in benefit) or Fraction(1)
        return max(benefit[i][k] - error[i][k] / 2, 0) / whole * (i != k and {i, k} <= present)

    s = [[share(i, k) for k in everyone] for i in everyone]
    totals = [sum(row[k] for row in s) for k in everyone]
    t = [[row[k] / (totals[k] or 1) for k in everyone] for row in s]
    limits = [offers.limits.get(k, math.floor(offers.bids[k] * totals[k])) for k in everyone]
    levels = sorted({limit for limit in limits if limit >= floor})
    buyers = {level: [k for k in everyone if limits[k] >= level] for level in levels}
    helps = {level: [sum(row[k] for k in buyers[level]) for row in t] for level in levels}
    reached = {
        at: [i for i in everyone if helps[at][i] > 0 and at * helps[at][i] >= asks[i]] for at in levels
    }
    best = max(levels, key=lambda level: (sum(helps[level][i] for i in reached[level]), -level), default=None)
    if not (sellers := reached.get(best)) or not (offers.price or any(asks[i] for i in sellers)):
        return None
    for level in levels:
        help = [helps[level][i] * (i in sellers) for i in everyone]
        rate = max(asks[i] / help[i] for i in sellers)
        if (price := max(floor, math.ceil(rate * sum(help) / len(buyers[level])))) <= level:
            break
    received = largest_remainders(price * len(buyers[level]), [each / sum(help) for each in help])
    spent = [0] * len(limits)
    for k in buyers[level]:
        spent[k] = max(price, sum(math.floor(offers.bids[k] * s[i][k]) for i in sellers))
        parts = [t[i][k] * (i in sellers) for i in everyone]
        for i, more in enumerate(
            largest_remainders(spent[k] - price, [p / (sum(parts) or 1) for p in parts])
        ):
            received[i] += more
    return price, sellers, buyers[level], spent, received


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
