"""The length of each row's vector, and the sum of the vectors once none is longer than a clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm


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
