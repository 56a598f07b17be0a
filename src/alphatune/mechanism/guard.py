"""The guard on training: does a member train its rivals' shadows as it trains the reference?

A shadow is close to the reference and sees the same batches, so an honest member's two updates are about
equally long. Extra or skipped training on the shadows stretches or shrinks them all, round after round.
"""

import math
import statistics
from collections.abc import Sequence

TOLERANCE = math.log(1.15)


def stretch(shadow_norms: Sequence[float], reference_norm: float) -> float:
    """One member in one round: the log of a typical shadow update's length over the reference update's."""
    tiny = 1e-12
    return statistics.median(math.log((norm + tiny) / (reference_norm + tiny)) for norm in shadow_norms)


def treats_shadows_differently(stretches: Sequence[float]) -> bool:
    return bool(stretches) and abs(statistics.median(stretches)) > TOLERANCE
