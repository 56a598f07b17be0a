"""The work that is timed: members' images on disk, and the network that they train."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from alphatune.member.learning import models

LR, BATCH = 0.05, 32
SHAPES = {"mlp": (1, 14, 14), "cnn": (3, 16, 16)}


@dataclass(frozen=True)
class Workload:
    """Each member has `rows` to train on, and a third as many to validate on and to test on."""

    model: str
    members: int
    rows: int
    rounds: int
    device: str = "cpu"

    def __str__(self) -> str:
        return f"{self.model.upper()}, {self.members} × {self.rows:,} rows, {self.rounds} rounds"

    def write(self, folder: Path) -> Path:
        """Write the members' files and the market file, and return the latter."""
        from benchmarks.cases import SPLITS, cifar, warped_digits

        rng = np.random.default_rng(0)
        source = (cifar if self.model == "cnn" else warped_digits)(rng)
        text = f'rounds = {self.rounds}\ntask.model = "{self.model}"\nrules.reserve = "1"\n'
        text += f'training = {{ lr = {LR}, batch_size = {BATCH} }}\nmembers.m000.bid = "100"\n'
        folder.mkdir(parents=True)
        for name in map("m{:03}".format, range(self.members)):
            text += f'members.{name}.device = "{self.device}"\n'
            for split in SPLITS:
                labels = rng.integers(10, size=self.rows if split == "data" else self.rows // 3)
                np.savez(folder / f"{name}-{split}.npz", x=source(labels, split).numpy(), y=labels)
                text += f'members.{name}.{split} = "{name}-{split}.npz"\n'
        (folder / "market.toml").write_text(text)
        return folder / "market.toml"


class Net(nn.Module):
    """Our built-in network, with the two methods that pfl asks of a module."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.layers = models.BUILT_IN[model](SHAPES[model], 10)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.layers(inputs), labels.long())

    def metrics(self, *batch: Tensor) -> dict[str, Any]:
        return {}

    def train_one_epoch(self, inputs: Tensor, labels: Tensor) -> None:
        optimizer = torch.optim.SGD(self.parameters(), LR)
        for batch in torch.randperm(len(labels), device=labels.device).split(BATCH):
            optimizer.zero_grad()
            self.loss(inputs[batch], labels[batch]).backward()
            optimizer.step()


def training_rows(folder: Path, device: str = "cpu") -> list[tuple[Tensor, Tensor]]:
    files = map(np.load, sorted(folder.glob("*-data.npz")))
    return [
        (torch.tensor(file["x"], device=device), torch.tensor(file["y"], device=device)) for file in files
    ]
