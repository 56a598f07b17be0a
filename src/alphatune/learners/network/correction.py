"""What a member's private columns add to the outputs of a model that reads only the shared ones."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from alphatune.learners.network.network import Network
from alphatune.learners.trees.module import Trees
from alphatune.mechanism.vectors import Vector
from alphatune.protocol.forest import Forest
from alphatune.schema import Feature

PREFIX = "private_columns."
"""The names of a correction's tensors in a model file start with this."""


@dataclass(frozen=True, eq=False)
class Correction:
    """A linear function of the private inputs, and perhaps trees of all the inputs on top of it."""

    features: tuple[Feature, ...]
    """The private columns, whose inputs follow the shared ones."""
    weights: Vector
    """One row for each private input, and a last one for a constant."""
    forest: Forest | None = None

    @property
    def tensors(self) -> dict[str, Tensor]:
        arrays = {"weights": self.weights.astype(np.float32), **dict(self.forest or {})}
        return {PREFIX + name: torch.tensor(array) for name, array in arrays.items()}

    @staticmethod
    def among(saved: Mapping[str, Tensor], features: tuple[Feature, ...]) -> "Correction":
        arrays = {
            name.removeprefix(PREFIX): t.numpy() for name, t in saved.items() if name.startswith(PREFIX)
        }
        weights = arrays.pop("weights")
        return Correction(features, weights, Forest(**arrays) if arrays else None)

    def on_top_of(self, network: Network) -> Network:
        """The network that takes the shared inputs and then the private ones."""
        return Network(_Corrected(network, self).eval(), network.device)


class _Corrected(nn.Module):
    weights: Tensor

    def __init__(self, network: Network, correction: Correction) -> None:
        super().__init__()
        self.shared, self._network = network.module, network
        self._private_inputs = len(correction.weights) - 1
        self.trees = Trees(correction.forest) if correction.forest else None
        self.register_buffer("weights", torch.tensor(correction.weights, dtype=torch.float32))

    def forward(self, rows: Tensor) -> Tensor:
        outputs, rows = self._network.forward(rows[:, : -self._private_inputs].clone()), rows.float()
        outputs = outputs + rows[:, -self._private_inputs :] @ self.weights[:-1] + self.weights[-1]
        return outputs + self.trees(rows) if self.trees else outputs
