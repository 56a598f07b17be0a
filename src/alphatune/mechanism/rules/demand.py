"""The help that each member gave to a set of buyers, exactly at one level and in floats at all of them.

Exact help has a denominator that grows with every buyer, so a large market can afford it at only a few
levels. The floats say which levels those must be, and decide nothing else.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cmp_to_key, lru_cache
from typing import Any, Self

import numpy as np

from alphatune.mechanism.money import Amounts
from alphatune.mechanism.rules.shares import Shares
from alphatune.mechanism.vectors import Vector, whole_product

_LEAST_PART = 1e-200
"""A smaller part counts as this in floats, so that help is positive there exactly when it truly is."""


@dataclass(frozen=True, eq=False)
class Demand:
    """The members who offer at least some level, and the help that each member gave them."""

    level: int
    buyers: tuple[int, ...]
    parts: Amounts
    unit: int
    """Member i's help is `parts[i] / unit`."""

    @classmethod
    def at(cls, level: int, limits: Sequence[int], shares: Callable[[int], Shares]) -> Self:
        buyers = tuple(k for k, limit in enumerate(limits) if limit >= level)
        return cls(level, buyers, *_help(tuple(tuple(shares(k).parts) for k in buyers)))

    def help(self, i: int) -> float:
        return float(self.parts[i] / self.unit)

    def highest_ask(self, i: int) -> int:
        """The most that member i could ask and still be bought at this level."""
        return int(self.level * self.parts[i] // self.unit)

    def within_reach(self, asks: Sequence[int]) -> list[int]:
        """W(L)."""
        return [i for i, part in enumerate(self.parts) if part and self.level * part >= asks[i] * self.unit]

    def by_ask_for_help(self, asks: Sequence[int]) -> Callable[[int], Any]:
        """A sort key that orders helpers by their ask over their help."""
        return cmp_to_key(lambda i, j: asks[i] * self.parts[j] - asks[j] * self.parts[i])

    def price(self, ask: int, part: int, total: int, floor: int) -> int:
        """The price at which the `total` of the sellers' parts is paid at the rate of `ask` for `part`."""
        return max(floor, -(-ask * total // (part * len(self.buyers))))


@lru_cache(maxsize=2)  # The settlement, its ranges and its pages all ask for the same sums.
def _help(columns: tuple[tuple[int, ...], ...]) -> tuple[Amounts, int]:
    """The numerators of the sum of these columns of T, and their common denominator."""
    totals = [sum(column) or 1 for column in columns]
    unit = math.lcm(*totals)
    return whole_product(np.array(columns, object).T, [unit // total for total in totals]), unit


@dataclass(frozen=True, eq=False)
class Estimate:
    """The demand at every level in floats, from the lowest level up."""

    levels: list[int]
    buyers: Vector
    """How many members offer each level."""
    help: Vector
    """help_i(L), as `[L, i]`."""

    @classmethod
    def of(cls, limits: Sequence[int], floor: int, shares: Callable[[int], Shares]) -> Self:
        order = sorted((k for k, limit in enumerate(limits) if limit >= floor), key=lambda k: -limits[k])
        given = np.array([shares(k).parts for k in order], object).reshape(len(order), len(limits))
        totals = np.array([shares(k).total or 1 for k in order], object)
        parts = np.maximum((given / totals[:, None]).astype(float), _LEAST_PART * (given > 0))
        last = {limits[k]: row for row, k in enumerate(order)}
        rows = np.array([*last.values()][::-1], int)
        return cls([*last][::-1], rows + 1.0, parts.cumsum(axis=0)[rows])

    @property
    def highest_asks(self) -> Vector:
        """L · help_i(L), as `[L, i]`."""
        return np.asarray(np.array(self.levels, float)[:, None] * self.help)
