"""One round of local training, with an optimiser that starts afresh.

It avoids the classes of `torch.optim`. They import the compiler, which takes seconds, and add a third to the
step of a small model.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adamw import adamw

from alphatune import torch_runtime
from alphatune.learners.network import dense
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
"""The indices of some rows."""
Observer = Callable[[Tensor, Tensor, float], None]
"""Shown each batch's inputs and targets and the learning rate, before the step is taken."""


def _sgd(weights: list[Tensor], hyperparameters: Hyperparameters, lr: float) -> OptimizerStep:
    decay, momentum = hyperparameters.weight_decay, hyperparameters.momentum
    velocities = [torch.zeros_like(weight) for weight in weights] if momentum else []

    def step(gradients: list[Tensor]) -> None:
        for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
            if momentum:
                weight.add_(
                    velocities[index].mul_(momentum).add_(gradient).add_(weight, alpha=decay), alpha=-lr
                )
            else:
                weight.add_(weight, alpha=-lr * decay).add_(gradient, alpha=-lr)

    return step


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
        parameters: Sequence[Tensor],
        start: NDArray[Any],
        optimizer: str,
        hyperparameters: Hyperparameters,
        lr: float,
    ) -> None:
        self._hyperparameters, self._parameters = hyperparameters, parameters
        halves = {i for i, p in enumerate(self._parameters) if p.element_size() < 4}
        self._origin = _cut_like(parameters, start) if halves or hyperparameters.proximal else []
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
        whole = gradients[0] if len(gradients) == 1 else torch.cat([g.reshape(-1) for g in gradients])
        length = torch.linalg.vector_norm(whole)
        # Asking a GPU for the length would make it wait.
        shrink = clip / max(length.item(), clip) if length.is_cpu else (clip / length).clamp(max=1.0)
        return gradients if length.is_cpu and shrink == 1 else [g * shrink for g in gradients]


def _cut_like(parameters: Sequence[Tensor], vector: NDArray[Any]) -> list[Tensor]:
    pieces = torch.tensor(vector, device=parameters[0].device).split_with_sizes(
        [p.numel() for p in parameters]
    )
    return [piece.view(parameter.shape) for piece, parameter in zip(pieces, parameters, strict=True)]


_Start = Callable[[list[Tensor]], LocalOptimizer]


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

    @np.errstate(all="ignore")
    def train(
        self, start: Model, hyperparameters: Hyperparameters, t: int, observe: Observer | None = None
    ) -> Outcome:
        """Batches and dropout never depend on the model."""
        network, seed = self.network, self.terms.seed
        when: list[str | int] = [t, self.name, self.pilot] if self.pilot else [t, self.name]
        order, lr = stream(seed, "batches", *when), learning_rate(self.terms, hyperparameters, t)
        batches = list(_batches(len(self.rows), hyperparameters, order, network.normalises_batches))
        optimizer_for = partial(
            LocalOptimizer,
            start=start.parameters,
            optimizer=self.terms.training.optimizer,
            hyperparameters=hyperparameters,
            lr=lr,
        )
        if network.dense and self.loss.is_written_out and not (self.rows.lazy or observe):
            end, loss = self._written_out(network.dense, start, batches, optimizer_for)
        else:
            with torch_runtime.seeded(derive_seed(seed, "dropout", *when), network.device):
                end, loss = self._by_autograd(start, batches, optimizer_for, observe, lr)
        update = Update(delta=end.parameters - start.parameters, buffers=end.buffers, counters=end.counters)
        return _checked(update, loss, sum(map(len, batches)))

    def _by_autograd(
        self, start: Model, batches: list[Batch], optimizer_for: _Start, observe: Observer | None, lr: float
    ) -> tuple[Model, float]:
        """The model after these batches, and the mean loss on the way."""
        network, losses = self.network, []
        network.load(start, training=True)
        optimizer = optimizer_for([*network.parameters.values()])
        for batch in batches:
            inputs, targets = self.rows.take(batch), copy_rows(self.rows.targets, batch).to(network.device)
            if observe:
                observe(inputs, targets, lr)
            optimizer.step(loss := self.loss.for_training(network.forward(inputs), targets))
            losses.append(loss.detach())
        mean = np.average(torch.stack(losses).double().cpu().numpy(), weights=[*map(len, batches)])
        return network.snapshot(optimizer.masters), float(mean)

    def _written_out(
        self, stack: dense.DenseStack, start: Model, batches: list[Batch], optimizer_for: _Start
    ) -> tuple[Model, float]:
        """Like `_by_autograd`, but the optimiser steps one flat vector, and the loss is taken at the end."""
        weights, gradient = start.parameters.copy(), np.empty_like(start.parameters)
        layers, into, found = stack.layers(weights), stack.layers(gradient), [torch.from_numpy(gradient)]
        optimizer, outputs = optimizer_for([torch.from_numpy(weights)]), []
        by_output = self.loss.training_gradients(self.rows.targets)
        for batch in batches:
            values = dense.forward(layers, self.rows.take(batch))
            dense.backward(layers, values, by_output(values[-1], batch) / len(batch), into)
            optimizer.descend(found)
            outputs.append(values[-1])
        targets = copy_rows(self.rows.targets, np.concatenate(batches))
        loss = self.loss.for_training(torch.from_numpy(np.concatenate(outputs)), targets)
        return Model(parameters=weights, buffers=start.buffers, counters=start.counters), loss.item()


def _checked(update: Update, loss: float, examples: int) -> Outcome:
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
    size = hyperparameters.batch_for(rows)
    if hyperparameters.steps:
        whole = (np.split(rng.permutation(rows)[: rows // size * size], rows // size) for _ in count())
        return islice(chain.from_iterable(whole), hyperparameters.steps)
    smallest = max(min(size, 2), (size + 1) // 2 if normalised else 0)
    ends = [*range(0, rows - smallest + 1, size), rows]
    orders = (rng.permutation(rows) for _ in range(hyperparameters.epochs))
    return (order[first:last] for order in orders for first, last in pairwise(ends))
