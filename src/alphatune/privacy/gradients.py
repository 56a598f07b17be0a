"""DP-SGD (Abadi et al. 2016) and private validation gradients, from each row's own gradient.

Each row passes through the network alone and in evaluation mode. So no layer can mix rows, and no row's
gradient depends on its place in a batch, as it would under dropout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import grad, vmap

from alphatune import torch_runtime
from alphatune.learners.network.learner import Learner
from alphatune.learners.network.network import Network
from alphatune.learners.network.optimizers import LocalOptimizer
from alphatune.privacy.sums import NoisySums, Outer, Piece
from alphatune.protocol.model import Model, Update
from alphatune.tasks.scores import Objective
from alphatune.terms.task import BUILT_IN_MODELS

_DENSE_LAYERS = (nn.Flatten, nn.Linear, nn.ReLU)

Found = tuple[list[Piece], Tensor]
"""Each row's gradient by the parameters, and its gradient by the outputs."""


@dataclass(frozen=True)
class RowGradients:
    """The gradients of one objective, at whatever weights the network has when they are asked for."""

    with_outputs: Callable[[Tensor, Tensor], Found]
    width: int
    """How many numbers one row's gradient takes up."""

    @staticmethod
    def of(learner: Learner, objective: Objective) -> "RowGradients":
        network = learner.network
        if not _is_dense(learner):
            of_each = partial(_by_vmap, network, objective, learner.schema.outputs)
            return RowGradients(of_each, sum(network.sizes))
        width = sum(sum(parameter.shape) for parameter in network.parameters.values())
        return RowGradients(partial(_by_layer, network, objective), width)

    def __call__(self, inputs: Tensor, targets: Tensor) -> list[Piece]:
        return self.with_outputs(inputs, targets)[0]


def _is_dense(learner: Learner) -> bool:
    """Only this package's own layers and losses are known to keep the rows of a batch apart."""
    module = learner.network.module
    return (
        learner.terms.task.model in (None, *BUILT_IN_MODELS)
        and not learner.loss.custom
        and type(module) is nn.Sequential
        and all(type(layer) in _DENSE_LAYERS for layer in module)
        and all(parameter.requires_grad for parameter in module.parameters())
    )


def _by_vmap(network: Network, objective: Objective, outputs: int, inputs: Tensor, targets: Tensor) -> Found:
    """`vmap` refuses any random draw."""

    def loss(parameters: dict[str, Tensor], nudge: Tensor, row: Tensor, target: Tensor) -> Tensor:
        return objective(network.forward(row[None], parameters) + nudge, target[None])

    weights = {name: parameter.detach() for name, parameter in network.parameters.items()}
    nudge = torch.zeros(outputs, device=network.device)
    with torch_runtime.unfused(network.recurrent):
        found, by_outputs = vmap(grad(loss, (0, 1)), (None, None, 0, 0))(
            weights, nudge, inputs.to(network.device), targets.to(network.device)
        )
    return [found[name] for name in weights], by_outputs


def _by_layer(network: Network, objective: Objective, inputs: Tensor, targets: Tensor) -> Found:
    """A row's gradient by a layer's weights is the outer product of that by its output and its input."""
    values, entering, leaving = inputs.to(network.device, network.precision), [], []
    for layer in network.module.children():
        before, values = values, layer(values)
        if isinstance(layer, nn.Linear):
            entering.append(before.detach())
            leaving.append(values)
    by_outputs = torch.autograd.grad(objective(values, targets.to(network.device)) * len(values), leaving)
    pairs = zip(by_outputs, entering, strict=True)
    return [
        piece for by_output, given in pairs for piece in (Outer(by_output, given), by_output)
    ], by_outputs[-1]


def train(
    learner: Learner, start: Model, objective: Objective, lr: float, sums: NoisySums, clip: float
) -> Update | None:
    """A round in which every step is noised. The optimiser sees nothing but the noisy means."""
    network, training = learner.network, learner.terms.training
    network.load(start)
    parameters = list(network.parameters.values())
    optimizer = LocalOptimizer(
        parameters, start.parameters, training.optimizer, training.hyperparameters(), lr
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
