"""Merging updates as they stream in, and the server's step.

Sums are kept in double precision and taken in name order, so a merge never depends on who replied first.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from alphatune.frozen import Frozen
from alphatune.mechanism import update_clipping
from alphatune.mechanism.server_optimizers import SERVER_OPTIMIZERS, Moments, Settings
from alphatune.protocol.codec import Array
from alphatune.protocol.model import Model, Update, dot
from alphatune.terms import TrainingTerms

_BLOW_UP = 100


class ServerState(Frozen):
    """One federated run between rounds: its model and its server optimiser's state."""

    model: Model
    momentum: Array | None = None
    variance: Array | None = None
    longest: dict[str, float] = Field(default_factory=dict)
    """The length of each member's longest update so far, in a run whose updates are bounded."""


class WeightedMean:
    """A running weighted mean. Integer and boolean tensors take the largest value sent instead."""

    def __init__(self) -> None:
        self.weight = 0.0
        self._delta: Any = 0.0
        self._buffers: Any = 0.0
        self._counters: Any = None

    def add(self, update: Update, weight: float) -> None:
        if not weight:
            return
        self.weight += weight
        self._delta += np.multiply(update.delta, weight, dtype=np.float64)
        self._buffers += np.multiply(update.buffers, weight, dtype=np.float64)
        first = self._counters is None
        self._counters = update.counters if first else np.maximum(self._counters, update.counters)

    def mean(self) -> Update:
        return Update(
            delta=self._delta / self.weight, buffers=self._buffers / self.weight, counters=self._counters
        )


def length(vector: NDArray[Any]) -> float:
    return math.sqrt(dot(vector, vector))


def usable(update: Update | None, start: Model) -> Update | None:
    """The update, or None if training diverged to infinity or to a step of 100 model lengths."""
    if update is None:
        return None
    step = length(update.delta)
    return update if step <= _BLOW_UP or step <= _BLOW_UP * (1 + length(start.parameters)) else None


def bounded(
    server: ServerState, updates: Mapping[str, Update], efforts: Mapping[str, float]
) -> tuple[ServerState, dict[str, Update]]:
    """The run, which notes the lengths, and its updates within the limits of `mechanism.update_clipping`."""
    lengths = {name: length(update.delta) for name, update in updates.items()}
    longest = server.longest | {
        name: max(own, server.longest.get(name, 0.0)) for name, own in lengths.items()
    }
    factors = update_clipping.shrinkage(
        *(np.array([figures[name] for name in updates]) for figures in (lengths, efforts, longest))
    )
    return server.model_copy(update={"longest": longest}), {
        name: update if factor == 1 else update.model_copy(update={"delta": update.delta * factor})
        for (name, update), factor in zip(updates.items(), factors.tolist(), strict=True)
    }


def server_update(server: ServerState, merged: Update, terms: TrainingTerms) -> ServerState:
    """The server's step. Buffers keep their plain mean, so no variance turns negative."""
    settings = Settings(terms.server_momentum, terms.server_beta2, terms.server_epsilon)
    optimizer = SERVER_OPTIMIZERS[terms.server]
    step, (momentum, variance) = optimizer.step(
        merged.delta, Moments(server.momentum, server.variance), settings
    )
    start = server.model
    model = Model(
        parameters=(start.parameters + terms.server_lr * step).astype(start.parameters.dtype),
        buffers=merged.buffers.astype(start.buffers.dtype),
        counters=merged.counters,
    )
    return ServerState(model=model, momentum=momentum, variance=variance, longest=server.longest)
