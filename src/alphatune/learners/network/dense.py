"""Backpropagation written out for a stack of linear layers with ReLUs between them.

For so small a network, autograd's bookkeeping takes longer than the arithmetic. This calls the kernels that
autograd would call, on the same operands, so the results are the same bit for bit.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from alphatune.learners.network.network import Network

_FLATTEN = repr(nn.Flatten())
_RELU_BACKWARD = torch.ops.aten.threshold_backward.default


@dataclass(frozen=True)
class DenseStack:
    """Views of a network's tensors, which follow whatever is loaded into it or stepped."""

    weights: list[Tensor]
    transposed: list[Tensor]
    biases: list[Tensor]

    @staticmethod
    def of(network: Network) -> "DenseStack | None":
        """The network as such a stack, or None if it is anything else, or is not on the CPU."""
        module, signature = network.module, network.signature
        layers = list(module) if type(module) is nn.Sequential else []
        expected = [nn.Flatten, *[nn.Linear, nn.ReLU] * (len(layers) // 2)][:-1]
        if not layers or [type(layer) for layer in layers] != expected:
            return None
        tensors = list(network.parameters.values())
        is_plain = (
            repr(layers[0]) == _FLATTEN
            and len(tensors) == len(layers)  # Every weight and bias is there, trains, and is not shared.
            and all(t.dtype == torch.float32 and t.is_cpu and t.is_contiguous() for t in tensors)
            and not (signature.activation or signature.one_output or signature.any_shape)
            and not any(map(_is_altered, [module, *layers]))
            and not any(map(_has_hooks, tensors))
        )
        if not is_plain:
            return None
        weights, biases = [t.detach() for t in tensors[::2]], [t.detach() for t in tensors[1::2]]
        return DenseStack(weights, [weight.t() for weight in weights], biases)

    def forward(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and the inputs of each layer."""
        fed = [inputs.flatten(1).float()]
        for weight, bias in zip(self.transposed[:-1], self.biases, strict=False):
            fed.append(torch.addmm(bias, fed[-1], weight).relu_())
        return torch.addmm(self.biases[-1], fed[-1], self.transposed[-1]), fed

    def backward(self, fed: list[Tensor], slope: Tensor) -> list[Tensor]:
        """The gradient in each parameter, given the layers' inputs and the gradient in the outputs."""
        gradients: list[Tensor] = []
        for layer in reversed(range(len(fed))):
            gradients += [slope.sum(0), slope.t().mm(fed[layer])]
            if layer:
                slope = _RELU_BACKWARD(slope.mm(self.weights[layer]), fed[layer], 0)
        return gradients[::-1]


def _is_altered(part: nn.Module) -> bool:
    """Whether the user has attached a hook or another `forward`. Torch has no public way to ask."""
    hooks = part._forward_pre_hooks, part._forward_hooks, part._backward_pre_hooks, part._backward_hooks
    return any(hooks) or "forward" in vars(part)


def _has_hooks(tensor: Tensor) -> bool:
    return bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
