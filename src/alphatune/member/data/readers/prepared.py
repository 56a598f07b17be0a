"""Inputs that their owner has prepared already, as one tensor."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data.batches import copy_rows
from alphatune.problems import Problems, gist
from alphatune.schema import TensorProfile


@dataclass(frozen=True, eq=False)
class Stacked:
    """One tensor with a row for each example."""

    values: torch.Tensor
    profile: TensorProfile
    digest: bytes

    @staticmethod
    def of(origin: str, array: Any) -> "Stacked":
        try:
            values = as_input(array)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{origin}: the inputs are not numbers ({gist(error)}).") from None
        values = values[:, None] if values.ndim == 1 else values
        problems = Problems()
        problems.add_rows(
            np.flatnonzero(~values.isfinite().flatten(1).all(dim=1).numpy()),
            lambda row: f"{origin}, row {row + 1}: the input holds NaN or infinity. Replace it.",
        )
        problems.refuse()
        digest = hashlib.sha256(values.numpy().tobytes()).digest()
        return Stacked(values, tensor_profile(values.shape[1:], values.dtype), digest)

    def fetch(self, rows: NDArray[Any]) -> torch.Tensor:
        return copy_rows(self.values, rows)


def as_input(value: Any) -> torch.Tensor:
    tensor = value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))
    return tensor.float() if tensor.is_floating_point() or tensor.dtype == torch.bool else tensor


def tensor_profile(shape: Sequence[int], dtype: torch.dtype) -> TensorProfile:
    return TensorProfile(shape=tuple(shape), dtype=str(dtype).removeprefix("torch."))
