"""The one way in which rows reach anything that leaves a private member: a sum, clipped and noised."""

import hmac
import json
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from numpy.typing import NDArray
from torch import Tensor
from torch.linalg import vector_norm

from alphatune import torch_runtime
from alphatune.errors import RunError
from alphatune.privacy.schedule import Use
from alphatune.rows.batches import Rows, copy_rows

_NUMBERS_AT_ONCE = 2**21
_ROW_BLOCK = 32
"""Vectorised kernels treat the rows of whole blocks alike, and may round those left over in another way."""


@dataclass(frozen=True)
class Outer:
    """Each row's outer product of two vectors. Its length and its sum are found without writing it out."""

    left: Tensor
    right: Tensor


Piece = Tensor | Outer
"""A stretch of each row's vector, with the rows on the first axis."""


def written_out(pieces: Sequence[Piece]) -> Tensor:
    """The whole vectors, one in each row."""
    parts = (p.left[:, :, None] * p.right[:, None] if isinstance(p, Outer) else p for p in pieces)
    return torch.cat([_flat(part) for part in parts], dim=1)


def first_rows(pieces: Sequence[Piece], count: int) -> list[Piece]:
    return [Outer(p.left[:count], p.right[:count]) if isinstance(p, Outer) else p[:count] for p in pieces]


def shrinkage(pieces: Sequence[Piece], clip: float) -> Tensor:
    """The factor that brings each row's vector within the clip. It is 0 for a vector that is not finite.

    It is also 0 where it would be subnormal, since rounding could then double it.
    """
    lengths: Tensor = vector_norm(torch.stack([_lengths(piece) for piece in pieces]), dim=0)
    factors = (clip / lengths.clamp(min=clip)).float()
    return factors.where(factors >= torch.finfo(factors.dtype).tiny, 0.0)


def clipped_sum(pieces: Sequence[Piece], clip: float) -> Tensor:
    """A vector that is not finite counts as zero, since a failure would give its row away."""
    factors = shrinkage(pieces, clip)
    kept = slice(None) if factors.all() else factors > 0
    return torch.cat([_weighted_sum(piece, factors, kept) for piece in pieces])


def _lengths(piece: Piece) -> Tensor:
    """Single precision would lose a long vector's small entries, or round a tiny factor's length to 0."""
    if isinstance(piece, Outer):
        return _lengths(piece.left) * _lengths(piece.right)
    lengths: Tensor = vector_norm(_flat(piece), dim=1, dtype=torch.float64)
    return lengths


def _weighted_sum(piece: Piece, factors: Tensor, kept: slice | Tensor) -> Tensor:
    if isinstance(piece, Outer):
        return ((factors[kept, None] * piece.left[kept]).T @ piece.right[kept]).flatten()
    return factors[kept] @ _flat(piece)[kept]


def _flat(piece: Tensor) -> Tensor:
    return piece[..., None].flatten(1).float()


ByRow = Callable[[Tensor, Tensor], Sequence[Piece]]
"""A function from some inputs and targets to each row's vector, in pieces."""


def keyed(secret: bytes, purpose: str, *context: object) -> bytes:
    return hmac.digest(secret, json.dumps([purpose, *context], sort_keys=True).encode(), "sha256")


