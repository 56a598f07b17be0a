"""The least and the most that the earned rule can have a member pay, with the same sellers and buyers."""

from alphatune.mechanism.rules.earned import floor_of
from alphatune.mechanism.rules.settlement import Offers, Settlement


def bounds(offers: Offers, settlement: Settlement) -> list[tuple[int, int]]:
    """They hold whatever the benefit. What is paid for an earlier model does not depend on it."""
    everyone = range(len(offers.members))
    licensed = set(everyone) - settlement.left_out
    entry = {k: owed for k, owed in offers.entry.items() if k in licensed}
    paid_before = [sum(entry.get(k, ())) for k in everyone]
    earned_before = [sum(owed[i] for owed in entry.values()) for i in everyone]
    sellers = set(everyone) - settlement.not_training
    least, most = [0] * len(everyone), [bid * (k in licensed) for k, bid in enumerate(offers.bids)]
    if settlement.price:
        earned = map(sum, zip(*settlement.transfers or (), strict=True))
        sellers = {i for i, amount in enumerate(earned) if amount > earned_before[i]}
        cheapest = max(floor_of(offers), -(-sum(offers.asks[i] for i in sellers) // len(licensed)))
        dearest = min(offers.most(k) - paid_before[k] for k in licensed)
        for k in licensed:
            least[k], most[k] = cheapest, max(dearest, most[k])
    asked, least_in_all, most_in_all = sum(offers.asks[i] for i in sellers), sum(least), sum(most)
    found = []
    for i in everyone:
        low, high, fixed = least[i], most[i], paid_before[i] - earned_before[i]
        if i in sellers:
            # At best it gets all that the others spend, less the other asks. At worst it gets its own ask.
            low = asked - offers.asks[i] - (most_in_all - most[i])
            high = least[i] - least_in_all if len(sellers) == 1 else most[i] - offers.asks[i]
        found.append((low + fixed, min(high + fixed, offers.most(i))))
    return found
