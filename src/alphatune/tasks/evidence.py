"""What a kind of task must say for a baseline to be scored, and for a model to be evaluated."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.tasks.baseline import Conversion, Stated
from alphatune.tasks.measurement import Predictions


@dataclass(frozen=True, eq=False)
class Outcome:
    """One thing that a model predicts for every row: the chance of a class or an event, or a quantity."""

    title: str
    predicted: Vector
    observed: Vector
    weights: Vector
    """How much each row counts, which is nothing where its outcome is not known."""
    is_chance: bool
    threshold: float | None = None
    """The chance from which the model flags a row, if it decides by one."""

    @staticmethod
    def of(
        title: str,
        predicted: Vector,
        observed: Vector,
        rows: Predictions,
        is_chance: bool,
        threshold: float | None = None,
    ) -> "Outcome":
        """An observed value of NaN is not known."""
        weights = ~np.isnan(observed) * (1.0 if rows.weights is None else rows.weights)
        return Outcome(title, predicted, np.nan_to_num(observed), weights, is_chance, threshold)


class EvidenceKind(Protocol):
    def outcomes(self, outputs: Tensor, rows: Predictions, schema: Schema) -> list[Outcome]:
        """What the model predicts, beside what happened. `rows` were made from the same outputs."""

    def conversions(self, stated: Stated, rows: Predictions, schema: Schema) -> list[Conversion]:
        """How a baseline's numbers are to be read, going by the targets of these rows."""

    def outputs(self, stated: Stated, conversions: Sequence[Conversion], schema: Schema) -> Vector:
        """The outputs of a model that predicts what the baseline does."""


def evidence_for(schema: Schema) -> EvidenceKind:
    """The `EVIDENCE` in the `evidence.py` of a kind's folder."""
    found: EvidenceKind = importlib.import_module(f"{KINDS[schema.kind].package}.evidence").EVIDENCE
    return found
