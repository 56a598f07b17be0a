"""The built-in models. Each is a factory of the kind that `task.model` may name."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from alphatune.learners.network.language import lora
from alphatune.learners.network.sizes import CHANNELS, HIDDEN, POOLED_SIDE, layer_widths


def linear(input_shape: Sequence[int], outputs: int) -> nn.Module:
    return mlp(input_shape, outputs, hidden=())


def mlp(input_shape: Sequence[int], outputs: int, hidden: Sequence[int] = HIDDEN) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    width = math.prod(input_shape)
    for size in layer_widths(hidden):
        layers += [nn.Linear(width, size), nn.ReLU()]
        width = size
    return nn.Sequential(*layers, nn.Linear(width, outputs))


def cnn(input_shape: Sequence[int], outputs: int, channels: Sequence[int] = CHANNELS) -> nn.Module:
    if len(input_shape) != 3:
        raise ValueError(f'it needs images, and these inputs have shape {tuple(input_shape)}; try "mlp"')
    depth, *sides = input_shape
    layers: list[nn.Module] = [_ChannelsLast()]
    for size in layer_widths(channels):
        convolution = nn.Conv2d(depth, size, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight)
        # Pooling and ReLU commute, and this order gives ReLU a quarter of the work.
        layers += [convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
        depth, sides = size, [math.ceil(side / 2) for side in sides]
    if max(sides) > POOLED_SIDE:
        sides = [min(side, POOLED_SIDE) for side in sides]
        layers.append(_AverageTo(sides))
    head = nn.Linear(depth * math.prod(sides), outputs)
    nn.init.normal_(head.weight, std=0.01)
    return nn.Sequential(*layers, nn.Flatten(), head)


class _ChannelsLast(nn.Module):
    """Convolution and pooling are much faster on the CPU with the channels innermost."""

    def forward(self, images: Tensor) -> Tensor:
        moved = torch.movedim(images, 1, -1).contiguous()
        # One channel is contiguous in either order, and torch goes by strides that only a reshape sets.
        moved = torch.unflatten(moved.flatten(1), 1, moved.shape[1:])
        return torch.movedim(moved, -1, 1)


class _AverageTo(nn.Module):
    """`nn.AdaptiveAvgPool2d` as two matrix products, since its own gradient is not repeatable on a GPU."""

    def __init__(self, sides: Sequence[int]) -> None:
        super().__init__()
        self.sides = tuple(sides)

    def forward(self, maps: Tensor) -> Tensor:
        down, across = (
            functional.adaptive_avg_pool1d(torch.eye(side).to(maps), wanted)
            for side, wanted in zip(maps.shape[-2:], self.sides, strict=True)
        )
        return down.T @ maps @ across


BUILT_IN: dict[str, Callable[..., nn.Module]] = {"linear": linear, "mlp": mlp, "cnn": cnn, "lora": lora}
