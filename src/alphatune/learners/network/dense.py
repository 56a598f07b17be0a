"""Backpropagation in NumPy, for a stack of linear layers with ReLUs between them.

For so small a network, PyTorch's bookkeeping takes several times as long as the arithmetic. This works on
the flat vector in which a model travels, and gives what autograd would, up to rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from alphatune.learners.network.signature import ModelSignature

Layers = list[tuple[NDArray[Any], NDArray[Any]]]
"""Each layer's weights and biases, as views of one flat vector."""


@dataclass(frozen=True)
class DenseStack:
    shapes: tuple[tuple[int, int], ...]
    """The numbers of outputs and of inputs of each layer."""

    @staticmethod
    def of(module: nn.Module, trainable: Sequence[Tensor], signature: ModelSignature) -> "DenseStack | None":
        """The module as such a stack, or None if it is anything else, or is not on the CPU."""
        layers = list(module) if type(module) is nn.Sequential else []
        expected = [nn.Flatten, *[nn.Linear, nn.ReLU] * (len(layers) // 2)][:-1]
        if not layers or [type(layer) for layer in layers] != expected:
            return None
        is_plain = (
            repr(layers[0]) == repr(nn.Flatten())
            and len(trainable) == len(layers)  # Every weight and bias is there, trains, and is not shared.
            and all(t.dtype == torch.float32 and t.is_cpu for t in trainable)
            and not (signature.activation or signature.one_output or signature.any_shape)
            and not any(map(_is_altered, [module, *layers]))
            and not any(map(_has_hooks, trainable))
        )
        return DenseStack(tuple((w.shape[0], w.shape[1]) for w in trainable[::2])) if is_plain else None

    def layers(self, vector: NDArray[Any]) -> Layers:
        layers, start = [], 0
        for outputs, inputs in self.shapes:
            biases = start + outputs * inputs
            layers.append((vector[start:biases].reshape(outputs, inputs), vector[biases : biases + outputs]))
            start = biases + outputs
        return layers


def flattened(inputs: Tensor) -> NDArray[Any]:
    """The inputs as a matrix in single precision, with a row for each row."""
    values = inputs.numpy()
    return values.reshape(len(values), -1).astype(np.float32, copy=False)


class Pass:
    """The forward and backward pass for batches of one size. Its arrays serve one batch after another."""

    def __init__(self, layers: Layers, rows: int) -> None:
        self._layers, self._ones = layers, np.ones(rows, np.float32)
        self._hidden = [np.empty((rows, len(biases)), np.float32) for _, biases in layers[:-1]]
        # NumPy compares two arrays much faster than an array and a number.
        self._zeros = [np.zeros(values.shape, np.float32) for values in self._hidden]
        self._fed: list[NDArray[Any]] = []

    def forward(self, values: NDArray[Any]) -> NDArray[Any]:
        """The outputs, for inputs as `flattened` gives them."""
        self._fed = [values, *self._hidden]
        for (weights, biases), hidden, zeros in zip(self._layers, self._hidden, self._zeros, strict=False):
            values = values.dot(weights.T, hidden)
            values += biases
            np.maximum(values, zeros, out=values)
        weights, biases = self._layers[-1]
        return np.asarray(values.dot(weights.T) + biases)

    def backward(self, by_output: NDArray[Any], into: Layers) -> None:
        """Write the gradient in each parameter, given that in the outputs of the last `forward`."""
        for index in reversed(range(len(into))):
            by_output.T.dot(self._fed[index], into[index][0])
            self._ones.dot(by_output, into[index][1])
            if index:
                by_output = by_output.dot(self._layers[index][0])
                by_output *= np.sign(self._fed[index])


def _is_altered(part: nn.Module) -> bool:
    """Whether the user has attached a hook or another `forward`. Torch has no public way to ask."""
    hooks = part._forward_pre_hooks, part._forward_hooks, part._backward_pre_hooks, part._backward_hooks
    return any(hooks) or "forward" in vars(part)


def _has_hooks(tensor: Tensor) -> bool:
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
