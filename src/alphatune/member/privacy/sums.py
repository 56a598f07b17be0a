"""The one way in which rows reach anything that leaves a private member: a sum, clipped and noised."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.member.data import Rows
from alphatune.member.privacy.randomness import SecretStream
from alphatune.member.privacy.schedule import Use

_NUMBERS_AT_ONCE = 2**21

ByRow = Callable[[Tensor, Tensor], Sequence[Tensor]]
"""A function from some inputs and targets to each row's vector, in pieces with the rows on the first axis."""


@dataclass(frozen=True)
class Units:
    """Rows, and the unit of privacy that each belongs to: the row itself, or its group."""

    rows: Rows
    unit_of: NDArray[Any]
    """Rising numbers from 0, so that the rows of a unit are together."""

    @property
    def count(self) -> int:
        return int(self.unit_of[-1]) + 1 if len(self.unit_of) else 0


class NoisySums:
    """The sums of one use of the rows in one request. It gives no more than the use's count."""

    def __init__(self, units: Units, use: Use, stream: SecretStream) -> None:
        self._units, self.use, self._stream, self._left = units, use, stream, use.count

    def mean(self, by_row: ByRow, size: int, clip: float) -> Tensor:
        """The noisy sum of a Poisson sample's vectors of `size` numbers, over the expected rows in a sample.

        A few rows are summed at a time. Those sums and the noise are added in double precision, and the
        caller rounds away their lowest bits.
        """
        if not self._left:
            raise RuntimeError("this sum is not in the schedule")
        self._left -= 1
        units, use = self._units, self.use
        total = self._stream.normal(size) * (use.noise * clip)
        is_drawn = self._stream.uniform(units.count) < use.rate
        for pieces in self._by_unit(by_row, np.flatnonzero(is_drawn[units.unit_of]), size):
            total += _clipped_sum(pieces, clip).cpu()
        return total / (use.rate * use.rows)

    def _by_unit(self, by_row: ByRow, drawn: NDArray[Any], size: int) -> Iterator[list[Tensor]]:
        """The vectors of a few units at a time. A group's is the sum of its rows', however many they are."""
        rows, unit_of, at_once = self._units.rows, self._units.unit_of, max(1, _NUMBERS_AT_ONCE // size)
        begun: list[Tensor] = []
        for start in range(0, len(drawn), at_once):
            batch = drawn[start : start + at_once]
            pieces = _vectors(by_row, rows, batch, size)
            if self._units.count < len(rows):
                pieces = _by_group([torch.cat([piece.float() for piece in pieces], dim=1)], unit_of[batch])
                for piece, earlier in zip(pieces, begun, strict=False):
                    piece[0] += earlier
                goes_on = unit_of[batch[-1]] in unit_of[drawn[start + at_once : start + at_once + 1]]
                begun = [piece[-1] for piece in pieces] if goes_on else []
                pieces = [piece[:-1] for piece in pieces] if goes_on else pieces
            yield pieces


def _vectors(by_row: ByRow, rows: Rows, batch: NDArray[Any], size: int) -> list[Tensor]:
    """A row on which the user's model or loss raises gets a vector that is not finite, and so counts as zero.

    The operator chooses the weights, so an error that it could see would let it test for one row.
    """
    try:
        return [piece.reshape(len(batch), -1) for piece in by_row(rows.take(batch), rows.targets[batch])]
    except Exception as error:
        if len(batch) == 1:
            logging.getLogger("alphatune").warning("A row is left out of a sum, as it raised: %s", error)
            return [torch.full((1, size), torch.nan)]
    alone = (_vectors(by_row, rows, row, size) for row in np.split(batch, len(batch)))
    return [torch.cat([torch.cat([piece.float().cpu() for piece in pieces], dim=1) for pieces in alone])]


def _by_group(pieces: list[Tensor], unit_of: NDArray[Any]) -> list[Tensor]:
    """On the CPU, where the order of the additions is fixed."""
    groups, index = np.unique(unit_of, return_inverse=True)
    return [
        torch.zeros(len(groups), piece.shape[1], dtype=piece.dtype).index_add_(
            0, torch.from_numpy(index), piece.cpu()
        )
        for piece in pieces
    ]


def _clipped_sum(pieces: list[Tensor], clip: float) -> Tensor:
    """A vector that is not finite counts as zero, since a failure would give its row away."""
    pieces = [piece.float() for piece in pieces]
    lengths = torch.stack([torch.linalg.vector_norm(piece, dim=1) for piece in pieces]).norm(dim=0)
    if not (is_finite := lengths.isfinite()).all():
        pieces, lengths = [piece[is_finite] for piece in pieces], lengths[is_finite]
    shrink = clip / lengths.clamp(min=clip)
    return torch.cat([shrink @ piece for piece in pieces])
