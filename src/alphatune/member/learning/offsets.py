"""One constant for each output, fitted to a member's validation loss.

A member can learn its own base rates for free. So it adds them before it takes the gradient by which others
are paid, and a seller whose labels teach nothing else earns nothing.
"""

import torch
from torch import Tensor

from alphatune.member.learning.kinds.base import Objective

_STEPS = 6
_DAMPING = 0.01


def with_offsets(objective: Objective) -> Objective:
    """The objective at the outputs plus their fitted offsets, which are held fixed."""
    return lambda outputs, targets: objective(outputs + fit(objective, outputs.detach(), targets), targets)


def fit(objective: Objective, outputs: Tensor, targets: Tensor) -> Tensor:
    """A few Newton steps, with the mean square of the rows' gradients for the curvature, so any loss will do.

    A step that does not lower the loss is taken back, and the next is a quarter as long.
    """

    def at(offsets: Tensor) -> tuple[float, Tensor]:
        shifted = (outputs + offsets).requires_grad_()
        loss = objective(shifted, targets)
        by_row = torch.autograd.grad(loss, shifted)[0] * len(outputs)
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
