"""The task's loss: its kind's built-in one, or the user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from alphatune.member.data.weights import detach
from alphatune.member.learning import slopes
from alphatune.member.learning.convention import Convention
from alphatune.member.learning.custom_loss import CustomLoss
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.kinds.base import Batch, Kind, Objective
from alphatune.member.learning.measurement import Predictions
from alphatune.member.learning.network import Network
from alphatune.schema import Schema
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins


def _unweighted(targets: Tensor) -> tuple[Tensor, None]:
    return targets, None


@dataclass(frozen=True)
class Loss:
    kind: Kind
    custom: CustomLoss | None = None
    class_weights: Tensor | None = None
    shift: Tensor | None = None
    """What is taken from each class's logit before a row is scored. See `without_class_weights`."""
    positive: int | None = None
    take_apart: Callable[[Tensor], tuple[Tensor, Tensor | None]] = _unweighted
    """A function from targets as rows hold them to the targets proper and any row weights."""
    training_offsets: Tensor | None = None
    """What is added to each class's logit before a row is trained on."""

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
        take_apart = partial(detach, schema=schema) if terms.task.weight or schema.tokens else _unweighted
        loss = Loss(KINDS[schema.kind], custom, weights, None, schema.positive, take_apart)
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
        """Each row's loss as it is scored, times its row weight. Class weights do not count."""
        targets, weights = self.take_apart(targets)
        losses = self._scored(outputs, targets)
        return losses if weights is None else losses * weights

    def for_training(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.training_offsets is not None:
            outputs = outputs + self.training_offsets
        targets, weights = self.take_apart(targets)
        if self.class_weights is not None:
            weights = self.class_weights[targets] * (1 if weights is None else weights)
        if weights is not None:
            return (self._per_row(outputs, targets) * weights).mean()
        if self.custom:
            return self.custom.mean(outputs, targets)
        return self.kind.loss(outputs, targets, "mean")

    def for_training_with_slope(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """`for_training`, and its gradient in the outputs."""
        if self.class_weights is not None or not self._is_written_out:
            return slopes.by_autograd(self.for_training, outputs, targets)
        outputs = outputs if self.training_offsets is None else outputs + self.training_offsets
        return slopes.WRITTEN_OUT[type(self.kind)](outputs, targets, "mean")

    def mean_with_slope(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of `per_row`, and its gradient in the outputs."""
        if not self._is_written_out:
            return slopes.by_autograd(self.surrogate("loss"), outputs, targets)
        outputs = outputs if self.shift is None else outputs - self.shift
        losses, slope = slopes.WRITTEN_OUT[type(self.kind)](outputs, targets, "none")
        return losses.mean(), slope

    def predictions(self, outputs: Tensor, targets: Tensor, schema: Schema) -> Predictions:
        """The rows as metrics take them."""
        targets, weights = self.take_apart(targets)
        return Predictions(
            *self.kind.in_label_units(outputs, targets, schema),
            self._scored(outputs, targets).detach().double().cpu().numpy(),
            None if weights is None else weights.double().cpu().numpy(),
            self.positive,
        )

    def surrogate(self, metric: str) -> Objective:
        """The smooth stand-in for a built-in metric."""
        if not (own := self.kind.metrics.get(metric)):
            return lambda outputs, targets: self.per_row(outputs, targets).mean()

        def objective(outputs: Tensor, targets: Tensor) -> Tensor:
            targets, weights = self.take_apart(targets)
            weights = outputs.new_ones(len(outputs)) if weights is None else weights
            return own.surrogate(Batch(outputs, targets, weights, self.positive))

        return objective

    @property
    def _is_written_out(self) -> bool:
        return type(self.kind) in slopes.WRITTEN_OUT and not self.custom and self.take_apart is _unweighted

    def _scored(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._per_row(outputs if self.shift is None else outputs - self.shift, targets)

    def _per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.custom:
            return self.custom.per_row(outputs, targets)
        return self.kind.loss(outputs, targets, "none")
