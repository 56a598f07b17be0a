"""A member's part of first-order appraisal: carrying directions through its steps, ε ← (I − lr·H) ε.

The products are taken here, so that per-example gradients never leave the member.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import grad, jvp, vmap

from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network
from alphatune.torch_runtime import unfused

Tensors = dict[str, Tensor]

_LARGEST = 1e18


class Tangents:
    def __init__(
        self,
        network: Network,
        loss: Loss,
        directions: Sequence[NDArray[Any]],
        exact: bool,
        weight_decay: float,
    ) -> None:
        self._network, self._loss, self._exact, self._weight_decay = network, loss, exact, weight_decay
        self._directions = network.unflatten(np.stack(directions))
        self._count = len(directions)
        self.examples = 0

    def observe(self, inputs: Tensor, targets: Tensor, lr: float) -> None:
        parameters = {name: p.detach() for name, p in self._network.parameters.items()}
        self._network.set_mode(training=False)  # so that dropout draws nothing, and training is unchanged
        with unfused(self._network.recurrent):
            products = (self._hessian if self._exact else self._outer_product)(parameters, inputs, targets)
        self._network.set_mode(training=True)
        for name, direction in self._directions.items():
            direction -= lr * (products[name] + self._weight_decay * direction)
        self.examples += len(targets) * (self._count if self._exact else 1)

    def result(self) -> tuple[NDArray[Any], ...]:
        """An overflow is sent as a huge number, from which the coordinator sees that the tensor grew."""
        flat = torch.cat([d.reshape(self._count, -1) for d in self._directions.values()], dim=1)
        return tuple(flat.nan_to_num(_LARGEST).clamp(-_LARGEST, _LARGEST).cpu().numpy())

    def _batch_loss(self, parameters: Tensors, inputs: Tensor, targets: Tensor) -> Tensor:
        return self._loss.for_training(self._network.forward(inputs, parameters), targets)

    def _outer_product(self, parameters: Tensors, inputs: Tensor, targets: Tensor) -> Tensors:
        """H ≈ the batch's mean of g gᵀ over per-example gradients g, one block for each tensor."""
        gradients = self._each(
            lambda row: grad(self._batch_loss)(parameters, row["inputs"], row["targets"]),
            {"inputs": inputs.unsqueeze(1), "targets": targets.unsqueeze(1)},
        )
        products = {}
        for name, direction in self._directions.items():
            g = gradients[name].reshape(len(targets), -1).to(direction.dtype)
            products[name] = (direction.reshape(self._count, -1) @ g.T @ g).view_as(direction) / len(targets)
        return products

    def _hessian(self, parameters: Tensors, inputs: Tensor, targets: Tensor) -> Tensors:
        def product(direction: Tensors) -> Any:
            return jvp(lambda at: grad(self._batch_loss)(at, inputs, targets), (parameters,), (direction,))[1]

        return self._each(product, self._network.in_own_types(self._directions))

    def _each(self, function: Callable[[Tensors], Tensors], stacked: Tensors) -> Tensors:
        """Map a function along the first axis. It takes a loop for recurrent layers, which `vmap` refuses."""
        if not self._network.recurrent:
            mapped: Tensors = vmap(function)(stacked)
            return mapped
        slices = zip(*stacked.values(), strict=True)
        results = [function(dict(zip(stacked, tensors, strict=True))) for tensors in slices]
        return {name: torch.stack([result[name] for result in results]) for name in results[0]}
