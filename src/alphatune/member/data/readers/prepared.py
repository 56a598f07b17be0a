"""Reading tensors and torch data sets, whose inputs their owner has prepared already."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from alphatune.errors import InputError
from alphatune.member.data.batches import copy_rows
from alphatune.member.learning.runtime import seeded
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
            values = _as_input(array)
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
        return Stacked(values, _profile(values.shape[1:], values.dtype), digest)

    def fetch(self, rows: NDArray[Any]) -> torch.Tensor:
        return copy_rows(self.values, rows)


@dataclass(frozen=True, eq=False)
class Lazy:
    """A map-style data set. No input is kept: each is fetched when a batch needs it."""

    dataset: Any
    profile: TensorProfile
    digest: bytes

    @staticmethod
    def survey(origin: str, dataset: Any) -> tuple["Lazy", list[Any] | None]:
        """One pass, for the labels and the fingerprint, and to find a bad item before training does."""
        digest, labels, profiles = hashlib.sha256(), [], set()
        with seeded(0):  # random transforms would otherwise change the fingerprint each time
            for index in range(len(dataset)):
                value, label = _item(origin, dataset, index)
                profiles.add((tuple(value.shape), value.dtype))
                if len(profiles) > 1 or not value.isfinite().all():
                    raise InputError(
                        f"{origin}, item {index}: its input of shape {tuple(value.shape)} holds NaN or "
                        "infinity, or differs in shape or type from those before. Mend the data set."
                    )
                digest.update(value.numpy().tobytes())
                labels.append(label)
        if not profiles:
            raise InputError(f"{origin}: there are no rows of data.")
        unlabelled = all(label is None for label in labels)
        return Lazy(dataset, _profile(*profiles.pop()), digest.digest()), None if unlabelled else labels

    def fetch(self, rows: NDArray[Any]) -> torch.Tensor:
        return torch.stack([_pair(self.dataset[int(row)])[0] for row in rows])


def _as_input(value: Any) -> torch.Tensor:
    tensor = value.detach().cpu() if isinstance(value, torch.Tensor) else torch.tensor(np.array(value))
    return tensor.float() if tensor.is_floating_point() or tensor.dtype == torch.bool else tensor


def _pair(item: Any) -> tuple[torch.Tensor, Any]:
    parts: list[Any] = [*item, None] if isinstance(item, tuple | list) and len(item) <= 2 else [item, None]
    value, label = parts[:2]
    if isinstance(value, Image.Image | dict | str):
        raise TypeError(f"its input is of type {type(value).__name__}")
    label = label.item() if hasattr(label, "item") else label
    return _as_input(value).reshape(np.shape(value) or (1,)), label


def _item(origin: str, dataset: Any, index: int) -> tuple[torch.Tensor, Any]:
    try:
        return _pair(dataset[index])
    except Exception as error:  # The data set is the user's code, and may raise anything.
        raise InputError(
            f"{origin}, item {index}: {gist(error)}. Each item must be a pair of a tensor and one label."
        ) from error


def _profile(shape: Sequence[int], dtype: torch.dtype) -> TensorProfile:
    return TensorProfile(shape=tuple(shape), dtype=str(dtype).removeprefix("torch."))
