"""The local optimisers, which start afresh in each round and step either tensors or NumPy arrays.

They avoid the classes of `torch.optim`. Those import the compiler, which takes seconds, and add a third to
the step of a small model.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw

from alphatune.learners.network.network import gradients_of
from alphatune.terms import Hyperparameters

Values = list[Any]
"""Tensors or arrays, one for each part of a model."""
OptimizerStep = Callable[[Values], None]
"""A function that moves the weights in place, given their gradients."""


def _sgd(weights: Values, hyperparameters: Hyperparameters, lr: float) -> OptimizerStep:
    decay, momentum = hyperparameters.weight_decay, hyperparameters.momentum
    velocities = [0 * weight for weight in weights] if momentum else []

    def step(gradients: Values) -> None:
        for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
            if momentum:
                velocities[index] = gradient = momentum * velocities[index] + gradient + decay * weight
            elif decay:
                weight *= 1 - lr * decay
            weight -= lr * gradient

    return step


def _adamw(weights: Values, hyperparameters: Hyperparameters, lr: float) -> OptimizerStep:
    tensors = [torch.as_tensor(weight) for weight in weights]
    means, squares = ([torch.zeros_like(tensor) for tensor in tensors] for _ in range(2))
    steps = [torch.zeros(()) for _ in tensors]
    return lambda gradients: adamw(
        tensors,
        [torch.as_tensor(gradient) for gradient in gradients],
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


OPTIMIZERS: dict[str, Callable[[Values, Hyperparameters, float], OptimizerStep]] = {
    "sgd": _sgd,
    "adamw": _adamw,
}
"""How each choice of `training.optimizer` starts a round, given the weights and the round's rate."""


def descent(
    weights: Values, origin: Values, optimizer: str, hyperparameters: Hyperparameters, lr: float
) -> OptimizerStep:
    """The optimiser's step, after FedProx's pull toward the `origin` and the clipping of the gradient."""
    apply, mu, clip = (
        OPTIMIZERS[optimizer](weights, hyperparameters, lr),
        hyperparameters.proximal,
        hyperparameters.clip,
    )

    def step(gradients: Values) -> None:
        if mu:  # FedProx adds μ/2 · ‖w − w_0‖² to the loss
            gradients = [g + mu * (w - w_0) for g, w, w_0 in zip(gradients, weights, origin, strict=True)]
        apply(_clipped(gradients, clip) if clip else gradients)

    return step


def _clipped(gradients: Values, clip: float) -> Values:
    """The gradient, scaled down to a length of at most `clip`."""
    whole = gradients[0].ravel() if len(gradients) == 1 else torch.cat([g.ravel() for g in gradients])
    squared = whole.dot(whole)
    if isinstance(squared, Tensor) and not squared.is_cpu:  # Asking a GPU for the length would make it wait.
        shrink = (clip / squared.sqrt()).clamp(max=1.0)
        return [g * shrink for g in gradients]
    length = math.sqrt(squared)
    return gradients if length <= clip else [g * (clip / length) for g in gradients]


class LocalOptimizer:
    """Steps a module's `parameters`, which hold the vector `start`."""

    def __init__(
        self,
        parameters: Sequence[Tensor],
        start: NDArray[Any],
        optimizer: str,
        hyperparameters: Hyperparameters,
        lr: float,
    ) -> None:
        self._parameters = parameters
        halves = {i for i, p in enumerate(parameters) if p.element_size() < 4}
        origin = _cut_like(parameters, start) if halves or hyperparameters.proximal else []
        self.masters = [origin[i].clone() if i in halves else p.data for i, p in enumerate(parameters)]
        """What is stepped: each tensor itself, or a single-precision copy where small steps would vanish."""
        self._halves = [(parameters[i].data, self.masters[i]) for i in halves]
        origin = [piece.to(master.dtype) for piece, master in zip(origin, self.masters, strict=False)]
        self._descend = descent(self.masters, origin, optimizer, hyperparameters, lr)

    def step(self, loss: Tensor) -> None:
        found = gradients_of(loss, self._parameters)
        self._descend([g.to(master.dtype) for g, master in zip(found, self.masters, strict=True)])
        for parameter, master in self._halves:
            parameter.copy_(master)


def _cut_like(parameters: Sequence[Tensor], vector: NDArray[Any]) -> list[Tensor]:
    pieces = torch.tensor(vector, device=parameters[0].device).split_with_sizes(
        [p.numel() for p in parameters]
    )
    return [piece.view(parameter.shape) for piece, parameter in zip(pieces, parameters, strict=True)]
