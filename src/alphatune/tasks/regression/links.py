"""How a regression's output gives an expected target, and the loss that goes with each distribution.

A target is a label, or a label per unit of exposure, over the agreed scale. Under the normal distribution the
agreed mean is taken off first. Under the others that mean is m in the targets' units, and an output o gives

    μ = m exp(s o)        loss = r² · deviance_p(target / m, μ / m)
    r = max(m, 0.15)      s = min(1 / m, r^(p − 1))

So an output of 0 is the mean under every distribution, and near the mean the loss is the squared error of the
standardised label. The usual learning rates then suit counts and amounts of any size. The smaller s of a
Tweedie label keeps a network from chasing its few large amounts.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.schema import Profile, Schema

POWERS = {"normal": 0.0, "poisson": 1.0, "tweedie": 1.5}
"""The variance of a label is proportional to its mean to this power."""
_LINEAR_FROM = 5.0
"""Beyond exp(5) times the mean, μ grows linearly, so that one far input cannot outweigh all other rows."""
_LEAST_RATIO, _TINY = 1e-6, 1e-300
_LEAST_MEAN = 0.15
"""The loss of a rarer label is scaled as if it had this mean, or weight decay would flatten its model."""


class Link(Protocol):
    @property
    def power(self) -> float:
        """The power of the deviance."""

    def means(self, outputs: Tensor) -> Tensor:
        """The expected target for each output."""

    def outputs_for(self, means: NDArray[Any]) -> NDArray[Any]:
        """The outputs that give these expected targets."""

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of each output at its target."""

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        """The derivative of each of those losses in its output."""


@dataclass(frozen=True)
class Identity:
    power: ClassVar[float] = 0.0

    def means(self, outputs: Tensor) -> Tensor:
        return outputs

    def outputs_for(self, means: NDArray[Any]) -> NDArray[Any]:
        return means

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets) ** 2

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(2 * (outputs - targets))


@dataclass(frozen=True)
class Logarithm:
    power: float
    mean: float
    """The agreed mean in the targets' units."""

    @property
    def step(self) -> float:
        """What an output of 1 adds to the logarithm of the expected target."""
        return min(1 / self.mean, math.pow(max(self.mean, _LEAST_MEAN), self.power - 1))

    def means(self, outputs: Tensor) -> Tensor:
        return self._log_ratios(outputs).exp() * outputs.new_tensor([self.mean])

    def outputs_for(self, means: NDArray[Any]) -> NDArray[Any]:
        ratios = np.log(np.maximum(means / self.mean, _LEAST_RATIO))
        bent = np.minimum(ratios, _LINEAR_FROM) + np.expm1(np.maximum(ratios - _LINEAR_FROM, 0))
        return np.asarray(bent / self.step)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The terms of a deviance nearly cancel where counts are large, so they get double precision."""
        relative = deviances(self._log_ratios(outputs.double()), targets.double() / self.mean, self.power)
        return (max(self.mean, _LEAST_MEAN) ** 2 * relative).to(outputs.dtype)

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        logs = outputs.astype(np.float64) * self.step
        growth = np.maximum(logs - _LINEAR_FROM, 0) + 1
        ratios = np.exp(np.minimum(logs, _LINEAR_FROM)) * growth
        by_log_ratio = 2 * (ratios - targets / self.mean) * ratios.clip(min=_TINY) ** (1 - self.power)
        return np.asarray(max(self.mean, _LEAST_MEAN) ** 2 * self.step * by_log_ratio / growth)

    def _log_ratios(self, outputs: Tensor) -> Tensor:
        logs = outputs * self.step
        excess = (logs - _LINEAR_FROM).relu()
        return logs - excess + excess.log1p()


def deviances(log_means: Tensor, labels: Tensor, power: float) -> Tensor:
    """Each label's Tweedie deviance, for a power from 1, which is Poisson's, to under 2."""
    if power == 1:
        return 2 * (torch.xlogy(labels, labels) - labels * (log_means + 1) + log_means.exp())
    low, high = 1 - power, 2 - power
    at_mean = (high * log_means).exp() / high - labels * (low * log_means).exp() / low
    return 2 * (at_mean + labels**high / (low * high))


def link_of(schema: Schema) -> Link:
    if not schema.has_log_link:
        return Identity()
    return Logarithm(POWERS[schema.distribution], schema.target_mean / schema.target_scale)


def own_offset(profile: Profile, schema: Schema) -> float:
    """Under a log link, the output that gives a member's own rate. It is 0 where that is not known."""
    exposure = profile.exposure.moments if profile.exposure else None
    if not (profile.target and profile.target.mean > 0) or (schema.exposure and not exposure):
        return 0.0
    rate = profile.target.mean / (exposure.mean if exposure else 1.0)
    return float(link_of(schema).outputs_for(np.array(rate / schema.target_scale)))
