"""Targets of any shape. The user's own loss gives them their meaning, and is their only built-in score."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from alphatune.errors import InputError
from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks.scores import BuiltInMetric, Reduction, ScoreKind, Thresholds


class Custom:
    @property
    def metrics(self) -> Mapping[str, BuiltInMetric]:
        return {}

    def loss(self, outputs: Tensor, targets: Tensor, reduction: Reduction) -> Tensor:
        raise InputError("task.loss: targets that are arrays have no built-in loss; name one")

    def in_label_units(self, outputs: Tensor, targets: Tensor, schema: Schema) -> tuple[Vector, NDArray[Any]]:
        """They keep their precision, since they can be far larger than any other kind's."""
        return outputs.cpu().numpy(), targets.cpu().numpy()

    def values(self, outputs: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {"prediction": outputs}

    def columns(
        self, outputs: Tensor, schema: Schema, thresholds: Thresholds = None
    ) -> dict[str, NDArray[Any]]:
        """Each cell holds a row's outputs as nested lists, which a CSV file shows as JSON."""
        return {"prediction": np.fromiter(outputs.tolist(), object, len(outputs))}


SCORES: ScoreKind = Custom()
