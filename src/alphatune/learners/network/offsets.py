"""Keeping a member's base rates out of the pilots, so that nobody is paid for teaching them.

A member can learn its own base rates for free, and can make an overconfident model less so. It does both
before it takes the gradient by which others are paid, so nobody is paid for teaching either.

A member whose rows look unlike the others' could otherwise be paid for teaching that rows like its own have
its base rates, which it does as well with shuffled labels. The counts used here are in the agreed schema and
in the member's own profile, so nothing more is disclosed.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.learners.network.loss import WithGradient
from alphatune.learners.network.training import Trainer
from alphatune.schema import Profile, Schema
from alphatune.schema.spelling import class_finder
from alphatune.tasks.regression.links import own_offset

_STEPS = 6
_DAMPING = 0.01
_SETTLED = 1e-5
"""The search for offsets ends once a step would lower the loss by no more than this share."""
_FACTORS = (1.0, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1)

Fit = Callable[[Tensor, Tensor], tuple[float, Tensor]]
"""A function from outputs and targets to the lowest loss that offsets give, and those offsets."""


def calibrated(objective: WithGradient) -> WithGradient:
    """The objective at the outputs once they are shrunk and shifted, by amounts that are held fixed."""

    def with_gradient(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        factor, offsets = calibration(partial(fit, objective), outputs, targets)
        loss, by_output = objective(factor * outputs + offsets, targets)
        return loss, factor * by_output

    return with_gradient


def calibration(offsets_for: Fit, outputs: Tensor, targets: Tensor) -> tuple[float, Tensor]:
    """A factor and offsets. The outputs shrink towards their mean for as long as that lowers the loss."""
    lowest, kept, offsets, mean = math.inf, 1.0, torch.zeros_like(outputs[0]), outputs.mean(dim=0)
    for factor in _FACTORS:
        start = offsets + (kept - factor) * mean
        loss, more = offsets_for(factor * outputs + start, targets)
        if not loss < lowest:
            break
        lowest, kept, offsets = loss, factor, start + more
    return kept, offsets


@np.errstate(all="ignore")
def fit(with_gradient: WithGradient, outputs: Tensor, targets: Tensor) -> tuple[float, Tensor]:
    """A few Newton steps, with the mean square of the rows' gradients for the curvature, so any loss will do.

    A step that does not lower the loss is taken back, and the next is a quarter as long. After one that does,
    the change in the gradient says how long it should have been.
    """

    def at(offsets: NDArray[Any]) -> tuple[float, NDArray[Any], NDArray[Any]]:
        loss, by_output = with_gradient(outputs + torch.from_numpy(offsets).to(outputs.device), targets)
        found = by_output.cpu().numpy()
        gradient, curvature = np.add.reduce(found), len(found) * np.add.reduce(found * found)
        return loss.item(), gradient, gradient / (curvature + _DAMPING)

    offsets, rate = np.zeros_like(outputs[0].cpu().numpy()), 0.5
    lowest, gradient, step = at(offsets)
    for _ in range(_STEPS):
        if rate * (promised := float(np.vdot(step, gradient))) <= _SETTLED * abs(lowest):
            break
        loss, next_gradient, next_step = at(tried := offsets - rate * step)
        if loss < lowest:
            rate /= min(max(1 - float(np.vdot(step, next_gradient)) / promised, 0.5), 2.0)
            offsets, lowest, gradient, step = tried, loss, next_gradient, next_step
        else:
            rate /= 4
    return lowest, torch.from_numpy(offsets).to(outputs.device)


def without_base_rates(trainer: Trainer, classes: Mapping[str, int], schema: Schema) -> Trainer:
    """The trainer with the member's offsets added to the logits. Only a task with classes has any."""
    if not any(schema.class_counts):
        return trainer
    own, index_of = torch.zeros(len(schema.classes), dtype=torch.int64), class_finder(schema.classes)
    for name, count in classes.items():
        if (index := index_of(name)) is not None:
            own[index] += count
    found = base_rate_offsets(own, torch.tensor(schema.class_counts)).to(trainer.network.device)
    return replace(trainer, loss=replace(trainer.loss, training_offsets=found))


def without_base_level(trainer: Trainer, profile: Profile, schema: Schema) -> Trainer:
    """The trainer with the member's own rate added to the output, where that is of a count or an amount."""
    if not schema.has_log_link:
        return trainer
    found = torch.tensor([own_offset(profile, schema)], device=trainer.network.device)
    return replace(trainer, loss=replace(trainer.loss, training_offsets=found))


def base_rate_offsets(own: Tensor, pooled: Tensor) -> Tensor:
    """For each class, the log of its share at the member over its share among all members.

    Shares are taken among the classes that the member has, and any other class gets 0. So a member still
    teaches which classes its rows belong to, even if they all belong to one.
    """
    held = (own > 0) & (pooled > 0)
    ratios = (own / own[held].sum()) / (pooled / pooled[held].sum())
    return torch.where(held, ratios.log(), 0.0)
