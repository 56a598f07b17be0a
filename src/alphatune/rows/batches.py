"""Prepared rows as tensors, which training and prediction consume."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray

from alphatune.inputs.reading import Indices, Take

TakeTensors = Callable[[Indices], torch.Tensor]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows without targets. `take` copies each batch, so a model that works in place cannot spoil them."""

    count: int
    take: TakeTensors
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return self.count


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs with their targets, as the task's kind makes them. Any row weight is their last column."""

    take: TakeTensors
    targets: torch.Tensor
    lazy: bool = False
    """Whether each batch is fetched anew from the user's data set."""

    @staticmethod
    def of(take: Take, targets: NDArray[Any], lazy: bool, device: torch.device | None) -> "Rows":
        rows = Rows(as_tensors(take), torch.from_numpy(targets), lazy)
        if device and device.type == "cuda":  # A quarter of what is free leaves room for models and members.
            return rows.kept_on(device, torch.cuda.mem_get_info(device)[0] // 4)
        return rows

    def __len__(self) -> int:
        return len(self.targets)

    def kept_on(self, device: torch.device, room: int) -> "Rows":
        """The same rows with their inputs on the device, if those are fixed and take at most `room` bytes."""
        if self.lazy or len(self) * self.take(slice(0, 1)).nbytes > room:
            return self
        return Rows(partial(copy_rows, self.take(slice(None)).to(device)), self.targets.to(device))


def as_tensors(take: Take) -> TakeTensors:
    return lambda indices: torch.from_numpy(take(indices))


def copy_rows(values: torch.Tensor, indices: Indices) -> torch.Tensor:
    if isinstance(indices, slice):
        return values[indices].clone()
    return values.index_select(0, torch.from_numpy(indices).to(values.device))
