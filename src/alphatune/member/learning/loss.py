"""The task's loss: its kind's built-in one, or the user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.kinds.base import Kind, Objective
from alphatune.schema import Schema
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins


@dataclass(frozen=True)
class Loss:
    kind: Kind
    custom: Callable[[Tensor, Tensor], Tensor] | None = None
    class_weights: Tensor | None = None

    @staticmethod
    def of(terms: Terms, schema: Schema, plugins: Plugins, device: torch.device) -> "Loss":
        stated, weights = terms.training.class_weights, None
        if isinstance(stated, Mapping):
            weights = torch.tensor([stated.get(name, 1.0) for name in schema.classes], device=device)
        elif stated == "balanced":
            counts = torch.tensor(schema.class_counts, device=device)
            weights = counts.sum() / (len(counts) * counts.clamp(min=1))
        custom = plugins.find(terms.task.loss) if terms.task.loss else None
        return Loss(KINDS[schema.kind], custom, weights)

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Unweighted: class weights shape training and never a score."""
        if not self.custom:
            return self.kind.loss(outputs, targets, "none")
        losses = self._custom(outputs, targets)
        if losses.ndim:
            return losses.reshape(len(targets))
        # A loss that averages over its batch is asked about one row at a time.
        return torch.stack(
            [self._custom(*row) for row in zip(outputs[:, None], targets[:, None], strict=True)]
        )

    def for_training(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.class_weights is not None:
            return (self.per_row(outputs, targets) * self.class_weights[targets]).mean()
        if self.custom:
            return self._custom(outputs, targets).mean()
        return self.kind.loss(outputs, targets, "mean")

    def surrogate(self, metric: str) -> Objective:
        """The smooth stand-in for a built-in metric."""
        if own := self.kind.metrics.get(metric):
            return own.surrogate
        return lambda outputs, targets: self.per_row(outputs, targets).mean()

    def _custom(self, outputs: Tensor, targets: Tensor) -> Tensor:
        assert self.custom
        return self.custom(outputs[:, 0] if outputs.shape[1] == 1 else outputs, targets)
