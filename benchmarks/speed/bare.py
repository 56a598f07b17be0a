"""FedAvg in one plain script, with no checks and no records. It is what `markets` compares a market with.

    python -m benchmarks.speed.bare FOLDER [--ramps N] [--device cuda]

It trains the default network on the same three fifths of each file, with the same rounds and batches. It
does without pandas and `torch.optim`, whose imports would take seconds.
"""

import argparse
from pathlib import Path
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor, nn

ROUNDS, BATCH, LR, CLASSES = 30, 32, 0.05, 10


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ramps", type=int, default=0, help="how many each number gets, as in `task.ramps`")
    parser.add_argument("--device", default="cpu")
    return parser.parse_args()


def read(folder: Path, ramps: int, device: str) -> list[tuple[Tensor, Tensor]]:
    """Each member's standardised inputs and its labels, from its table or its images."""
    tables = (
        np.loadtxt(path, np.float32, delimiter=",", skiprows=1) for path in sorted(folder.glob("*.csv"))
    )
    pairs = [(table[:, :-1], table[:, -1]) for table in tables]
    pairs += [(file["x"], file["y"]) for file in map(np.load, sorted(folder.glob("*.npz")))]
    members = [[torch.tensor(part[: len(part) * 3 // 5], device=device) for part in pair] for pair in pairs]
    pooled = torch.cat([inputs for inputs, _ in members])
    deviation, mean = torch.std_mean(pooled, dim=0 if pooled.ndim == 2 else None)
    return [(with_ramps((inputs - mean) / deviation, ramps), labels.long()) for inputs, labels in members]


def with_ramps(numbers: Tensor, ramps: int) -> Tensor:
    if not ramps:
        return numbers
    knots = numbers.new_tensor([NormalDist().inv_cdf((k + 0.5) / (ramps + 1)) for k in range(ramps + 1)])
    rising = ((numbers[..., None] - knots[:-1]) / knots.diff()).clamp(0, 1) - 0.5
    return torch.cat([numbers, rising.flatten(1)], dim=1)


def network(inputs: Tensor) -> nn.Module:
    """The built-in MLP for a table, and the built-in CNN for images of 14 by 14 pixels."""
    if inputs.ndim == 2:
        hidden = [nn.Linear(inputs.shape[1], 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
        return nn.Sequential(*hidden, nn.Linear(64, CLASSES)).to(inputs.device)
    layers: list[nn.Module] = []
    for before, after in ((1, 16), (16, 32), (32, 32)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
    module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 2 * 2, CLASSES))
    return module.to(inputs.device, memory_format=torch.channels_last)


def fedavg(module: nn.Module, members: list[tuple[Tensor, Tensor]]) -> None:
    parameters, total = list(module.parameters()), sum(len(labels) for _, labels in members)
    weights = [parameter.data for parameter in parameters]
    shared = [weight.clone() for weight in weights]
    for _ in range(ROUNDS):
        merged = [torch.zeros_like(weight) for weight in weights]
        for inputs, labels in members:
            torch._foreach_copy_(weights, shared)
            for batch in torch.randperm(len(labels), device=labels.device).split(BATCH):
                loss = nn.functional.cross_entropy(module(inputs.index_select(0, batch)), labels[batch])
                torch._foreach_add_(weights, torch.autograd.grad(loss, parameters), alpha=-LR)
            torch._foreach_add_(merged, weights, alpha=len(labels) / total)
        shared = merged
    torch._foreach_copy_(weights, shared)


def report(module: nn.Module, members: list[tuple[Tensor, Tensor]]) -> None:
    inputs, labels = members[0]
    print(f"training accuracy {(module(inputs).argmax(dim=1) == labels).float().mean():.1%}")


if __name__ == "__main__":
    rows = read(**vars(arguments()))
    fedavg(trained := network(rows[0][0]), rows)
    report(trained, rows)
