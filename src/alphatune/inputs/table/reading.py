"""Inputs that are the columns of a table."""

import hashlib
import json
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data import dates
from alphatune.data.cells import Cells, check_stated_columns, read_cells
from alphatune.data.columns import Column
from alphatune.data.readers import read_source
from alphatune.data.readers.memory import as_one_column, without_torch
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import Features, FormReader, Indices, Sources, Take
from alphatune.inputs.table.encoding import encode
from alphatune.inputs.table.features import text_columns
from alphatune.inputs.table.text import HashedWords, TextColumn, Vectorizer
from alphatune.inputs.table.usual import usual_in, usual_in_text
from alphatune.problems import each, first_rows
from alphatune.schema import Profile, Schema, fold
from alphatune.terms import TaskTerms


class TableReader:
    reads_cells = True

    def holds(self, table: Table, ignored: Collection[str]) -> bool:
        return True

    def read(self, sources: Sources, task: TaskTerms) -> Features:
        pinned = task.pinned_schema.features if task.pinned_schema else ()
        categorical = {*map(fold, task.categorical), *(f.name for f in pinned if f.kind == "category")}
        free_text, first = text_columns(task), sources.tables[0]
        check_stated_columns(first)
        if lacking := [name for name in task.text if fold(name) not in first.titles]:
            raise InputError(*(first.lacks(name, "`task.text`") for name in lacking))
        if labels := [name for name in task.text if fold(name) in map(fold, task.label_columns)]:
            raise InputError(f'task.text: "{labels[0]}" is a label, which the model must not see; remove it')
        columns = {name: sources.columns[name] for name in sources.names if name not in free_text}
        texts = {name: TextColumn.read(name, sources.tables) for name in sources.names if name in free_text}
        vectorizer: Vectorizer = HashedWords()
        if task.encoder:
            from alphatune.inputs.table.embedding import Embeddings

            earlier = task.pinned_schema.encoder if task.pinned_schema else None
            vectorizer = Embeddings.named(task.encoder, sources.folder, sources.device, earlier)
        return Columns(columns, texts, vectorizer, categorical, sources.groups, task.clips_outliers)

    def read_new(self, source: Any, reading: Reading, schema: Schema) -> tuple[Table, Features]:
        if len(schema.features) == len(schema.text_features) == 1:
            source = as_one_column(source, schema.features[0].name)
        table = read_source(without_torch(source), reading)
        if lacking := [name for name in reading.features if name not in table.titles]:
            raise InputError(*(table.lacks(name, "which the model needs") for name in lacking[:10]))
        texts = {each.name: TextColumn.read(each.name, [table]) for each in schema.text_features}
        notations = {feature.name: feature.notation for feature in schema.features if feature.notation}
        names = [name for name in reading.features if name not in texts]
        cells = read_cells([table], names, reading.decimal, notations)
        if len(cells) > 1 and not texts:
            _warn_of_empty_rows(table, cells.values())
        vectorizer: Vectorizer = HashedWords()
        if schema.encoder:
            from alphatune.inputs.table.embedding import Embeddings

            vectorizer = Embeddings.for_model(schema.encoder, reading.folder)
        columns = {name: Column(name, cells[name], [table], is_new=True) for name in cells}
        for feature in (feature for feature in schema.features if feature.categories):
            for warning in columns[feature.name].misspelling_warnings(feature):
                logging.getLogger("alphatune").warning("%s", warning)
        return table, Columns(columns, texts, vectorizer)


@dataclass(frozen=True, eq=False)
class Columns:
    columns: dict[str, Column]
    texts: dict[str, TextColumn] = field(default_factory=dict)
    vectorizer: Vectorizer = field(default_factory=HashedWords)
    categorical: Collection[str] = ()
    groups: NDArray[Any] | None = None
    robust: bool = False
    lazy = False

    @property
    def digest(self) -> bytes:
        """A run must end with the encoder that it began with, so that counts as a part of the data."""
        parts = [_digest_of(name, self.columns[name].cells) for name in sorted(self.columns)]
        parts += [self.texts[name].digest for name in sorted(self.texts)]
        encoder = self.vectorizer.encoder
        return b"".join(parts) + (encoder.digest.encode() if encoder else b"")

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        names = sorted(self.columns)
        profiles = each(
            lambda name: self.columns[name].profile(
                train, self.groups, name in self.categorical, self.robust
            ),
            names,
        )
        texts = {name: self.texts[name].profile(train) for name in sorted(self.texts)}
        views = dict(zip(names, profiles, strict=True)) | texts
        usual = {name: usual_in(self.columns[name], views[name], train, self.groups) for name in names}
        usual |= {name: usual_in_text(self.texts[name], train) for name in texts}
        return {
            "columns": {name: view.model_copy(update={"usual": usual[name]}) for name, view in views.items()},
            "encoder": self.vectorizer.encoder,
        }

    def warnings(self, profile: Profile) -> list[str]:
        return [
            warning
            for name, view in profile.columns.items()
            if view.kind in ("number", "date")
            for warning in self.columns[name].outlier_warnings(view.kind, self.robust)
        ]

    def prepare(self, schema: Schema, rows: NDArray[Any]) -> Take:
        if not schema.text_features:
            return encode(self.columns, schema.features, rows)
        parts: list[Callable[[Indices], NDArray[Any]]] = []
        for is_text, run in groupby(schema.features, lambda feature: feature.kind == "free_text"):
            if is_text:
                parts += [self.texts[feature.name].inputs(feature, rows, self.vectorizer) for feature in run]
            else:
                parts.append(encode(self.columns, list(run), rows))
        return parts[0] if len(parts) == 1 else lambda batch: np.hstack([part(batch) for part in parts])


def _warn_of_empty_rows(table: Table, columns: Collection[Cells]) -> None:
    """Such a row is often a line of dashes that a database prints between its pages."""
    is_empty = np.ones(len(table), bool)
    for cells in columns:
        is_empty &= cells.missing | cells.spread([not word.strip("-") for word in cells.words], False).astype(
            bool
        )
        if not is_empty.any():
            return
    fault = "it has no value in any column that the model reads, so its prediction rests on nothing."
    for warning in first_rows(np.flatnonzero(is_empty), lambda row: f"{table.place(row)}: {fault}"):
        logging.getLogger("alphatune").warning("%s", warning)


def _digest_of(name: str, cells: Cells) -> bytes:
    """A hash of what the cells mean, the same for every spelling of a number, a date or a missing value."""
    numbers, worded = cells.numbers, np.zeros(len(cells.numbers), bool)
    order, words = np.zeros(0, np.int64), []
    if cells.has_words:
        worded = cells.worded
        if dates.look_like_dates(cells):
            with suppress(dates.DoubtfulDates):
                days = dates.read_days(cells)
                numbers, worded = np.where(np.isnan(days), numbers, days), worded & np.isnan(days)
        order, codes = pd.factorize(cells.codes[worded])
        order, words = order.astype(np.int64), cells.words[codes].tolist()
    digest = hashlib.sha256(json.dumps([name, words]).encode())
    for part in (np.fmin(numbers, np.inf), worded, order):
        digest.update(part.data)
    return digest.digest()


READER: FormReader = TableReader()
