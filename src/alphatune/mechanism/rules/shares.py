"""Each helper's share in the help that a member got.

With B for benefit and e for its error, the share of member i in the help to member k is

    S_ik = max(B[i][k] − e[i][k]/2, 0) / Σ_j max(B[j][k], 0)

The sum includes k, so a buyer does not pay for what its own rows taught, or for help that is in doubt.
T_ik is S_ik with each column scaled to sum to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from alphatune.mechanism.money import Amounts, as_whole_numbers
from alphatune.mechanism.rules.settlement import Matrix, Offers
from alphatune.mechanism.vectors import Vector


@dataclass(frozen=True)
class Shares:
    """One column of S, in which member i's share is `parts[i] / whole`."""

    parts: Sequence[int]
    whole: int
    divisor: Fraction
    """What the rule divided each benefit by."""

    @cached_property
    def total(self) -> int:
        return sum(self.parts)

    def of(self, i: int) -> Fraction:
        """S_ik."""
        return Fraction(self.parts[i], self.whole)

    def of_others(self, i: int) -> Fraction:
        """T_ik, which is the share of i in what the others gave."""
        return Fraction(self.parts[i], self.total or 1)

    def of_bid(self, bid: int) -> Amounts:
        """⌊bid · S_ik⌋ for every i."""
        return np.asarray(bid * np.array(self.parts, object) // self.whole)

    def rounded(self) -> list[float]:
        return [part / self.whole for part in self.parts]


def column(matrix: Matrix, k: int) -> list[float]:
    """What a matrix of benefit or of errors says of each member's help to member k."""
    return [row[k] for row in matrix]


def shares(offers: Offers, k: int) -> Shares:
    """S_ik for every i. It is 0 for k itself, and in the row and the column of a member that withdrew."""
    given, parts = column(offers.benefit, k), [0] * len(offers.benefit)
    helpers = [i for i, each in enumerate(given) if each > 0]
    both, unit = as_whole_numbers([given[i] for i in helpers] + [offers.error[i][k] for i in helpers])
    helped, doubt = both[: len(helpers)], both[len(helpers) :]
    for i, help, noise in zip(helpers, helped, doubt, strict=True):
        if i != k and i not in offers.withdrawn and k not in offers.withdrawn:
            parts[i] = max(2 * help - noise, 0)
    return Shares(parts, 2 * sum(helped) or 1, Fraction(sum(helped), unit))


def rounded_shares(offers: Offers, benefit: Vector, buyers: Sequence[int]) -> Vector:
    """S_ik in floats, with a row for each of these buyers. It serves wherever no money rests on it."""
    given, error = benefit.T[buyers], np.array(offers.error, float).T[buyers]
    parts, wholes = np.maximum(given - error / 2, 0), row_sums(np.maximum(given, 0))
    parts[range(len(buyers)), buyers] = 0
    parts[:, sorted(offers.withdrawn)] = 0
    return np.asarray(parts / np.where(wholes, wholes, 1.0)[:, None])


def row_sums(matrix: Vector) -> Vector:
    """Each row is added up from left to right, so that floats round alike on every platform."""
    return np.add.accumulate(matrix, axis=1)[:, -1] if matrix.size else np.zeros(len(matrix))
