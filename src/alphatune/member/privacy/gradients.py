"""DP-SGD (Abadi et al. 2016) and private validation gradients, from each row's gradient by `torch.func`.

Each row passes through the network alone and in evaluation mode. So no layer can mix rows, and no row's
gradient depends on its place in a batch, as it would under dropout.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import grad, vmap

from alphatune.member.learner import Learner
from alphatune.member.learning import runtime
from alphatune.member.learning.local_optimizer import LocalOptimizer
from alphatune.member.learning.network import Network
from alphatune.member.privacy.sums import ByRow, NoisySums
from alphatune.protocol.model import Model, Update

_OFFSET_CLIP = 2.0
"""Under cross-entropy, a row's slopes and their squares together are never longer than this."""
_LEAST_CURVATURE = {True: 0.05, False: 1.0}
"""With classes and without. It keeps a noisy curvature from making a wild step."""

Objective = Callable[[Tensor, Tensor], Tensor]


def train(learner: Learner, start: Model, lr: float, sums: NoisySums, clip: float) -> Update | None:
    """A round in which every step is noised. The optimiser sees nothing but the noisy means."""
    network, training = learner.network, learner.terms.training
    network.load(start)
    parameters = list(network.parameters.values())
    optimizer = LocalOptimizer(
        network, parameters, start.parameters, training.optimizer, training.hyperparameters(), lr
    )
    by_row = row_gradients(network, learner.loss.for_training)
    for _ in range(sums.use.count):
        mean = sums.mean(by_row, len(start.parameters), clip).float().to(network.device)
        pieces = torch.split(mean, list(network.sizes))
        # The optimiser takes a loss, and this one has the noisy mean as its gradient.
        optimizer.step(
            torch.stack([(p.flatten() * g).sum() for p, g in zip(parameters, pieces, strict=True)]).sum()
        )
    delta = network.snapshot(optimizer.masters).parameters - start.parameters
    is_finite = np.isfinite(delta).all()
    return Update(delta=delta, buffers=start.buffers, counters=start.counters) if is_finite else None


def validation_gradient(
    network: Network, model: Model, objective: Objective, sums: NoisySums, clip: float
) -> NDArray[Any]:
    network.load(model)
    mean = sums.mean(row_gradients(network, objective), len(model.parameters), clip)
    return mean.float().numpy().astype(model.parameters.dtype)


def with_offsets(learner: Learner, model: Model, sums: NoisySums) -> Objective:
    """The loss at the outputs plus offsets, which are fitted as in `learning.offsets` but to noisy sums."""
    network, outputs, loss = learner.network, learner.schema.outputs, learner.loss.surrogate("loss")
    network.load(model)
    offsets = torch.zeros(outputs, device=network.device)

    def slopes(inputs: Tensor, targets: Tensor) -> list[Tensor]:
        def of_row(row: Tensor, target: Tensor) -> Tensor:
            logits = network.forward(row[None]).detach()
            slope: Tensor = grad(lambda shifted: loss(shifted, target[None]))(logits + offsets)
            return slope

        with torch.no_grad(), runtime.unfused(network.recurrent):
            found = vmap(of_row)(inputs.to(network.device), targets.to(network.device))
        return [found, found.square()]

    least = _LEAST_CURVATURE[learner.terms.task.facts.has_classes]
    for _ in range(sums.use.count):
        slope, curvature = sums.mean(slopes, 2 * outputs, _OFFSET_CLIP).float().to(network.device).view(2, -1)
        doubt = _OFFSET_CLIP * sums.use.noise / sums.use.rows
        offsets -= 0.5 * slope / (curvature.clamp(min=least) + math.sqrt(2) * doubt)
    return lambda logits, targets: loss(logits + offsets, targets)


def row_gradients(network: Network, objective: Objective) -> ByRow:
    """Each row's gradient at the network's present weights. `vmap` refuses any random draw."""

    def loss(parameters: dict[str, Tensor], row: Tensor, target: Tensor) -> Tensor:
        return objective(network.forward(row[None], parameters), target[None])

    weights = {name: parameter.detach() for name, parameter in network.parameters.items()}
    of_each = vmap(grad(loss), (None, 0, 0))

    def by_row(inputs: Tensor, targets: Tensor) -> list[Tensor]:
        with runtime.unfused(network.recurrent):
            found = of_each(weights, inputs.to(network.device), targets.to(network.device))
        return [found[name] for name in weights]

    return by_row
