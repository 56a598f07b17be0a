"""DP-SGD (Abadi et al. 2016) and private validation gradients."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.member.learner import Learner
from alphatune.member.learning.kinds.base import Objective
from alphatune.member.learning.local_optimizer import LocalOptimizer
from alphatune.member.privacy.row_gradients import RowGradients
from alphatune.member.privacy.sums import NoisySums
from alphatune.protocol.model import Model, Update


def train(
    learner: Learner, start: Model, objective: Objective, lr: float, sums: NoisySums, clip: float
) -> Update | None:
    """A round in which every step is noised. The optimiser sees nothing but the noisy means."""
    network, training = learner.network, learner.terms.training
    network.load(start)
    parameters = list(network.parameters.values())
    optimizer = LocalOptimizer(
        network, parameters, start.parameters, training.optimizer, training.hyperparameters(), lr
    )
    by_row = RowGradients.of(learner, objective)
    for _ in range(sums.use.count):
        mean = sums.mean(by_row, len(start.parameters), clip, by_row.width).float().to(network.device)
        # The optimiser takes a loss, and this one has the noisy mean as its gradient.
        optimizer.step((torch.cat([parameter.flatten() for parameter in parameters]) * mean).sum())
    delta = network.snapshot(optimizer.masters).parameters - start.parameters
    is_finite = np.isfinite(delta).all()
    return Update(delta=delta, buffers=start.buffers, counters=start.counters) if is_finite else None


def validation_gradient(
    learner: Learner, model: Model, objective: Objective, sums: NoisySums, clip: float
) -> NDArray[Any]:
    learner.network.load(model)
    by_row = RowGradients.of(learner, objective)
    mean = sums.mean(by_row, len(model.parameters), clip, by_row.width)
    return mean.float().numpy().astype(model.parameters.dtype)
