"""Models and losses in the forms in which people write them. Each takes four numbers, or four tokens."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from tests.markets import LEAN, market, member_data


class Ending(nn.Module):
    """A linear layer whose outputs pass through a last function."""

    def __init__(self, last, width=2):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.layer, self.last = nn.Linear(4, width), last

    def forward(self, inputs):
        return self.last(self.layer(inputs))


class Recurrent(nn.Module):
    def __init__(self, cell=nn.LSTM):
        super().__init__()
        self.cell, self.head = cell(1, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, inputs):
        return self.head(self.cell(inputs[:, :, None])[0][:, -1])


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.widen, self.head = nn.Linear(1, 4), nn.Linear(16, 2)
        self.block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, inputs):
        return self.head(self.block(self.widen(inputs[:, :, None])).flatten(1))


class Noted(nn.Linear):
    def get_extra_state(self):
        return {"version": 3}

    def set_extra_state(self, state):
        assert state == {"version": 3}


class Graph(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        self.register_buffer("edges", (torch.eye(4) + torch.rand(4, 4) / 10).to_sparse())

    def forward(self, inputs):
        return super().forward(torch.sparse.mm(self.edges, inputs.T).T)


class Checkpointed(nn.Sequential):
    def forward(self, inputs):
        return checkpoint(self[1], self[0](inputs), use_reentrant=True)


class RandomFeatures(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        self.mixing = torch.randn(4, 4)

    def forward(self, inputs):
        return super().forward(inputs @ self.mixing)


class Growing(nn.Linear):
    def __init__(self):
        super().__init__(4, 2)
        self.register_buffer("largest", torch.zeros(0))

    def forward(self, inputs):
        self.largest = inputs.amax(dim=0)
        return super().forward(inputs)


class Masked(nn.Linear):
    def forward(self, inputs, mask):
        return super().forward(inputs * mask)


class SoftmaxWhenEvaluated(nn.Linear):
    def forward(self, inputs):
        logits = super().forward(inputs)
        return logits if self.training else logits.softmax(dim=1)


class DetachedWhenEvaluated(nn.Linear):
    def forward(self, inputs):
        logits = super().forward(inputs)
        return logits if self.training else logits.detach()


def embedded(sparse=False):
    return nn.Sequential(nn.Embedding(8, 3, sparse=sparse), nn.Flatten(), nn.Linear(12, 2))


def bce(outputs, targets):
    return functional.binary_cross_entropy_with_logits(outputs, targets)


def tokens(inputs, dtype=torch.int64):
    return (inputs + 3).clamp(0, 7).to(dtype)


def two_classes(model, keys=None, inputs=lambda x: x, labels=lambda x, y: y):
    """A market of two members, of whom `a` bids. `inputs` and `labels` change what they hold."""
    members = {
        name: {key: (inputs(x), labels(x, y)) for key, (x, y) in member_data(i, 65, classes=(0, 1)).items()}
        for i, name in enumerate("ab")
    }
    members["a"]["bid"] = "10"
    return market(LEAN | {"task.model": model, "rounds": 2} | (keys or {}), members)
