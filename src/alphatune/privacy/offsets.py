"""The constants that a private member adds to a pilot's outputs, so that nobody is paid for base rates.

They do the work of `learners.network.offsets`, from noisy sums alone. The pooled shares of
the classes are not known under privacy, so a member leaves out the whole of its own.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from alphatune.learners.network.learner import Learner
from alphatune.market_file.privacy import SPAN
from alphatune.privacy.gradients import RowGradients
from alphatune.privacy.sums import NoisySums, shrinkage
from alphatune.protocol.model import Model
from alphatune.tasks import KINDS
from alphatune.tasks.scores import Objective

_DOUBT = 2.0
"""A count is believed from so many deviations of its noise."""
_OUTPUT_CLIP = 2.0
"""Under cross-entropy, a row's gradient by the outputs and its square together are never longer than this."""
_LEAST_CURVATURE = {True: 0.05, False: 1.0}
"""With classes and without. It keeps a noisy curvature from making a huge step."""


def shifted(objective: Objective, offsets: Tensor) -> Objective:
    return lambda outputs, targets: objective(outputs + offsets, targets)


def base_rates(learner: Learner, sums: NoisySums) -> Tensor:
    """The outputs that fit the labels with no look at the inputs: the classes' log shares, or the mean."""
    classes, width = learner.schema.outputs, math.prod(learner.schema.input_shape)
    if not KINDS[learner.terms.task.kind].has_classes:
        return _mean_label(sums, width)
    shares = sums.mean(lambda _, labels: [functional.one_hot(labels, classes)], classes, 1.0, width)
    # As without privacy, a class that the member lacks gets 0, so it still teaches which classes it has.
    held = shares > _DOUBT * sums.deviation(1.0)
    return torch.where(held, (shares / shares[held].mean()).log(), 0.0).float()


def fitted(learner: Learner, model: Model, start: Tensor, sums: NoisySums, clip: float) -> Tensor:
    """Newton's steps towards the offsets at which the validation loss has no gradient by them.

    Each row's gradient by the outputs is shrunk as `clip` will shrink that by the parameters. Clipping weighs
    down the rarer class, so a fit without it would leave a gradient that pays whoever makes that class rarer.
    """
    learner.network.load(model)
    offsets, loss = start.clone(), learner.loss.surrogate("loss")
    by_row = RowGradients.of(learner, lambda outputs, targets: loss(outputs + offsets, targets))

    def clipped_by_outputs(inputs: Tensor, targets: Tensor) -> list[Tensor]:
        gradients, by_outputs = by_row.with_outputs(inputs, targets)
        by_outputs = shrinkage(gradients, clip)[:, None] * by_outputs
        return [by_outputs, by_outputs.square()]

    least = _LEAST_CURVATURE[KINDS[learner.terms.task.kind].has_classes]
    doubt = math.sqrt(2) * sums.deviation(_OUTPUT_CLIP)
    for _ in range(sums.use.count):
        means = sums.mean(clipped_by_outputs, 2 * len(offsets), _OUTPUT_CLIP, by_row.width)
        gradient, curvature = means.to(offsets).view(2, -1)
        offsets -= 0.5 * gradient / (curvature.clamp(min=least) + doubt)
    return offsets


def _mean_label(sums: NoisySums, width: int) -> Tensor:
    """The rows are counted in the same sum, so that clipping a large group does not shrink the mean."""
    clip = math.hypot(1, SPAN / 2)
    total, count = sums.mean(lambda _, labels: [labels, torch.ones_like(labels)], 2, clip, width)
    doubt = _DOUBT * sums.deviation(clip)
    return torch.tensor([float(total * count / (count**2 + doubt**2))])
