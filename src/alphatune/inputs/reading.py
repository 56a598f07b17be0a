"""Prepared data, as training and prediction consume it."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.identity import Part
from alphatune.data.table import Reading, Table
from alphatune.inputs import FORMS
from alphatune.schema import ColumnProfile, Profile, Schema
from alphatune.terms import TaskTerms

Indices = NDArray[Any] | slice
Take = Callable[[Indices], NDArray[Any]]
"""Gives a batch as a new array, so that a model which works in place cannot spoil the rows."""


@dataclass(frozen=True)
class Sources:
    """A member's tables, whose rows are counted through them in turn."""

    tables: Sequence[Table]
    names: Sequence[str]
    """The columns that are not the label, the group or ignored."""
    columns: Mapping[str, Column]
    """The columns whose cells have been read."""
    groups: NDArray[Any] | None
    folder: Path = Path()
    """The market file's folder, in which a pretrained model's folder is looked for."""
    device: str = "auto"


class Features(Protocol):
    """A member's inputs, read but not yet prepared."""

    @property
    def digest(self) -> bytes:
        """A hash of what the inputs mean, which is a part of the fingerprint."""

    @property
    def lazy(self) -> bool:
        """Whether each batch is fetched anew from the user's data set."""

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        """The fields of the profile that describe the inputs, from the training rows alone."""

    def warnings(self, profile: Profile) -> list[str]:
        """Doubts about single rows, which are for the owner alone."""

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        """The way to take batches of these rows, as the model receives them."""


class FormReader(Protocol):
    reads_cells: bool
    """Whether the inputs are the cells of the columns, which every source must then have."""

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        """Whether the table's inputs are of this form."""

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        """The inputs of a member's own rows."""

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        """The inputs of rows that a model with this schema is to predict."""


def left_out(names: Collection[str], reason: str) -> dict[str, ColumnProfile]:
    """The profiles of columns that stand beside the inputs and are not used."""
    return dict.fromkeys(sorted(names), ColumnProfile(kind="unusable", reason=reason))


def reader_for(form: str) -> FormReader:
    """The `READER` in the `reading.py` of a form's folder."""
    found: FormReader = importlib.import_module(f"{FORMS[form].package}.reading").READER
    return found


def parts_of(form: str, inputs: Features) -> list[Part]:
    """What tells the rows apart, by `parts` in the `identity.py` of a form's folder."""
    found: list[Part] = importlib.import_module(f"{FORMS[form].package}.identity").parts(inputs)
    return found


def form_of(table: Table, ignored: Collection[str] = ()) -> str:
    """The name of the first form that holds the table's inputs."""
    return next(name for name in FORMS if reader_for(name).holds(table, ignored))


def copy_batch(values: NDArray[Any], indices: Indices) -> NDArray[Any]:
    return values[indices].copy() if isinstance(indices, slice) else values.take(indices, axis=0)
