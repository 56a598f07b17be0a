"""The server's step from a round's merged update (Reddi et al. 2021), by the name in `training.server`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from alphatune.mechanism.vectors import Vector


class Settings(NamedTuple):
    beta1: float
    beta2: float
    tau: float


class Moments(NamedTuple):
    """What an optimiser carries from round to round. Each is None until it is first needed."""

    momentum: Vector | None = None
    variance: Vector | None = None


@dataclass(frozen=True)
class ServerOptimizer:
    step: Callable[[Vector, Moments, Settings], tuple[Vector, Moments]]
    """From the merged update to the direction that the model moves in, and the new moments."""
    moments: int
    """How many vectors of the model's length it keeps."""
    default_lr: float = 1.0


def _average(delta: Vector, moments: Moments, _: Settings) -> tuple[Vector, Moments]:
    return delta, moments


def _with_momentum(delta: Vector, moments: Moments, settings: Settings) -> tuple[Vector, Moments]:
    momentum = delta if moments.momentum is None else settings.beta1 * moments.momentum + delta
    return momentum, Moments(momentum)


def _nesterov(delta: Vector, moments: Moments, settings: Settings) -> tuple[Vector, Moments]:
    """Momentum that looks one round ahead, and so overshoots less."""
    momentum, moments = _with_momentum(delta, moments, settings)
    return settings.beta1 * momentum + delta, moments


def _adaptive(
    change: Callable[[Vector, Vector | float], Vector], delta: Vector, moments: Moments, settings: Settings
) -> tuple[Vector, Moments]:
    """FedAdam and FedYogi differ only in how the variance changes, given Δ² and its old value."""
    beta1, beta2, tau = settings
    momentum = (1 - beta1) * delta + (0.0 if moments.momentum is None else beta1 * moments.momentum)
    old = tau**2 if moments.variance is None else moments.variance
    variance = old + (1 - beta2) * change(delta * delta, old)
    return momentum / (np.sqrt(variance) + tau), Moments(momentum, variance)


SERVER_OPTIMIZERS = {
    "fedavg": ServerOptimizer(_average, moments=0),
    "fedavgm": ServerOptimizer(_with_momentum, moments=1),
    "nesterov": ServerOptimizer(_nesterov, moments=1),
    "fedadam": ServerOptimizer(
        partial(_adaptive, lambda square, old: square - old), moments=2, default_lr=0.01
    ),
    "fedyogi": ServerOptimizer(
        partial(_adaptive, lambda square, old: square * np.sign(square - old)), moments=2, default_lr=0.01
    ),
}
