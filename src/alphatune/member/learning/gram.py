"""Plain SGD on a dense network whose rows are few and wide, without touching its first layer at each step.

Every gradient of the first layer's weights is a combination of the training rows X. So within a round

    W = c·W₀ + AᵀX        and        X·Wᵀ = c·X·W₀ᵀ + K·A,    where K = X·Xᵀ is the Gram matrix.

A step changes only the number c, by weight decay, and the batch's rows of A. The rest of the network is
small, and numpy steps it with less overhead than torch. The result is that of plain SGD up to rounding.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from torch import Tensor

from alphatune.member.data.batches import Rows
from alphatune.member.learning.dense import DenseStack
from alphatune.member.learning.slopes import WithSlope
from alphatune.terms import Hyperparameters, Terms

Array = NDArray[Any]

_FEWEST_INPUTS = 1024
_INPUTS_A_ROW = 3
_MOST_ROWS = 2048
_GRAMS = WeakKeyDictionary[Rows, Array]()
_thread_pools = cache(ThreadpoolController)


def suits(terms: Terms, hyperparameters: Hyperparameters, dense: DenseStack, rows: Rows) -> bool:
    """Whether this way is both valid and faster. Edition 1 keeps the rounding with which it was released."""
    inputs, keys = dense.weights[0].shape[1], hyperparameters
    is_plain_sgd = terms.training.optimizer == "sgd" and not (keys.momentum or keys.proximal or keys.steps)
    is_wide = inputs >= _FEWEST_INPUTS and len(rows) <= min(_MOST_ROWS, inputs // _INPUTS_A_ROW)
    return terms.edition > 1 and is_plain_sgd and is_wide and not rows.lazy


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    """BLAS rounds by its thread count, and a round that diverges is recognised by its result."""
    with _thread_pools().limit(limits=threads, user_api="blas"), np.errstate(all="ignore"):
        yield


class GramRound:
    """One round from the parameters `start`. It must be made and stepped within `arithmetic`."""

    def __init__(
        self, dense: DenseStack, start: Array, rows: Rows, loss: WithSlope, keys: Hyperparameters, lr: float
    ) -> None:
        self._loss, self._lr, self._clip, self._decay = loss, lr, keys.clip, 1 - lr * keys.weight_decay
        self._rows = rows.take(slice(None)).flatten(1).float().numpy()
        if rows not in _GRAMS:
            _GRAMS[rows] = self._rows @ self._rows.T
        self._gram, self._start = _GRAMS[rows], start
        first, *shapes = (
            tuple(t.shape) for pair in zip(dense.weights, dense.biases, strict=True) for t in pair
        )
        self._first = start[: math.prod(first)].reshape(first)
        self._at_start = self._rows @ self._first.T
        self._scale, self._mix = 1.0, np.zeros_like(self._at_start)
        """c and A."""
        self._rest = start[self._first.size :].copy()
        self._gradient = np.empty_like(self._rest)
        rest, gradient = _cut(self._rest, shapes), _cut(self._gradient, shapes)
        self._first_bias, self._first_bias_gradient = rest[0], gradient[0]
        self._layers = list(zip(rest[1::2], rest[2::2], gradient[1::2], gradient[2::2], strict=True))
        """Each later layer's weights and biases, and then their gradients."""

    def step(self, batch: NDArray[np.int64], targets: Tensor) -> Tensor:
        """Train on the rows at these places, which are distinct, and return their loss."""
        gram, fed = self._gram.take(batch, axis=0), []
        outputs = gram @ self._mix + self._scale * self._at_start.take(batch, axis=0) + self._first_bias
        for weight, bias, _, _ in self._layers:
            fed.append(np.maximum(outputs, 0, out=outputs))
            outputs = outputs @ weight.T + bias
        loss, by_output = self._loss(torch.from_numpy(outputs), targets)
        slope = by_output.numpy()
        for weight, _, weight_gradient, bias_gradient in reversed(self._layers):
            np.matmul(slope.T, inputs := fed.pop(), out=weight_gradient)
            np.add.reduce(slope, out=bias_gradient)
            slope = (slope @ weight) * (inputs > 0)
        np.add.reduce(slope, out=self._first_bias_gradient)
        rate = self._lr
        if self._clip:
            of_first = np.vdot(gram.take(batch, axis=1) @ slope, slope)
            length = math.sqrt(abs(of_first + self._gradient @ self._gradient))
            rate *= self._clip / max(length, self._clip)
        self._scale *= self._decay
        self._mix *= self._decay
        self._mix[batch] -= rate * slope
        self._rest *= self._decay
        self._rest -= rate * self._gradient
        return loss

    def delta(self) -> Array:
        """The change in all the parameters so far."""
        delta, size = np.empty_like(self._start), self._first.size
        first = np.matmul(self._mix.T, self._rows, out=delta[:size].reshape(self._first.shape))
        first += (self._scale - 1) * self._first
        delta[size:] = self._rest - self._start[size:]
        return delta


def _cut(vector: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    bounds = pairwise(accumulate(map(math.prod, shapes), initial=0))
    return [vector[begin:end].reshape(shape) for (begin, end), shape in zip(bounds, shapes, strict=True)]
