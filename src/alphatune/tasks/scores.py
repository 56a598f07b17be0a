"""What a kind of task must say for members to train on it, score it and predict with it."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.tasks.measurement import Measure, Predictions

Objective = Callable[[Tensor, Tensor], Tensor]
"""A differentiable function from all the rows' outputs and targets to one number. Lower is better."""

Reduction = Literal["none", "mean"]


Thresholds = tuple[float, ...] | None
"""The probability from which the positive class, or each label, is predicted, if it is not a half."""


@dataclass(frozen=True)
class Batch:
    """All the rows that a metric's stand-in is taken over."""

    outputs: Tensor
    targets: Tensor
    weights: Tensor
    positive: int | None = None
    """The class that is flagged, where there are two."""

    def by_label(self) -> Iterator["Batch"]:
        """Each label's own outputs and targets, on the rows that have it."""
        for outputs, targets in zip(
            self.outputs.T, self.targets.reshape(len(self.targets), -1).T, strict=True
        ):
            if (held := ~targets.isnan()).any():
                yield Batch(outputs[held], targets[held], self.weights[held])


@dataclass(frozen=True)
class BuiltInMetric:
    measure: Measure
    surrogate: Callable[[Batch], Tensor]
    """The metric's smooth stand-in, whose gradient steering follows."""


class ScoreKind(Protocol):
    """Outputs have the shape (rows, `schema.outputs`), and targets are as a member's rows hold them."""

    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        """The kind's metrics by name, apart from "loss", which every kind has."""

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        """The built-in loss of each row, or its mean."""

    def in_label_units(
        self, outputs: Tensor, targets: Tensor, schema: Schema
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The outputs and targets as metrics take them."""

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        """The columns that are smooth functions of the outputs, by name. They are computed by torch alone."""

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        """The columns that `predict` gives, by name: any decisions, and then the values."""


@runtime_checkable
class WrittenOut(Protocol):
    """A kind whose gradient is written out in NumPy. Trees need that, and it speeds up a dense network."""

    def gradients(self, outputs: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
        """The gradient of each row's built-in loss in that row's outputs."""


@runtime_checkable
class Totalled(Protocol):
    """A kind whose predictions users add up, although its loss may not make their total come out right."""

    def balancing_shift(self, predictions: Predictions) -> Vector | None:
        """What to add to each output so that the predicted total is the true one, if the loss needs that."""


@runtime_checkable
class Censored(Protocol):
    """A kind in which a row may end before its event is seen."""

    def events(self, targets: NDArray[Any]) -> int:
        """How many of these rows had their event."""


@runtime_checkable
class SchemaDependent(Protocol):
    """A kind whose loss depends on what the members have agreed."""

    def under(self, schema: Schema) -> ScoreKind:
        """The kind with the loss and the metrics of this schema."""


def cases_among(kind: ScoreKind, targets: NDArray[Any]) -> int:
    """How many rows had an event, or else had another outcome than the commonest one."""
    if isinstance(kind, Censored):
        return kind.events(targets)
    _, counts = np.unique(np.nan_to_num(targets), axis=0, return_counts=True)
    return int(counts.sum() - counts.max())


def reduced(losses: Tensor, reduction: Reduction) -> Tensor:
    return losses.mean() if reduction == "mean" else losses


def mean_over_labels(loss: Callable[[Tensor, Tensor], Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
    """Each row's loss over its several labels. A label that it lacks, which is NaN, adds nothing."""
    return (loss(outputs, targets.nan_to_num()) * ~targets.isnan()).mean(dim=1)


def shared_among_labels(gradients: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any]:
    """The gradients of `mean_over_labels`, given those of each label's own loss."""
    return np.asarray(np.where(np.isnan(targets), 0, gradients) / targets.shape[1])


def as_arrays(columns: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    return {name: column.cpu().numpy() for name, column in columns.items()}


def detach(weighted: Tensor, schema: Schema) -> tuple[Tensor, Tensor]:
    """The targets and the weights that `tasks.labels.attach` joined."""
    targets = weighted[:, :-1].reshape(-1, *schema.target_shape)
    return targets.long() if schema.has_whole_targets else targets, weighted[:, -1]


def scores_for(kind: str) -> ScoreKind:
    """The `SCORES` in the `scores.py` of a kind's folder."""
    found: ScoreKind = importlib.import_module(f"{KINDS[kind].package}.scores").SCORES
    return found


def scores_of(schema: Schema) -> ScoreKind:
    """The loss and the metrics by which a schema's model is trained and scored."""
    found = scores_for(schema.kind)
    return found.under(schema) if isinstance(found, SchemaDependent) else found
