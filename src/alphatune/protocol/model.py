"""A model as it travels: three flat arrays. Frozen tensors stay with the members and are not in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from alphatune.frozen import Frozen
from alphatune.protocol.codec import Array


class Model(Frozen):
    parameters: Array
    """The trainable tensors, in single precision at least."""
    buffers: Array
    """Floating-point state such as BatchNorm's running statistics."""
    counters: Array
    """Integer and boolean state."""

    @property
    def nbytes(self) -> int:
        return self.parameters.nbytes + self.buffers.nbytes + self.counters.nbytes


class Update(Frozen):
    """The outcome of local training: Δ for the parameters, and the new value of the rest."""

    delta: Array
    buffers: Array
    counters: Array

    def applied_to(self, start: Model) -> Model:
        return Model(parameters=start.parameters + self.delta, buffers=self.buffers, counters=self.counters)


@dataclass(frozen=True)
class ModelSpec:
    """What the coordinator knows of the network, which it never runs."""

    initial: Model
    initial_for: Callable[[int], Model]
    """The initial weights of a pilot. The first pilot's are `initial`."""
    start: Callable[[], Model]
    """The model from which tuning starts. Only those who take part may be sent it."""
    earlier: Callable[[], Model]
    """`start`, with any trees that the earlier model has."""
    sizes: tuple[int, ...]
    """The length of each trainable tensor in `Model.parameters`."""
    digest: str
    """Covers the tensors' names, shapes and types and the frozen values, which all members must share."""
    export: Callable[[Model], bytes]
    restore: Callable[[bytes], Model]
    warnings: tuple[str, ...]


class Blend(Model):
    """A model that remembers the two that it was made from, so that a link need not carry all three."""

    _origin: tuple[Model, Model, float] = PrivateAttr()

    @classmethod
    def of(cls, mean: Model, latest: Model, share: float) -> "Blend":
        made = cls(
            parameters=mix(mean.parameters, latest.parameters, share),
            buffers=mix(mean.buffers, latest.buffers, share),
            counters=latest.counters,
        )
        # Plain copies, so that a running mean does not keep every earlier one alive.
        made._origin = Model(**dict(mean)), Model(**dict(latest)), share
        return made

    @property
    def origin(self) -> tuple[Model, Model, float]:
        return self._origin


def blend(mean: Model, latest: Model, share: float) -> Model:
    """A running mean of models, after taking in `share` of the latest. Counters are the latest's."""
    return latest if share == 1 else Blend.of(mean, latest, share)


def mix(mean: NDArray[Any], latest: NDArray[Any], share: float) -> NDArray[Any]:
    mixed: NDArray[Any] = (1 - share) * mean + share * latest
    return mixed


def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """An inner product in double precision. It avoids BLAS, whose rounding depends on the thread count."""
    return float(np.einsum("i,i->", a, b, dtype=np.float64))
