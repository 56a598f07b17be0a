"""One round of local training."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.randomness import derive_seed, stream
from alphatune.member import runtime
from alphatune.member.data import Rows
from alphatune.member.descent import Descent
from alphatune.member.loss import Loss
from alphatune.member.network import Network
from alphatune.protocol.messages import LARGEST_SCORE
from alphatune.protocol.model import Model, Update
from alphatune.terms import Recipe, Terms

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

    def train(self, start: Model, recipe: Recipe, t: int, observe: Observer | None = None) -> Outcome:
        """Batches and dropout depend on the seed, the round and the member, never on the model."""
        network, lr = self.network, learning_rate(self.terms, recipe, t)
        network.load(start, training=True)
        descent = Descent(network, start, self.terms.training.optimizer, recipe, lr)
        total, examples = torch.zeros((), device=network.device), 0
        with runtime.seeded(derive_seed(self.terms.seed, "dropout", t, self.name), network.device):
            for batch in batches(len(self.rows), recipe, stream(self.terms.seed, "batches", t, self.name)):
                inputs, targets = self.rows.take(batch), self.rows.targets[batch].to(network.device)
                if observe:
                    observe(inputs, targets, lr)
                loss = self.loss.for_training(network.forward(inputs), targets)
                descent.step(loss)
                total.add_(loss.detach(), alpha=len(batch))
                examples += len(batch)
        end, mean_loss = network.snapshot(), float(total) / examples
        delta = network.flatten(descent.masters) - start.parameters
        if not (
            abs(mean_loss) <= LARGEST_SCORE and np.isfinite(delta).all() and np.isfinite(end.buffers).all()
        ):
            return Outcome(None, None, examples)
        return Outcome(Update(delta=delta, buffers=end.buffers, counters=end.counters), mean_loss, examples)


def learning_rate(terms: Terms, recipe: Recipe, t: int) -> float:
    done = (t - 1) / terms.rounds
    schedule = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return recipe.lr * recipe.lr_decay ** (t - 1) * schedule[terms.training.schedule]


def batches(rows: int, recipe: Recipe, rng: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    size = min(recipe.batch_size, rows)
    if recipe.steps:
        whole = (np.split(rng.permutation(rows)[: rows // size * size], rows // size) for _ in count())
        return islice(chain.from_iterable(whole), recipe.steps)
    # A last batch of one row joins the one before, since BatchNorm cannot train on it.
    cuts = range(size, rows - 1 if size > 1 else rows, size)
    return chain.from_iterable(np.split(rng.permutation(rows), cuts) for _ in range(recipe.epochs))
