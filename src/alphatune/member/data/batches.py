"""Prepared data, as training and prediction consume it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

Indices = NDArray[Any] | slice
Take = Callable[[Indices], torch.Tensor]


@dataclass(frozen=True, eq=False)
class Inputs:
    """`take` gives a batch on the CPU. It is a copy, so a model that works in place cannot spoil the rows."""

    count: int
    take: Take
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return self.count


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs with their targets: class indices, or a standardised number."""

    take: Take
    targets: torch.Tensor

    def __len__(self) -> int:
        return len(self.targets)


def copy_rows(array: NDArray[Any], indices: Indices) -> torch.Tensor:
    return torch.from_numpy(array[indices].copy() if isinstance(indices, slice) else array[indices])
