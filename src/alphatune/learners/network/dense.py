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


def forward(layers: Layers, inputs: Tensor) -> list[NDArray[Any]]:
    """What each layer is fed, and last the outputs."""
    values = [inputs.numpy().reshape(len(inputs), -1).astype(np.float32, copy=False)]
    for weights, biases in layers:
        outputs = np.dot(values[-1], weights.T)
        outputs += biases
        values.append(np.maximum(outputs, 0, out=outputs) if len(values) < len(layers) else outputs)
    return values


def backward(layers: Layers, values: list[NDArray[Any]], by_output: NDArray[Any], into: Layers) -> None:
    """Write the gradient in each parameter, given the values of `forward` and the gradient in the outputs."""
    for index in reversed(range(len(layers))):
        np.dot(by_output.T, values[index], out=into[index][0])
        np.add.reduce(by_output, axis=0, out=into[index][1])
        if index:
            by_output = np.dot(by_output, layers[index][0])
            by_output *= values[index] > 0


def _is_altered(part: nn.Module) -> bool:
    """Whether the user has attached a hook or another `forward`. Torch has no public way to ask."""
    hooks = part._forward_pre_hooks, part._forward_hooks, part._backward_pre_hooks, part._backward_hooks
    return any(hooks) or "forward" in vars(part)


def _has_hooks(tensor: Tensor) -> bool:
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
