"""Checks on the updates that in-run appraisal pays for, which a member could enlarge or make up.

Both raise a flag and move no money. A careful cheat can pass them.
"""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

import numpy as np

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
    counts, by_round = np.array([steps[name] for name in lengths], float), np.array([*lengths.values()]).T
    drift = np.minimum(lr * counts, np.sqrt(lr * counts))

    def excess(i: int) -> float:
        at_its_size = by_round * np.maximum(drift[i] / drift, np.sqrt(counts[i] / counts))
        expected = np.median(np.delete(at_its_size, i, axis=1), axis=1)
        return float(np.median(by_round[:, i] / np.maximum(expected, _TINY)))

    return [name for i, name in enumerate(lengths) if by_round.size and excess(i) > most]
