"""One round of local training, with an optimiser that starts afresh.

It calls torch's functional optimisers. The classes import the compiler, which takes seconds, and add a
third to the step of a small model.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from alphatune import torch_runtime
from alphatune.learners.network.dense import DenseStack
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network, gradients_of
from alphatune.mechanism.randomness import derive_seed, stream
from alphatune.protocol.model import Model, Update
from alphatune.rows.batches import Rows, copy_rows
from alphatune.schema.limits import LARGEST_SCORE
from alphatune.terms import Hyperparameters, Terms

OptimizerStep = Callable[[list[Tensor]], None]
"""A function that moves the weights in place, given their gradients."""

Batch = NDArray[np.int64]
"""The places of some rows."""
Observer = Callable[[Tensor, Tensor, float], None]
"""Shown each batch's inputs and targets and the learning rate, before the step is taken."""


def _sgd(weights: list[Tensor], hyperparameters: Hyperparameters, lr: float) -> OptimizerStep:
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


def _adamw(weights: list[Tensor], hyperparameters: Hyperparameters, lr: float) -> OptimizerStep:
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


OPTIMIZERS: dict[str, Callable[[list[Tensor], Hyperparameters, float], OptimizerStep]] = {
    "sgd": _sgd,
    "adamw": _adamw,
}
"""How each choice of `training.optimizer` starts a round, given the weights and the round's rate."""


class LocalOptimizer:
    """Steps `parameters`, which hold the vector `start`."""

    def __init__(
        self,
        network: Network,
        parameters: Sequence[Tensor],
        start: NDArray[Any],
        optimizer: str,
        hyperparameters: Hyperparameters,
        lr: float,
    ) -> None:
        self._hyperparameters, self._parameters = hyperparameters, parameters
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
        """The gradient, scaled down to a length of at most `clip`."""
        length = torch.linalg.vector_norm(torch.cat([g.reshape(-1) for g in gradients]), dim=-1, keepdim=True)
        # Asking a GPU for the length would make it wait.
        if length.is_cpu and length.item() < 0.999 * clip:
            return gradients
        shrink = (clip / length).clamp(max=1.0)
        return [(g * shrink).reshape_as(g).to(g.dtype) for g in gradients]


@dataclass(frozen=True)
class Outcome:
    update: Update | None
    """None if training diverged."""
    loss: float | None
    examples: int


@dataclass(frozen=True)
class Trainer:
    name: str
    terms: Terms
    network: Network
    loss: Loss
    rows: Rows
    pilot: int = 0
    """Each pilot but the first has batches and dropout of its own."""

    def train(
        self, start: Model, hyperparameters: Hyperparameters, t: int, observe: Observer | None = None
    ) -> Outcome:
        network, lr = self.network, learning_rate(self.terms, hyperparameters, t)
        dense = DenseStack.of(network)
        network.load(start, training=True)
        parameters = list(network.parameters.values())
        optimizer = LocalOptimizer(
            network, parameters, start.parameters, self.terms.training.optimizer, hyperparameters, lr
        )

        def step(batch: Batch, targets: Tensor) -> Tensor:
            inputs = self.rows.take(batch)
            if observe:
                observe(inputs, targets, lr)
            if dense:
                outputs, fed = dense.forward(inputs)
                loss, slope = self.loss.for_training_with_slope(outputs, targets)
                optimizer.descend(dense.backward(fed, slope))
            else:
                optimizer.step(loss := self.loss.for_training(network.forward(inputs), targets))
            return loss

        total, examples = self._each_batch(step, hyperparameters, t)
        end = network.snapshot(optimizer.masters)
        update = Update(delta=end.parameters - start.parameters, buffers=end.buffers, counters=end.counters)
        return _checked(update, float(total), examples)

    def _each_batch(
        self, step: Callable[[Batch, Tensor], Tensor], hyperparameters: Hyperparameters, t: int
    ) -> tuple[Tensor, int]:
        """The summed loss and the examples seen. Batches and dropout never depend on the model."""
        device, seed = self.network.device, self.terms.seed
        when: list[str | int] = [t, self.name, self.pilot] if self.pilot else [t, self.name]
        losses, sizes = [], []
        with torch_runtime.seeded(derive_seed(seed, "dropout", *when), device):
            order, normalised = stream(seed, "batches", *when), self.network.normalises_batches
            for batch in _batches(len(self.rows), hyperparameters, order, normalised):
                targets = copy_rows(self.rows.targets, batch).to(device)
                losses.append(step(batch, targets).detach())
                sizes.append(len(batch))
        by_batch = torch.stack(losses, dim=-1).double().cpu()
        return (by_batch * torch.tensor(sizes)).sum(dim=-1), sum(sizes)


def _checked(update: Update, total_loss: float, examples: int) -> Outcome:
    loss = total_loss / examples
    is_sound = (
        abs(loss) <= LARGEST_SCORE and np.isfinite(update.delta).all() and np.isfinite(update.buffers).all()
    )
    return Outcome(update, loss, examples) if is_sound else Outcome(None, None, examples)


def learning_rate(terms: Terms, hyperparameters: Hyperparameters, t: int) -> float:
    done = (t - 1) / terms.rounds
    schedule = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return hyperparameters.lr * hyperparameters.lr_decay ** (t - 1) * schedule[terms.training.schedule]


def _batches(
    rows: int, hyperparameters: Hyperparameters, rng: np.random.Generator, normalised: bool
) -> Iterator[Batch]:
    """An epoch's last batch joins the one before if it is a lone row or, under BatchNorm, below half size.

    The variance of a few rows can be near zero, and one step divided by it undoes rounds of training.
    """
    size = min(hyperparameters.batch_size, rows)
    if hyperparameters.steps:
        whole = (np.split(rng.permutation(rows)[: rows // size * size], rows // size) for _ in count())
        return islice(chain.from_iterable(whole), hyperparameters.steps)
    smallest = max(min(size, 2), (size + 1) // 2 if normalised else 0)
    cuts = range(size, rows - smallest + 1, size)
    return chain.from_iterable(np.split(rng.permutation(rows), cuts) for _ in range(hyperparameters.epochs))
