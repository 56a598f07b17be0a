"""One constant for each output, and a factor that shrinks them all, fitted to a member's validation loss.

A member can learn its own base rates for free, and can make an overconfident model less so. It does both
before it takes the gradient by which others are paid, so nobody is paid for teaching either.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from alphatune.member.learning.kinds.base import Objective
from alphatune.member.learning.slopes import WithSlope, by_autograd

_STEPS = 6
_DAMPING = 0.01
_FACTORS = (1.0, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1)

Fit = Callable[[Tensor, Tensor], Tensor]
"""A function from outputs and targets to the offsets that suit them."""


def with_offsets(objective: Objective, own_fit: Fit | None = None) -> Objective:
    """The objective at the outputs once they are shrunk and shifted, by amounts that are held fixed."""

    def calibrated(outputs: Tensor, targets: Tensor) -> Tensor:
        factor, offsets = _calibrate(objective, own_fit or partial(fit, objective), outputs.detach(), targets)
        return objective(factor * outputs + offsets, targets)

    return calibrated


def _calibrate(
    objective: Objective, offsets_for: Fit, outputs: Tensor, targets: Tensor
) -> tuple[float, Tensor]:
    """The outputs shrink towards their mean for as long as that lowers the loss."""
    lowest, kept, offsets, mean = math.inf, 1.0, torch.zeros_like(outputs[0]), outputs.mean(dim=0)
    for factor in _FACTORS:
        start = offsets + (kept - factor) * mean
        fitted = start + offsets_for(factor * outputs + start, targets)
        loss = objective(factor * outputs + fitted, targets).item()
        if not loss < lowest:
            break
        lowest, kept, offsets = loss, factor, fitted
    return kept, offsets


def fit(objective: Objective, outputs: Tensor, targets: Tensor) -> Tensor:
    return fit_by_slope(partial(by_autograd, objective), outputs, targets)


def fit_by_slope(with_slope: WithSlope, outputs: Tensor, targets: Tensor) -> Tensor:
    """A few Newton steps, with the mean square of the rows' gradients for the curvature, so any loss will do.

    A step that does not lower the loss is taken back, and the next is a quarter as long.
    """

    def at(offsets: Tensor) -> tuple[float, Tensor]:
        loss, slope = with_slope(outputs + offsets, targets)
        by_row = slope * len(outputs)
        return loss.item(), by_row.mean(dim=0) / (by_row.square().mean(dim=0) + _DAMPING)

    offsets, rate = torch.zeros_like(outputs[0]), 0.5
    lowest, step = at(offsets)
    for _ in range(_STEPS):
        loss, next_step = at(tried := offsets - rate * step)
        if loss < lowest:
            offsets, lowest, step = tried, loss, next_step
        else:
            rate /= 4
    return offsets
