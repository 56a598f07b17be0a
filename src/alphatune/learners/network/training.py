"""One round of local training."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, chain, count, islice, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune import torch_runtime
from alphatune.learners.network import dense
from alphatune.learners.network.loss import Loss
from alphatune.learners.network.network import Network
from alphatune.learners.network.optimizers import LocalOptimizer, descent
from alphatune.mechanism.randomness import derive_seed, stream
from alphatune.protocol.model import Model, Update
from alphatune.rows.batches import Rows, copy_rows
from alphatune.schema.limits import LARGEST_SCORE
from alphatune.terms import Hyperparameters, Terms

_VALUES_AT_ONCE = 2**16
"""Batches are fetched together up to this many input values."""

Batch = NDArray[np.int64]
"""The indices of some rows."""
Observer = Callable[[Tensor, Tensor, float], None]
"""Shown each batch's inputs and targets and the learning rate, before the step is taken."""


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
        if network.dense and self.loss.is_written_out and not (self.rows.lazy or observe):
            end, loss = self._written_out(network.dense, start, batches, hyperparameters, lr)
        else:
            with torch_runtime.seeded(derive_seed(seed, "dropout", *when), network.device):
                end, loss = self._by_autograd(start, batches, hyperparameters, lr, observe)
        update = Update(delta=end.parameters - start.parameters, buffers=end.buffers, counters=end.counters)
        return _checked(update, loss, sum(map(len, batches)))

    def _by_autograd(
        self,
        start: Model,
        batches: list[Batch],
        hyperparameters: Hyperparameters,
        lr: float,
        observe: Observer | None,
    ) -> tuple[Model, float]:
        """The model after these batches, and the mean loss on the way."""
        network, losses = self.network, []
        network.load(start, training=True)
        optimizer = LocalOptimizer(
            [*network.parameters.values()],
            start.parameters,
            self.terms.training.optimizer,
            hyperparameters,
            lr,
        )
        for batch in batches:
            inputs, targets = self.rows.take(batch), copy_rows(self.rows.targets, batch).to(network.device)
            if observe:
                observe(inputs, targets, lr)
            optimizer.step(loss := self.loss.for_training(network.forward(inputs), targets))
            losses.append(loss.detach())
        mean = np.average(torch.stack(losses).double().cpu().numpy(), weights=[*map(len, batches)])
        return network.snapshot(optimizer.masters), float(mean)

    def _written_out(
        self,
        stack: dense.DenseStack,
        start: Model,
        batches: list[Batch],
        hyperparameters: Hyperparameters,
        lr: float,
    ) -> tuple[Model, float]:
        """Like `_by_autograd`, but the optimiser steps one flat vector, and the loss is taken at the end."""
        weights, gradient = start.parameters.copy(), np.empty_like(start.parameters)
        descend = descent([weights], [start.parameters], self.terms.training.optimizer, hyperparameters, lr)
        pass_of = cache(partial(dense.Pass, stack.layers(weights)))
        into, by_output, outputs = stack.layers(gradient), self.loss.training_gradients(self.rows.targets), []
        for batch, inputs in zip(batches, _inputs_of(self.rows, batches, stack.shapes[0][1]), strict=True):
            each = pass_of(len(batch))
            outputs.append(each.forward(inputs))
            each.backward(by_output(outputs[-1], batch) / len(batch), into)
            descend([gradient])
        targets = copy_rows(self.rows.targets, np.concatenate(batches))
        loss = self.loss.for_training(torch.from_numpy(np.concatenate(outputs)), targets)
        return Model(parameters=weights, buffers=start.buffers, counters=start.counters), loss.item()


def _inputs_of(rows: Rows, batches: list[Batch], width: int) -> Iterator[NDArray[Any]]:
    """Each batch's inputs. To fetch rows costs as much for one small batch as for several."""
    at_once = max(1, _VALUES_AT_ONCE // (width * len(batches[0])))
    for first in range(0, len(batches), at_once):
        some = batches[first : first + at_once]
        inputs = dense.flattened(rows.take(np.concatenate(some)))
        yield from (inputs[start:end] for start, end in pairwise(accumulate(map(len, some), initial=0)))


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
