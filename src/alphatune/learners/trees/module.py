"""Trees as a PyTorch module, so that a model file, `predict` and ONNX treat them as part of the network."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from alphatune.protocol.forest import BoostedModel, Forest

_PREFIX = "trees."


class Trees(nn.Module):
    inputs: Tensor
    thresholds: Tensor
    leaves: Tensor

    def __init__(self, forest: Forest) -> None:
        super().__init__()
        self.depth = forest.depth
        self.register_buffer("inputs", torch.tensor(forest.inputs).long())
        self.register_buffer("thresholds", torch.tensor(forest.thresholds))
        self.register_buffer("leaves", torch.tensor(forest.leaves))

    def forward(self, rows: Tensor) -> Tensor:
        """All the trees are walked at once, a level at a time."""
        (count, inner), columns = self.inputs.shape, rows.T.contiguous()
        trees = torch.arange(count, device=rows.device)[:, None]
        nodes = torch.zeros_like(columns[:1], dtype=torch.long) * trees
        for _ in range(self.depth):
            is_above = columns.gather(0, self.inputs.gather(1, nodes)) > self.thresholds.gather(1, nodes)
            nodes = 2 * nodes + 1 + is_above.long()
        leaves = nodes - inner + trees * (inner + 1)
        return nn.functional.embedding(leaves.T, self.leaves.flatten(0, 1)).sum(dim=1)


class Boosted(nn.Module):
    """A weighted mean of the outputs of a network and of trees."""

    def __init__(self, network: nn.Module, forest: Forest, share: float) -> None:
        super().__init__()
        self.network, self.trees, self.share = network, Trees(forest), share

    def forward(self, rows: Tensor) -> Tensor:
        outputs: Tensor = (1 - self.share) * self.network(rows) + self.share * self.trees(rows)
        return outputs


def tensors_of(model: BoostedModel) -> dict[str, Tensor]:
    """What a model file holds beside the network's own tensors."""
    arrays = dict(model.forest) | {"share": [model.share]}
    return {_PREFIX + name: torch.tensor(array) for name, array in arrays.items()}


def take_trees(saved: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], tuple[Forest, float] | None]:
    """The network's tensors in a built-in model's file, and any trees with their share."""
    ours = {name.removeprefix(_PREFIX): t.numpy() for name, t in saved.items() if name.startswith(_PREFIX)}
    rest = {name: tensor for name, tensor in saved.items() if not name.startswith(_PREFIX)}
    if not ours:
        return rest, None
    share = ours.pop("share").item()
    return rest, (Forest(**ours), share)
