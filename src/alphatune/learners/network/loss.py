"""The loss on which a network is trained and scored, and its gradient in the outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.inputs.reading import Indices
from alphatune.learners.network.custom_loss import CustomLoss
from alphatune.learners.network.network import Network, gradients_of
from alphatune.learners.network.signature import ModelSignature
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.tasks.measurement import Predictions
from alphatune.tasks.scores import Batch, Objective, ScoreKind, WrittenOut, detach, scores_of
from alphatune.terms import Terms
from alphatune.terms.plugins import Plugins

WithGradient = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""A function from outputs and targets to a loss and its gradient in the outputs."""
RowGradients = Callable[[NDArray[Any], Indices], NDArray[Any]]
"""A function from some rows' outputs, and those rows' indices, to the gradient of each one's own loss."""


def by_autograd(objective: Objective, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    outputs = outputs.detach().requires_grad_()
    loss = objective(outputs, targets)
    return loss.detach(), gradients_of(loss, [outputs])[0]


def _unweighted(targets: Tensor) -> tuple[Tensor, None]:
    return targets, None


@dataclass(frozen=True)
class Loss:
    kind: ScoreKind
    custom: CustomLoss | None = None
    class_weights: Tensor | None = None
    shift: Tensor | None = None
    """What is taken from each class's logit before a row is scored, so that class weights do not count.

    Training with a weight w raises a class's logit by log w. The plain loss counts that as an error, and
    so prefers whichever model or member undoes the weights most, however badly it ranks the rows.
    """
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
            form = (network.signature, network.precision) if network else (ModelSignature(), torch.float32)
            custom = CustomLoss.of(plugins.find(terms.task.loss), schema, device, *form)
        is_weighted = terms.task.weight or schema.exposure or KINDS[schema.kind].weighs_rows
        take_apart = partial(detach, schema=schema) if is_weighted else _unweighted
        trained_with = custom.class_weights if custom and weights is None else weights
        shift = None if trained_with is None else trained_with.log()
        return Loss(scores_of(schema), custom, weights, shift, schema.positive, take_apart)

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
        targets, weights = self._with_class_weights(targets)
        if weights is not None:
            return (self._per_row(outputs, targets) * weights).mean()
        if self.custom:
            return self.custom.mean(outputs, targets)
        return self.kind.loss(outputs, targets, "mean")

    @cached_property
    def is_written_out(self) -> bool:
        """Whether `gradients` and `training_gradients` can be had."""
        return isinstance(self.kind, WrittenOut) and not self.custom

    def gradients(self, targets: Tensor) -> RowGradients:
        """The gradients of `per_row`, for rows among those with these targets."""
        return self._written_out(*self.take_apart(targets), None if self.shift is None else -self.shift)

    def training_gradients(self, targets: Tensor) -> RowGradients:
        """The gradients of the losses of which `for_training` is the mean."""
        return self._written_out(*self._with_class_weights(targets), self.training_offsets)

    def mean_with_gradient(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of `per_row`, and its gradient in the outputs."""
        if not (self.is_written_out and outputs.is_cpu):
            return by_autograd(self.surrogate("loss"), outputs, targets)
        gradients = self.gradients(targets)(outputs.numpy(), slice(None)) / len(outputs)
        return self.per_row(outputs, targets).mean(), torch.from_numpy(gradients)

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

    def surrogate_with_gradient(self, metric: str) -> WithGradient:
        """`surrogate`, together with its gradient in the outputs."""
        if metric in self.kind.metrics:
            return partial(by_autograd, self.surrogate(metric))
        return self.mean_with_gradient

    def _with_class_weights(self, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        targets, weights = self.take_apart(targets)
        if self.class_weights is None:
            return targets, weights
        return targets, self.class_weights[targets] * (1 if weights is None else weights)

    def _written_out(self, targets: Tensor, weights: Tensor | None, offsets: Tensor | None) -> RowGradients:
        kind, truths = cast(WrittenOut, self.kind), targets.cpu().numpy()
        factors, added = (None if each is None else each.cpu().numpy() for each in (weights, offsets))

        def gradients(outputs: NDArray[Any], rows: Indices) -> NDArray[Any]:
            found = kind.gradients(outputs if added is None else outputs + added, truths[rows])
            return np.asarray(found if factors is None else found * factors[rows, None], outputs.dtype)

        return gradients

    def _scored(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._per_row(outputs if self.shift is None else outputs - self.shift, targets)

    def _per_row(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.custom:
            return self.custom.per_row(outputs, targets)
        return self.kind.loss(outputs, targets, "none")
