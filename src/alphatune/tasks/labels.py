"""What a task kind does with a member's labels, and the row weights that ride with them."""

import hashlib
import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from alphatune.data.columns import Column, read_weights
from alphatune.data.table import Table, cell_at, locate
from alphatune.errors import InputError
from alphatune.schema import Schema
from alphatune.tasks import KINDS
from alphatune.terms import TaskTerms
from alphatune.wording import quoted

_FEWEST_EFFECTIVE = 0.1


class Labels(Protocol):
    """A member's labels, read and checked."""

    @property
    def strata(self) -> NDArray[Any]:
        """A number for each row, by which any division of the rows is kept in proportion."""

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        """The values of each label column: 64-bit unsigned numbers for classes, and doubles otherwise."""

    @property
    def digest(self) -> bytes:
        """A hash of what the labels mean, which is a part of the fingerprint."""

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        """The fields of the profile that describe the labels, from the training rows alone."""

    def warnings(self) -> list[str]:
        """Doubts about single labels, which are for the owner alone."""

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        """These rows' targets, as the loss receives them. `tested` marks the test rows among them."""


class LabelKind(Protocol):
    """Both methods are given the columns that `task.label_columns` names, in that order."""

    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        """A mask of the rows that have no label."""

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        """The labels, or an `InputError` that names each row whose label cannot be used."""


def without_labels(columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
    """The rows that have none of their labels. The user's own loss needs them all."""
    missing = np.stack([column.cells.missing for column in columns])
    return np.asarray(missing.any(axis=0) if task.loss else missing.all(axis=0))


def bands_of(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Which of so many equally full bands each value lies in."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def no_label_message(column: Column, row: int) -> str:
    place = Table.place(*locate(column.tables, row))
    if isinstance(column.tables[0].frame.index[0], str):
        return f"{place}: the image has no class. Move it into the subfolder of its class."
    if (written := column.cells.unemptied) and not written.missing[row]:
        return (
            f"{cell_at(column.tables, row, column.name)}, which is a code for a missing label. Set "
            '`task.missing_labels = "skip"` to leave such rows out. If it is real, set the member\'s '
            f"`{column.missing_key()}`."
        )
    return (
        f"{place}: the label {quoted(column.name)} is missing. Fill it in, or set "
        '`task.missing_labels = "skip"` to leave such rows out.'
    )


def attach(targets: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """A weight rides as the last column of its row's target, so whatever picks or batches rows keeps it.

    Single precision holds every class and token exactly, up to 2²⁴.
    """
    return np.column_stack([targets.reshape(len(targets), -1), weights]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class WeightedLabels:
    """Only the ratios of a member's weights count, so large ones raise neither its updates nor its pay."""

    labels: Labels
    weights: NDArray[Any]
    about: str

    @staticmethod
    def read(labels: Labels, column: Column) -> "WeightedLabels":
        return WeightedLabels(labels, read_weights(column), column.about)

    @property
    def strata(self) -> NDArray[Any]:
        return self.labels.strata

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return self.labels.outcomes

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.labels.digest + self.weights.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        return self.labels.disclose(train)

    def warnings(self) -> list[str]:
        """The effective number of rows is Kish's, (Σw)² / Σw²."""
        effective = self.weights.sum() ** 2 / (np.square(self.weights).sum() or 1)
        uneven = (
            f"{self.about} is so uneven that its {len(self.weights):,} rows count as about {effective:,.0f}, "
            "which makes training and benefit noisy. Consider capping the largest weights."
        )
        return self.labels.warnings() + [uneven] * bool(effective < _FEWEST_EFFECTIVE * len(self.weights))

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        weights = self.weights[rows]
        if not weights.any():
            raise InputError(
                f"{self.about} is 0 in every row of one split. Remove the rows that weigh nothing."
            )
        return attach(self.labels.targets(schema, rows, tested), weights / weights.mean())


def labels_for(kind: str) -> LabelKind:
    """The `LABELS` in the `labels.py` of a kind's folder."""
    found: LabelKind = importlib.import_module(f"{KINDS[kind].package}.labels").LABELS
    return found
