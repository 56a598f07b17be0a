"""The check on a member's training of shadows, by which it could inflate what retraining measures.

The check raises a flag and moves no money, and a careful cheat can pass it.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import median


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
