"""The labelled rows that an evaluation is made on. Their inputs are read as `predict` reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.identity import Identity
from alphatune.data.readers import read_source
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import parts_of
from alphatune.inputs.table.reading import Columns
from alphatune.records.model_card import ModelCard, OwnerData
from alphatune.rows import division
from alphatune.rows.batches import Inputs, as_tensors
from alphatune.rows.member_data import digests_of_labels
from alphatune.rows.sources import known_categories
from alphatune.schema import Schema, fold
from alphatune.serving.misfits import NewRows
from alphatune.serving.prediction import fitting_rows
from alphatune.tasks.baseline import Stated, read_baseline
from alphatune.tasks.labels import Labels, WeightedLabels, labels_for
from alphatune.tasks.regression.exposure import per_exposure
from alphatune.terms import TaskTerms
from alphatune.wording import listed, quoted


@dataclass(frozen=True, eq=False)
class LabelledRows:
    card: ModelCard
    task: TaskTerms
    """The market's task, less any weight, group or time for which the file has no column."""
    new: NewRows
    decimal: str | None
    unlabelled: int
    """How many rows of the file were left out because they have no label."""

    @property
    def schema(self) -> Schema:
        return self.card.data_schema

    @property
    def table(self) -> Table:
        return self.new.table

    def column(self, title: str, role: str) -> Column:
        """A column by the market's name for it or by the file's."""
        renamed = {fold(own): name for name, own in self.table.own_titles.items()}
        if (name := fold(title) if fold(title) in self.table.titles else renamed.get(fold(title))) is None:
            raise InputError(self.table.lacks(title, role))
        if isinstance(self.new.features, Columns) and name in self.new.features.columns:
            return self.new.features.columns[name]
        return Column(name, read_cells([self.table], [name], self.decimal)[name], [self.table])

    def other_column(self, title: str, role: str) -> Column:
        """A column that is no label. Rows that are picked by their label make any model seem to miss."""
        if (column := self.column(title, role)).name in map(fold, self.task.label_columns):
            raise InputError(f"{column.about} is what the model predicts, so it cannot be {role}.")
        return column

    def period(self, title: str) -> Column:
        if (column := self.other_column(title, "the period")).kind() not in ("date", "number"):
            raise InputError(
                f"{column.about} holds neither dates nor numbers, so it cannot be the period. To have the "
                "scores by its values, give it as `by`."
            )
        return column

    def title_of(self, name: str) -> str:
        return self.table.own_titles.get(name, self.table.titles[name])

    def inputs(self, rows: NDArray[Any]) -> Inputs:
        return Inputs(len(rows), as_tensors(lambda batch: self.new.take(rows[batch])))

    def targets(self, rows: NDArray[Any]) -> Tensor:
        return torch.from_numpy(self.labels.targets(self.schema, rows, np.ones(len(rows), bool)))

    def baseline(self, titles: Mapping[str, str]) -> Stated:
        columns = {key: self.other_column(title, "the baseline") for key, title in titles.items()}
        return read_baseline(columns, self.task, self.schema.classes, self.new.exposures)

    @cached_property
    def labels(self) -> Labels:
        task, schema = self.task, self.schema
        columns = [self.column(name, "the label") for name in task.label_columns]
        labels = labels_for(schema.kind).read(columns, task)
        held = labels.disclose(np.arange(len(self.table))).get("classes", {}) if schema.classes else {}
        if unknown := [name for name in held if fold(name) not in map(fold, schema.classes)]:
            raise InputError(
                f"{columns[0].about} has {listed(map(quoted, unknown))}, and the model's classes are "
                f"{listed(map(quoted, schema.classes))}. Write the labels so, or remove those rows."
            )
        if task.weight:
            labels = WeightedLabels.read(labels, self.column(task.weight, "`task.weight`"))
        if schema.exposure:
            labels = per_exposure(labels, self.column(schema.exposure.name, "the exposure"))
        return labels

    @cached_property
    def identity(self) -> Identity:
        """The rows as their owner would know them again if it trained on this file."""
        features, shared = self.new.features, self.card.shared_schema.features
        if isinstance(features, Columns):
            names = {feature.name for feature in shared}
            read = {n: Column(n, c.cells, c.tables) for n, c in features.columns.items() if n in names}
            features = replace(features, columns=read, categorical=names)
        return Identity.of(parts_of(self.schema.form, features), digests_of_labels(self.labels))

    @cached_property
    def roles(self) -> division.Roles:
        read = self.new.features.columns if isinstance(self.new.features, Columns) else {}
        return division.Roles.find([self.table], read, self.task, self.decimal)

    @cached_property
    def units(self) -> NDArray[Any]:
        """A number that each row shares with its copies and with the rest of its group."""
        groups = division.read_groups(self.roles.group, is_stated=False) if self.roles.group else None
        return division.units_of(self.identity, groups, self.labels.strata).of_row


def read_labelled(
    card: ModelCard, task: TaskTerms, data: Any, own: OwnerData, others: Sequence[str], **options: Any
) -> LabelledRows:
    """`others` name further columns that the file should have. `options` are those of `predict`."""
    task = task.model_copy(update={"missing_labels": "skip", "loss": None, "kind": card.data_schema.kind})
    decimal, unlabelled = options.get("decimal") or own.decimal, 0

    def read_table(source: Any, reading: Reading) -> Table:
        nonlocal unlabelled
        expected = {**known_categories(task), **reading.categories}
        expected |= {fold(task.label_columns[0]): card.data_schema.classes} if not task.classes else {}
        # A file may use the member's own names or the market's, as one to be predicted may.
        names = (*reading.features, *reading.rename, *others)
        labelled = replace(
            reading, labelled=True, rename={}, features=names, categories=expected, weight=task.weight
        )
        table = read_source(source, labelled).as_declared(reading)
        if isinstance(table.missing, Mapping):
            stated = {name: own.codes_in(fold(name)) for name in (*task.label_columns, *others)}
            table = replace(table, missing={**{n: c for n, c in stated.items() if c}, **table.missing})
        lacking = _without_label(table, task, decimal)
        unlabelled = int(lacking.sum())
        return replace(table, frame=table.frame[~lacking]) if unlabelled else table

    new = fitting_rows(card.data_schema, data, own=own, read_table=read_table, **options)
    absent = [
        key for key in ("weight", "group", "time") if fold(getattr(task, key) or "") not in new.table.titles
    ]
    task = task.model_copy(update={key: None for key in absent if key != "group" or task.group})
    if isinstance(new.features, Columns):
        marks = {column.cells.decimal for column in new.features.columns.values()} - {""}
        decimal = decimal or (min(marks) if marks in ({"."}, {","}) else None)
    return LabelledRows(card, task, new, decimal, unlabelled)


def _without_label(table: Table, task: TaskTerms, decimal: str | None) -> NDArray[Any]:
    """A mask of the rows whose outcome is not known yet."""
    remedy = "An evaluation needs the true outcome of each row."
    if absent := [name for name in task.label_columns if fold(name) not in table.titles]:
        raise InputError(*(table.lacks(name, "the label", remedy) for name in absent))
    cells = read_cells([table], [*map(fold, task.label_columns)], decimal or ".")
    lacking = labels_for(task.kind).lacking([Column(name, cells[name], [table]) for name in cells], task)
    if np.count_nonzero(~lacking) < 2:
        raise InputError(f"{table.origin}: fewer than two rows have a label. {remedy}")
    return lacking
