"""A language model's validation gradients, taken a block of rows at a time.

The pilots' gradient has an offset for each entry of the vocabulary, so that nobody is paid for teaching how
common a word is. Each block fits its own offsets. A token that the block lacks has the offset −∞, so only
the logits of the tokens that it has are kept, and memory grows with neither the rows nor the vocabulary.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from alphatune.inputs.tokens.reading import PADDING
from alphatune.learners.network.language import LanguageNetwork
from alphatune.learners.network.network import gradients_of
from alphatune.learners.network.offsets import calibration
from alphatune.learners.network.scoring import Scorer
from alphatune.protocol.model import Model
from alphatune.tasks.measurement import Predictions

_BLOCK_TOKENS = 1024
_MOST_SCALINGS = 300
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class LanguageScorer(Scorer):
    network: LanguageNetwork

    def gradient(self, model: Model, metric: str) -> tuple[Predictions, NDArray[Any]]:
        """Both metrics follow the loss per token, which is a sum over rows and so takes one pass."""
        self.network.load(model)
        total = np.zeros_like(model.parameters)
        outputs = torch.zeros(len(self.rows), 2, dtype=self.network.precision, device=self.network.device)
        for block, passages, targets in self._blocks():
            found = self.network.forward(passages)
            total += self._gradient_of_sum(self.loss.per_row(found, targets).sum())
            outputs[block] = found.detach()
        return self.predictions_from(outputs), total

    def gradient_with_offsets(self, model: Model) -> NDArray[Any]:
        self.network.load(model)
        total = np.zeros_like(model.parameters)
        for _, passages, targets in self._blocks():
            lengths, weights = self.loss.take_apart(targets)
            assert weights is not None
            if (counts := weights > 0).any():
                total += self._gradient_of_sum(
                    self._calibrated(passages[counts], (weights / lengths)[counts])
                )
        return total

    def _calibrated(self, passages: Tensor, token_weights: Tensor) -> Tensor:
        """The summed loss of a block once its logits are shrunk and shifted. Each row has one weight."""
        held = torch.unique(passages[:, 1:][passages[:, 1:] != PADDING]).long()
        parts = []
        for chosen, logits, following in self.network.logits(passages):
            real = following != PADDING
            weights = token_weights[chosen, None].expand_as(real)[real]
            parts.append((logits[..., held][real], torch.searchsorted(held, following[real]), weights))
        logits, tokens, weights = map(torch.cat, zip(*parts, strict=True))

        def loss(outputs: Tensor, targets: Tensor) -> Tensor:
            return (functional.cross_entropy(outputs, targets, reduction="none") * weights).sum()

        def fit(outputs: Tensor, targets: Tensor) -> tuple[float, Tensor]:
            offsets = frequency_offsets(outputs, targets, weights)
            return loss(outputs + offsets, targets).item(), offsets

        factor, offsets = calibration(fit, logits.detach(), tokens)
        return loss(factor * logits + offsets, tokens)

    def _gradient_of_sum(self, loss: Tensor) -> NDArray[Any]:
        parameters = list(self.network.parameters.values())
        return self.network.flatten(gradients_of(loss / len(self.rows), parameters))

    def _blocks(self) -> Iterator[tuple[NDArray[Any], Tensor, Tensor]]:
        """The rows are dealt out in turn, so that each block is like the whole even if the file is sorted."""
        device, rows = self.network.device, len(self.rows)
        tokens = self.loss.take_apart(self.rows.targets)[0].double().sum().item()
        count = min(rows, math.ceil(tokens / _BLOCK_TOKENS))
        for block in (np.arange(first, rows, count) for first in range(count)):
            yield block, self.rows.take(block).to(device), self.rows.targets[block].to(device)


def frequency_offsets(logits: Tensor, tokens: Tensor, weights: Tensor) -> Tensor:
    """The offsets under which each token is expected as often as it occurs, by iterative scaling.

    They minimise cross-entropy. Newton's damped steps would hardly move the offset of a rare token.
    """
    odds, weights = logits.double().softmax(dim=1) + 1e-200, weights.double()
    counts = weights @ functional.one_hot(tokens, odds.shape[1]).double()
    scales = torch.ones_like(counts)
    for _ in range(_MOST_SCALINGS):
        ratios = counts / (scales * ((weights / (odds @ scales)) @ odds))
        scales = scales * ratios
        if (ratios - 1).abs().max() < _TOLERANCE:
            break
    return scales.log().to(logits.dtype)
