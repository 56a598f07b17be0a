"""The guard on training: does a member train its rivals' shadows as it trains the reference?

A shadow is close to the reference and sees the same batches, so an honest member's two updates are about
equally long. Extra or skipped training on the shadows stretches or shrinks them all, round after round.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import median

LONGER = math.log(1.13)
SHORTER = math.log(1.5)


def stretch(shadow_lengths: Sequence[float], reference_length: float) -> float:
    """One member in one round: the log of a typical shadow update's length over the reference update's."""
    tiny = 1e-12
    return median(math.log((length + tiny) / (reference_length + tiny)) for length in shadow_lengths)


def suspects(stretches: Mapping[str, Sequence[float]]) -> list[str]:
    """Those who treat shadows differently, given each member's stretch in every round.

    Extra training shows most in the first third, while updates are still far from converged. Shorter
    updates are often honest, since a member pulls less hard on a shadow that lacks one of its opponents.
    So they count only against the other members' level, and only where most shadows keep any one opponent.
    """
    usual = {name: median(rounds) for name, rounds in stretches.items()}
    level = min(0.0, median(usual.values())) if len(usual) >= 4 else -math.inf
    return [
        name
        for name, rounds in stretches.items()
        if max(usual[name], median(rounds[: max(3, len(rounds) // 3)])) > LONGER
        or usual[name] < level - SHORTER
    ]
