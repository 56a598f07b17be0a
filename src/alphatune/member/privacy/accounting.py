"""The ε of some noisy sums, by the privacy-loss distributions of Google's `dp-accounting`."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.schema.privacy import Budget

_GRID = 4e-4
"""The accountant's grid of privacy losses, as a share of the budget. It rounds ε up, never down."""


class Sums(Frozen):
    """Some sums of clipped rows, each with Gaussian noise of its own."""

    parts: tuple[str, ...]
    """The parts of the member's rows that the sums are taken over. A row lies in exactly one part."""
    rate: float
    """The chance that each of those rows is in one sum, independently of all else."""
    noise: float
    """The deviation of the noise, over the clip."""
    count: int


def require_accountant() -> None:
    if not find_spec("dp_accounting"):
        raise InputError(
            '[privacy] needs the package dp-accounting; from a checkout, pip install ".[privacy]"'
        )


def epsilon_of(released: Iterable[Sums], budget: Budget) -> float:
    """The ε at the budget's δ of the part that has spent most. A row is only in its own part's sums."""
    by_part: dict[str, Counter[tuple[float, float]]] = {}
    for sums in released:
        for part in sums.parts:
            by_part.setdefault(part, Counter())[sums.rate, sums.noise] += sums.count
    return max((_composed(tuple(sorted(own.items())), budget) for own in by_part.values()), default=0.0)


@cache
def _composed(counts: tuple[tuple[tuple[float, float], int], ...], budget: Budget) -> float:
    import dp_accounting as dp

    # The neighbour of a data set has a blank in place of one row, so the number of rows is the same.
    accountant = dp.pld.PLDAccountant(dp.NeighboringRelation.REPLACE_SPECIAL, _GRID * budget.epsilon)
    for (rate, noise), count in counts:
        event = dp.GaussianDpEvent(noise)
        accountant.compose(event if rate == 1 else dp.PoissonSampledDpEvent(rate, event), count)
    return float(accountant.get_epsilon(budget.delta))
