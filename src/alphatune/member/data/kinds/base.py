"""What a task kind does with a member's labels."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.member.data.columns import Column
from alphatune.member.data.table import Table, locate
from alphatune.problems import quoted
from alphatune.schema import Schema
from alphatune.terms import TaskTerms


class Labels(Protocol):
    """A member's labels, read and checked."""

    @property
    def strata(self) -> NDArray[Any]:
        """A number for each row, by which any division of the rows is kept in proportion."""

    @property
    def digest(self) -> bytes:
        """A hash of what the labels mean, which is a part of the fingerprint."""

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        """The fields of the profile that describe the labels, from the training rows alone."""

    def warnings(self) -> list[str]:
        """Doubts about single labels, which are for the owner alone."""

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> torch.Tensor:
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
    return (
        f"{place}: the label {quoted(column.name)} is missing. Fill it in, or set "
        '`task.missing_labels = "skip"` to leave such rows out.'
    )
