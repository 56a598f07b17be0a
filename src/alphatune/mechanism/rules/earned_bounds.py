"""The least and the most that the earned rule can have a member pay, with the same sellers and buyers."""

from alphatune.mechanism.rules import earned
from alphatune.mechanism.rules.settlement import Offers


def bounds(offers: Offers) -> list[tuple[int, int]]:
    """They hold whatever the benefit. What is paid for an earlier model does not depend on it."""
    cleared, everyone = earned.clear(offers), range(len(offers.members))
    sellers = set(cleared.sale.sellers) if cleared.sale else cleared.trained
    asked = sum(offers.asks[i] for i in sellers)
    least = [0] * len(everyone)
    most = [cleared.bids[k] * (k in cleared.for_bids) for k in everyone]
    if cleared.sale:
        cheapest = max(earned.floor_of(offers), -(-asked // len(cleared.licensed)))
        dearest = min(offers.most(k) - sum(offers.entry.get(k, ())) for k in cleared.licensed)
        for k in cleared.licensed:
            least[k], most[k] = cheapest, max(dearest, most[k])
    fixed = [0] * len(everyone)
    for k, amounts in cleared.for_entry.items():
        fixed = [net - amount for net, amount in zip(fixed, amounts, strict=True)]
        fixed[k] += amounts.sum()
    least_in_all, most_in_all, found = sum(least), sum(most), []
    for i in everyone:
        low, high = least[i], most[i]
        if i in sellers:
            # At best it gets all that the others spend but their asks, and at worst its own ask.
            low = asked - offers.asks[i] - (most_in_all - most[i])
            high = least[i] - least_in_all if len(sellers) == 1 else most[i] - offers.asks[i]
        found.append((int(low + fixed[i]), int(high + fixed[i])))
    return found
