"""The task's loss: its kind's built-in one, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from alphatune.member.learning.convention import Convention
from alphatune.member.learning.custom_loss import CustomLoss
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.kinds.base import Kind, Objective
from alphatune.member.learning.network import Network
from alphatune.schema import Schema
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins


@dataclass(frozen=True)
class Loss:
    kind: Kind
    custom: CustomLoss | None = None
    class_weights: Tensor | None = None
    shift: Tensor | None = None
    """What is taken from each class's logit before a row is scored. See `without_class_weights`."""

    @staticmethod
    def of(
        terms: Terms, schema: Schema, plugins: Plugins, device: torch.device, network: Network | None = None
    ) -> "Loss":
        """The terms' loss. The user's own is given the outputs as the `network`'s module returns them."""
        stated, weights = terms.training.class_weights, None
        if isinstance(stated, Mapping):
            weights = torch.tensor([stated.get(name, 1.0) for name in schema.classes], device=device)
        elif stated == "balanced":
            counts = torch.tensor(schema.class_counts, device=device)
            weights = counts.sum() / (len(counts) * counts.clamp(min=1))
        custom = None
        if terms.task.loss:
            form = (network.convention, network.precision) if network else (Convention(), torch.float32)
            custom = CustomLoss.of(plugins.find(terms.task.loss), schema, device, *form)
        loss = Loss(KINDS[schema.kind], custom, weights)
        # Markets that the first release could run keep the benefit and the scores that it gave them.
        return loss.without_class_weights() if terms.edition > 1 or terms.personal.enabled else loss

    def without_class_weights(self) -> "Loss":
        """The loss that scores a model as if its training had not been weighted.

        Training with a weight w raises a class's logit by log w. The plain loss counts that as an error, and
        so prefers whichever model or member undoes the weights most, however badly it ranks the rows.
        """
        own = self.custom.class_weights if self.custom else None
        weights = self.class_weights if self.class_weights is not None else own
        return self if weights is None else replace(self, shift=weights.log())

    def as_if_weighted(self, outputs: Tensor) -> Tensor:
        """The outputs of a model that was trained without class weights, made comparable to the others."""
        return outputs if self.shift is None else outputs + self.shift

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Each row's loss as it is scored, in which every row counts the same."""
        return self._per_row(outputs if self.shift is None else outputs - self.shift, targets)

    def for_training(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.class_weights is not None:
            return (self._per_row(outputs, targets) * self.class_weights[targets]).mean()
        if self.custom:
            return self.custom.mean(outputs, targets)
        return self.kind.loss(outputs, targets, "mean")

    def surrogate(self, metric: str) -> Objective:
        """The smooth stand-in for a built-in metric."""
        if own := self.kind.metrics.get(metric):
            return own.surrogate
        return lambda outputs, targets: self.per_row(outputs, targets).mean()

    def _per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.custom:
            return self.custom.per_row(outputs, targets)
        return self.kind.loss(outputs, targets, "none")
