"""A causal language model with adapters, as a network whose outputs are each row's loss and length.

A row's logits are as many as its tokens times the vocabulary, so they never leave this module whole.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from alphatune.member.data.passages import PADDING
from alphatune.member.learning.network import Network
from alphatune.problems import listed

_TOKENS_AT_ONCE = 512
_SPARE_PADDING = 32
"""Rows go through the model together while that pads them by at most so many tokens in all."""


class LanguageNetwork(Network):
    """Its inputs are rows of tokens, padded on the right. Every token but a row's first is predicted."""

    def __init__(self, module: nn.Module, device: torch.device, max_tokens: int) -> None:
        super().__init__(module, device)
        self._max_tokens = max_tokens

    def forward(self, inputs: Tensor, parameters: Mapping[str, Tensor] | None = None) -> Tensor:
        """Each row's loss per token and its number of tokens. A long row is read a passage at a time."""
        size, rows = self._max_tokens, len(inputs)
        padded = functional.pad(inputs.to(self.device), (0, -(inputs.shape[1] - 1) % size), value=PADDING)
        passages = padded.unfold(1, size + 1, size).flatten(0, 1)
        sums = torch.zeros(len(passages), dtype=self.precision, device=self.device)
        for chosen, logits, following in self.logits(passages, parameters):
            losses = functional.cross_entropy(
                logits.flatten(0, 1), following.flatten(), ignore_index=PADDING, reduction="none"
            )
            sums = sums.index_put((chosen,), losses.view_as(following).sum(dim=1))
        tokens = (padded[:, 1:] != PADDING).sum(dim=1).to(self.precision)
        return torch.stack([sums.view(rows, -1).sum(dim=1) / tokens.clamp(min=1), tokens], dim=1)

    def logits(
        self, passages: Tensor, parameters: Mapping[str, Tensor] | None = None
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """A few passages of like length at a time: their places, their logits, and the tokens predicted."""
        lengths = (passages[:, 1:] != PADDING).sum(dim=1).tolist()
        for places in _of_like_length(lengths):
            chosen, length = torch.tensor(places, device=self.device), lengths[places[0]]
            tokens = passages[chosen, : length + 1].long()
            # Padding needs no mask of attention, since it comes last and a causal model looks only back.
            read = tokens[:, :-1].clamp(min=0)
            arguments = {"input_ids": read, "attention_mask": torch.ones_like(read), "use_cache": False}
            if parameters is None:
                outputs = self.module(**arguments)
            else:
                outputs = torch.func.functional_call(self.module, dict(parameters), (), arguments)
            # Prompt tuning puts tokens of its own in front.
            yield chosen, outputs.logits[:, -length:].to(self.precision), tokens[:, 1:]

    def state_dict(self) -> dict[str, Any]:
        """The adapters alone. PEFT puts an adapter's name into those of its tensors, trainable or not."""
        adapters = set(getattr(self.module, "peft_config", ()))
        return {
            name: tensor
            for name, tensor in self.module.state_dict().items()
            if name in self.parameters or adapters.intersection(name.split("."))
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if unmatched := sorted(state.keys() ^ self.state_dict().keys()):
            raise RuntimeError(f"only one of them has {listed(unmatched, 2)}")
        self.module.load_state_dict(state, strict=False)

    def _named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """A language model's buffers are masks and frequencies that follow from its settings."""
        return iter(())


def _of_like_length(lengths: list[int]) -> Iterator[list[int]]:
    """The places of the rows that are not empty, in groups that each start with their longest."""
    group: list[int] = []
    for place in sorted((p for p, length in enumerate(lengths) if length), key=lambda p: -lengths[p]):
        room = lengths[group[0]] * (len(group) + 1) if group else 0
        padding = room - sum(lengths[p] for p in (*group, place))
        if room > _TOKENS_AT_ONCE or padding > _SPARE_PADDING:
            yield group
            group = []
        group.append(place)
    if group:
        yield group
