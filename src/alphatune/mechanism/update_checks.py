"""Checks on the updates that in-run appraisal pays for, which a member could enlarge or make up.

Both raise a flag and move no money. A careful cheat can pass them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

_TINY = 1e-9


def novelty(to_earlier: Iterable[tuple[float, float]]) -> float:
    """How far an update turns from an earlier step, over how far the round's merged update does.

    Each pair holds those two cosines for one earlier step that a member could replay. An honest update is
    one member's noisy part of the merge, so it turns about as far as the merge or further.
    """
    return min(max(1 - own, 0.0) / max(1 - merged, _TINY) for own, merged in to_earlier)


def replaying(novelties: Mapping[str, Sequence[float]], least: float) -> list[str]:
    """The members whose usual novelty, over the rounds, is under `least`."""
    return [name for name, rounds in novelties.items() if rounds and median(rounds) < least]


def scaling(
    lengths: Mapping[str, Sequence[float]], steps: Mapping[str, float], lr: float, most: float
) -> list[str]:
    """The members whose updates are usually over `most` times as long as the others' would be at their size.

    An update's drift grows with the steps until `lr` times their number reaches 1, and then with their root.
    Its noise always grows with their root. Of the two, the one that is kinder to the member is taken.
    """
    drift = {name: min(lr * count, math.sqrt(lr * count)) for name, count in steps.items()}

    def excess(name: str, t: int) -> float:
        expected = median(
            lengths[other][t] * max(drift[name] / drift[other], math.sqrt(steps[name] / steps[other]))
            for other in lengths
            if other != name
        )
        return lengths[name][t] / max(expected, _TINY)

    return [
        name
        for name, own in lengths.items()
        if own and median(excess(name, t) for t in range(len(own))) > most
    ]
