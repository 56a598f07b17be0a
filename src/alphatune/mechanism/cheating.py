"""Checks on what a member could inflate: its training of shadows, its updates and its rows.

The checks on shadows and on updates raise a flag and move no money, and a careful cheat can pass them. The
check on rows lowers the number that count.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median, median_low

import numpy as np

_TINY = 1e-9


def stretch(shadow_lengths: Sequence[float], reference_length: float) -> float:
    """The log of a typical shadow update's length over the reference update's, for one member in one round.

    A shadow is close to the reference and sees the same batches, so an honest member's two updates are about
    equally long. Extra or skipped training on the shadows stretches or shrinks them all, round after round.
    """
    tiny = 1e-12
    return median(math.log((length + tiny) / (reference_length + tiny)) for length in shadow_lengths)


def suspects(stretches: Mapping[str, Sequence[float]], longer: float, shorter: float) -> list[str]:
    """The members who treat shadows differently, given each member's stretch in every round.

    A member is suspect if its usual stretch exceeds `longer`, over all rounds or over the first third, where
    extra training shows most. Shorter updates are often honest: a member pulls less hard on a shadow from
    which a member with conflicting data is absent. So a stretch is too short only if it is more than
    `shorter` below the other members', and only among four members or more.
    """
    usual = {name: median(rounds) for name, rounds in stretches.items()}
    level = min(0.0, median(usual.values())) if len(usual) >= 4 else -math.inf
    return [
        name
        for name, rounds in stretches.items()
        if max(usual[name], median(rounds[: max(3, len(rounds) // 3)])) > longer
        or usual[name] < level - shorter
    ]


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


def counted_rows(rows: Mapping[str, int], repetition: Mapping[str, float]) -> dict[str, int]:
    """How many training rows count, given each member's ratio of rows to distinct rows.

    Tables with few columns repeat rows honestly, so a member may repeat as much as the median member does.
    """
    usual = median_low(repetition.values())
    return {name: min(count, math.ceil(count * usual / repetition[name])) for name, count in rows.items()}
