"""One round of local training."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.randomness import derive_seed, stream
from alphatune.member.data.batches import Rows, copy_rows
from alphatune.member.learning import gram, runtime
from alphatune.member.learning.dense import DenseStack
from alphatune.member.learning.local_optimizer import LocalOptimizer
from alphatune.member.learning.loss import Loss
from alphatune.member.learning.network import Network
from alphatune.protocol.messages import LARGEST_SCORE
from alphatune.protocol.model import Model, Update
from alphatune.terms import Hyperparameters, Terms

Batch = NDArray[np.int64]
"""The places of some rows."""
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
    share: float = 1.0
    """The share of the rows that an epoch visits. It is under 1 where copies do not count."""

    def train(
        self, start: Model, hyperparameters: Hyperparameters, t: int, observe: Observer | None = None
    ) -> Outcome:
        network, lr = self.network, learning_rate(self.terms, hyperparameters, t)
        dense = DenseStack.of(network)
        if dense and not observe and gram.suits(self.terms, hyperparameters, dense, self.rows):
            return self._train_by_gram(dense, start, hyperparameters, t)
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
        return _outcome(start, network.snapshot(optimizer.masters), float(total), examples)

    def train_stack(self, starts: Sequence[Model], hyperparameters: Hyperparameters, t: int) -> list[Outcome]:
        """Several models without buffers in one pass. It is `train` for each, up to rounding."""
        network, lr = self.network, learning_rate(self.terms, hyperparameters, t)
        network.set_mode(training=True)
        vectors = np.stack([start.parameters for start in starts])
        stack = {name: p.contiguous().requires_grad_() for name, p in network.unflatten(vectors).items()}
        optimizer = LocalOptimizer(
            network, list(stack.values()), vectors, self.terms.training.optimizer, hyperparameters, lr
        )

        def step(batch: Batch, targets: Tensor) -> Tensor:
            inputs = self.rows.take(batch)

            def loss(parameters: dict[str, Tensor]) -> Tensor:
                return self.loss.for_training(network.forward(inputs, parameters), targets)

            losses: Tensor = torch.func.vmap(loss, randomness="same")(stack)
            optimizer.step(losses.sum())
            return losses

        totals, examples = self._each_batch(step, hyperparameters, t)
        ends = (network.snapshot(tensors) for tensors in zip(*optimizer.masters, strict=True))
        return [_outcome(*each, examples) for each in zip(starts, ends, totals.tolist(), strict=True)]

    def _train_by_gram(
        self, dense: DenseStack, start: Model, hyperparameters: Hyperparameters, t: int
    ) -> Outcome:
        lr, loss = learning_rate(self.terms, hyperparameters, t), self.loss.for_training_with_slope
        with gram.arithmetic(self.terms.training.threads):
            run = gram.GramRound(dense, start.parameters, self.rows, loss, hyperparameters, lr)
            total, examples = self._each_batch(run.step, hyperparameters, t)
            update = Update(delta=run.delta(), buffers=start.buffers, counters=start.counters)
        return _checked(update, float(total), examples)

    def _each_batch(
        self, step: Callable[[Batch, Tensor], Tensor], hyperparameters: Hyperparameters, t: int
    ) -> tuple[Tensor, int]:
        """The summed loss and the examples seen. Batches and dropout never depend on the model."""
        device, seed = self.network.device, self.terms.seed
        when: list[str | int] = [t, self.name, self.pilot] if self.pilot else [t, self.name]
        losses, sizes = [], []
        with runtime.seeded(derive_seed(seed, "dropout", *when), device):
            order, normalised = stream(seed, "batches", *when), self.network.normalises_batches
            for batch in _batches(len(self.rows), hyperparameters, order, normalised, self.share):
                targets = copy_rows(self.rows.targets, batch).to(device)
                losses.append(step(batch, targets).detach())
                sizes.append(len(batch))
        by_batch = torch.stack(losses, dim=-1).double().cpu()
        return (by_batch * torch.tensor(sizes)).sum(dim=-1), sum(sizes)


def _outcome(start: Model, end: Model, total_loss: float, examples: int) -> Outcome:
    delta = end.parameters - start.parameters
    return _checked(Update(delta=delta, buffers=end.buffers, counters=end.counters), total_loss, examples)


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
    rows: int,
    hyperparameters: Hyperparameters,
    rng: np.random.Generator,
    normalised: bool,
    share: float = 1.0,
) -> Iterator[Batch]:
    """An epoch's last batch joins the one before if it is a lone row or, under BatchNorm, below half size.

    The variance of a few rows can be near zero, and one step divided by it undoes rounds of training.
    """
    size = min(hyperparameters.batch_size, rows)
    if hyperparameters.steps:
        whole = (np.split(rng.permutation(rows)[: rows // size * size], rows // size) for _ in count())
        return islice(chain.from_iterable(whole), hyperparameters.steps)
    visited = max(min(rows, 2), round(rows * share))
    size = min(size, visited)
    smallest = max(min(size, 2), (size + 1) // 2 if normalised else 0)
    cuts = range(size, visited - smallest + 1, size)
    return chain.from_iterable(
        np.split(rng.permutation(rows)[:visited], cuts) for _ in range(hyperparameters.epochs)
    )
