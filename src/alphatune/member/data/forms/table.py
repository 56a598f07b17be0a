"""Inputs that are the columns of a table."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.member.data import dates
from alphatune.member.data.batches import Take, copy_rows
from alphatune.member.data.cells import Cells, read_cells
from alphatune.member.data.columns import Column
from alphatune.member.data.forms.base import Features, Sources
from alphatune.member.data.readers import read_source
from alphatune.member.data.readers.memory import without_torch
from alphatune.member.data.table import Reading, Table
from alphatune.problems import Problems, each
from alphatune.schema import Profile, Schema, fold
from alphatune.terms import TaskTerms


class TableForm:
    reads_cells = True

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return True

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        pinned = task.pinned_schema.features if task.pinned_schema else ()
        categorical = {*map(fold, task.categorical), *(f.name for f in pinned if f.kind == "category")}
        columns = {name: sources.columns[name] for name in sources.names}
        return Columns(columns, categorical, sources.groups, task.tames_outliers)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        table = read_source(without_torch(source), reading)
        if lacking := [name for name in reading.features if name not in table.titles]:
            raise InputError(*(table.lacks(name, "which the model needs") for name in lacking[:10]))
        cells = read_cells([table], reading.features, reading.decimal)
        return table, Columns({name: Column(name, cells[name], [table]) for name in cells})


@dataclass(frozen=True, eq=False)
class Columns:
    columns: dict[str, Column]
    categorical: Collection[str] = ()
    groups: NDArray[Any] | None = None
    robust: bool = False
    lazy = False

    @property
    def digest(self) -> bytes:
        return b"".join(_digest_of(name, self.columns[name].cells) for name in sorted(self.columns))

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        names = sorted(self.columns)
        profiles = each(
            lambda name: self.columns[name].profile(
                train, self.groups, name in self.categorical, self.robust
            ),
            names,
        )
        return {"columns": dict(zip(names, profiles, strict=True))}

    def warnings(self, profile: Profile) -> list[str]:
        return [
            warning
            for name, view in profile.columns.items()
            if view.kind in ("number", "date")
            for warning in self.columns[name].wild_cell_warnings(view.kind, self.robust)
        ]

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        matrix = np.zeros((len(rows), *schema.input_shape), np.float32)
        problems, start = Problems(), 0
        for feature in schema.features:
            with problems.gathering():
                self.columns[feature.name].encode(feature, rows, matrix[:, start : start + feature.width])
            start += feature.width
        problems.refuse()
        return partial(copy_rows, torch.from_numpy(matrix))


def _digest_of(name: str, cells: Cells) -> bytes:
    """A hash of what the cells mean, the same for every spelling of a number, a date or a missing value."""
    numbers, worded = cells.numbers, cells.worded
    if worded.any() and dates.look_like_dates(cells):
        with suppress(dates.DoubtfulDates):
            days = dates.read_days(cells)
            numbers, worded = np.where(np.isnan(days), numbers, days), worded & np.isnan(days)
    order, codes = pd.factorize(cells.codes[worded]) if worded.any() else (np.zeros(0, int),) * 2
    digest = hashlib.sha256(json.dumps([name, cells.words[codes].tolist()]).encode())
    for part in (np.where(np.isnan(numbers), np.inf, numbers), worded, order.astype(np.int64)):
        digest.update(part.tobytes())
    return digest.digest()