class SecretStream:
    """ChaCha20's key stream. NumPy's and torch's generators can be worked out from their outputs."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()

    def uniform(self, count: int) -> NDArray[Any]:
        """Numbers strictly between 0 and 1."""
        words = np.frombuffer(self._cipher.update(bytes(8 * count)), "<u8")
        return np.asarray(((words >> 12) + 0.5) / 2**52)

    def normal(self, count: int) -> torch.Tensor:
        values: torch.Tensor = torch.special.ndtri(torch.from_numpy(self.uniform(count)))
        return values


@dataclass(frozen=True)
class Units:
    """Rows, and the unit of privacy that each belongs to: the row itself, or its group."""

    rows: Rows
    unit_of: NDArray[Any]
    """Rising numbers from 0, so that the rows of a unit are together."""
    are_groups: bool
    """Whether the terms name a group, even if each has one row."""

    @property
    def count(self) -> int:
        return int(self.unit_of[-1]) + 1 if len(self.unit_of) else 0


class NoisySums:
    """The sums of one use of the rows in one request. It gives no more than the use's count."""

    def __init__(self, units: Units, use: Use, stream: SecretStream) -> None:
        self._units, self.use, self._stream, self._left = units, use, stream, use.count

    def mean(self, by_row: ByRow, size: int, clip: float, width: int | None = None) -> Tensor:
        """The noisy sum of a Poisson sample's vectors of `size` numbers, over the expected rows in a sample.

        A few rows are summed at a time, each of which takes up `width` numbers on its way. Those sums and the
        noise are added in double precision, and the caller rounds away their lowest bits.
        """
        if not self._left:
            raise RuntimeError("this sum is not in the schedule")
        self._left -= 1
        units, use = self._units, self.use
        total = self._stream.normal(size) * (use.noise * clip)
        is_drawn = self._stream.uniform(units.count) < use.rate
        for pieces in self._by_unit(by_row, np.flatnonzero(is_drawn[units.unit_of]), size, width or size):
            total += clipped_sum(pieces, clip).cpu()
        return total / (use.rate * use.rows)

    def deviation(self, clip: float) -> float:
        """The deviation of the noise on each number of a mean."""
        return self.use.noise * clip / (self.use.rate * self.use.rows)

    def _by_unit(
        self, by_row: ByRow, drawn: NDArray[Any], size: int, width: int
    ) -> Iterator[Sequence[Piece]]:
        """The vectors of a few units at a time. A group's is the sum of its rows', however many they are."""
        rows, unit_of, are_groups = self._units.rows, self._units.unit_of, self._units.are_groups
        at_once, begun = _batch_size(self.use, max(width, size * are_groups)), torch.zeros(size)
        for start in range(0, len(drawn), at_once):
            batch, following = drawn[start : start + at_once], drawn[start + at_once : start + at_once + 1]
            pieces = _vectors(by_row, rows, batch, at_once, size)
            if are_groups:
                sums = _by_group(written_out(pieces), unit_of[batch], begun)
                goes_on = unit_of[batch[-1]] in unit_of[following]
                pieces, begun = ([sums[:-1]], sums[-1]) if goes_on else ([sums], torch.zeros(size))
            yield pieces


def _batch_size(use: Use, width: int) -> int:
    """The rows in every batch of a use, which follows from public figures alone.

    Rounding depends on a batch's shape, and the operator can choose weights that magnify it. If the shape
    followed the number of rows drawn, one row could change the vectors of all the others. One row also
    moves the others to other places, so a batch is whole blocks, or a single row if rows are very wide.
    """
    expected, room = use.rate * use.rows, _NUMBERS_AT_ONCE // width
    blocks = min(math.ceil((expected + 3 * math.sqrt(expected)) / _ROW_BLOCK), room // _ROW_BLOCK)
    return max(blocks, 1) * _ROW_BLOCK if room > 1 else 1


def _vectors(by_row: ByRow, rows: Rows, batch: NDArray[Any], at_once: int, size: int) -> Sequence[Piece]:
    """A row on which the user's model or loss raises gets a vector that is not finite, and so counts as zero.

    The operator chooses the weights, so an error that it could see would let it test for one row. A lack of
    memory is no row's fault, since all batches have one shape, and would leave a sum of nothing but noise.
    """
    filled = np.resize(batch, at_once)
    try:
        with torch_runtime.reporting_memory():
            return first_rows(by_row(rows.take(filled), copy_rows(rows.targets, filled)), len(batch))
    except RunError:
        raise
    except Exception as error:
        if len(batch) == 1:
            logging.getLogger("alphatune").warning("A row is left out of a sum, as it raised: %s", error)
            return [torch.full((1, size), torch.nan)]
    halves = (_vectors(by_row, rows, half, at_once, size) for half in np.array_split(batch, 2))
    return [torch.cat([written_out(pieces).cpu() for pieces in halves])]


def _by_group(vectors: Tensor, unit_of: NDArray[Any], begun: Tensor) -> Tensor:
    """Each group's sum. That of the first goes on from `begun`, which the batches before it left.

    Rows are added one by one on the CPU, so a sum rounds alike wherever other groups make a batch end.
    """
    groups, index = np.unique(unit_of, return_inverse=True)
    sums = torch.zeros(len(groups), len(begun))
    sums[0] = begun
    return sums.index_add_(0, torch.from_numpy(index), vectors.cpu())
