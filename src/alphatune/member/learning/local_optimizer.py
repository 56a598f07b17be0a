"""The local optimiser, which starts afresh each round.

It calls torch's functional optimisers. The classes import the compiler, which takes seconds, and add a
third to the step of a small model.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from alphatune.member.learning.network import Network, gradients_of
from alphatune.terms import Hyperparameters

Step = Callable[[list[Tensor]], None]
"""A function that moves the weights in place, given their gradients."""


def _sgd(weights: list[Tensor], hyperparameters: Hyperparameters, lr: float) -> Step:
    velocities: list[Tensor | None] = [None] * len(weights)
    return lambda gradients: sgd(
        weights,
        gradients,
        velocities,
        foreach=False,
        lr=lr,
        momentum=hyperparameters.momentum,
        weight_decay=hyperparameters.weight_decay,
        dampening=0.0,
        nesterov=False,
        maximize=False,
    )


def _adamw(weights: list[Tensor], hyperparameters: Hyperparameters, lr: float) -> Step:
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    steps = [torch.zeros(()) for _ in weights]
    return lambda gradients: adamw(
        weights,
        gradients,
        means,
        squares,
        [],
        steps,
        foreach=False,
        lr=lr,
        beta1=hyperparameters.momentum,
        beta2=0.999,
        eps=1e-8,
        weight_decay=hyperparameters.weight_decay,
        amsgrad=False,
        maximize=False,
    )


OPTIMIZERS: dict[str, Callable[[list[Tensor], Hyperparameters, float], Step]] = {"sgd": _sgd, "adamw": _adamw}
"""How each choice of `training.optimizer` starts a round, given the weights and the round's rate."""


class LocalOptimizer:
    """Steps `parameters`, which hold `start`: one model's vector, or a stack of several models' vectors."""

    def __init__(
        self,
        network: Network,
        parameters: Sequence[Tensor],
        start: NDArray[Any],
        optimizer: str,
        hyperparameters: Hyperparameters,
        lr: float,
    ) -> None:
        self._hyperparameters, self._parameters, self._stack = hyperparameters, parameters, start.shape[:-1]
        halves = {i for i, p in enumerate(self._parameters) if p.element_size() < 4}
        self._origin = list(network.unflatten(start).values()) if halves or hyperparameters.proximal else []
        self.masters = [
            self._origin[i].clone() if i in halves else p.data for i, p in enumerate(self._parameters)
        ]
        """What is stepped: each tensor itself, or a single-precision copy where small steps would vanish."""
        self._halves = [(self._parameters[i].data, self.masters[i]) for i in halves]
        self._apply = OPTIMIZERS[optimizer](self.masters, hyperparameters, lr)

    def step(self, loss: Tensor) -> None:
        found = gradients_of(loss, self._parameters)
        self.descend([g.to(master.dtype) for g, master in zip(found, self.masters, strict=True)])

    def descend(self, gradients: list[Tensor]) -> None:
        """Take a step with these gradients of the loss, one for each of the `masters`."""
        if mu := self._hyperparameters.proximal:  # FedProx adds μ/2 · ‖w − w_0‖² to the loss
            pulls = zip(gradients, self.masters, self._origin, strict=True)
            gradients = [g + mu * (w - origin).to(g.dtype) for g, w, origin in pulls]
        if self._hyperparameters.clip:
            gradients = self._clipped(gradients, self._hyperparameters.clip)
        self._apply(gradients)
        for parameter, master in self._halves:
            parameter.copy_(master)

    def _clipped(self, gradients: list[Tensor], clip: float) -> list[Tensor]:
        """Each model's gradient, scaled down to a length of at most `clip`."""
        flat = [g.flatten(len(self._stack)) if g.ndim > len(self._stack) else g[..., None] for g in gradients]
        length = torch.linalg.vector_norm(torch.cat(flat, dim=-1), dim=-1, keepdim=True)
        # Asking a GPU for the length would make it wait.
        if length.is_cpu and not self._stack and length.item() < 0.999 * clip:
            return gradients
        shrink = (clip / length).clamp(max=1.0)
        return [(f * shrink).reshape_as(g).to(g.dtype) for f, g in zip(flat, gradients, strict=True)]
