"""What a kind of task must say for members to train on it, score it and predict with it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from numpy.typing import NDArray
from torch import Tensor

from alphatune.member.learning.measurement import Measure
from alphatune.schema import Schema

Objective = Callable[[Tensor, Tensor], Tensor]
"""A differentiable function from all the rows' outputs and targets to one number. Lower is better."""

Reduction = Literal["none", "mean"]


@dataclass(frozen=True)
class BuiltInMetric:
    measure: Measure
    surrogate: Objective
    """The metric's smooth stand-in, whose gradient steering follows."""


class Kind(Protocol):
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

    def columns(self, outputs: Tensor, schema: Schema) -> dict[str, NDArray[Any]]:
        """The columns that `predict` gives, by name."""
