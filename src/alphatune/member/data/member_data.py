"""One member's data, read, checked and split."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.member.data.batches import Rows
from alphatune.member.data.cells import read_cells
from alphatune.member.data.columns import Column, Columns
from alphatune.member.data.images import Images, image_column
from alphatune.member.data.labels import Classes, Numbers
from alphatune.member.data.problems import Problems, each
from alphatune.member.data.sources import read_source
from alphatune.member.data.splits import FEWEST_HELD_OUT, SHARES, Split, divide
from alphatune.member.data.table import Reading, Table, cell_at
from alphatune.member.data.tensors import Tensors
from alphatune.member.learning.runtime import CPU
from alphatune.schema import ColumnProfile, Form, Profile, RowCounts, Schema, fold
from alphatune.terms import MemberConfig, TaskTerms

Features = Columns | Images | Tensors
Labels = Classes | Numbers
Splits = dict[Split, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class MemberData:
    """Only `profile` ever leaves the member."""

    profile: Profile
    _features: Features
    _labels: Labels
    splits: Splits
    """The places of each split's rows, counted through the member's sources in turn."""
    groups: NDArray[Any] | None
    """A number for each row's group, under `task.group`."""
    own_validation: bool
    """Whether the member named its validation rows itself."""
    _prepared: dict[Split, tuple[Schema, Rows]] = field(default_factory=dict)

    @property
    def strata(self) -> NDArray[Any]:
        """A number for each row, by which any division of the rows is kept in proportion."""
        return self._labels.strata

    def rows(self, schema: Schema, split: Split, device: torch.device = CPU) -> Rows:
        """One split's rows. They are prepared on first use, and kept while the schema stays the same."""
        known = self._prepared.get(split)
        if known is None or (known[0] is not schema and known[0] != schema):
            known = self._prepared[split] = schema, self.prepare(schema, self.splits[split], device)
        return known[1]

    def prepare(self, schema: Schema, chosen: NDArray[Any], device: torch.device = CPU) -> Rows:
        """The rows at these places, which all lie in one of the member's sources."""
        lazy = isinstance(self._features, Tensors) and self._features.lazy
        targets = self._labels.targets(schema, chosen, np.isin(chosen, self.splits["test"]))
        rows = Rows(self._features.prepare(schema, chosen), targets, lazy)
        if device.type == "cuda":  # a quarter of what is free leaves room for the model and other members
            return rows.kept_on(device, torch.cuda.mem_get_info(device)[0] // 4)
        return rows


def open_data(name: str, config: MemberConfig, task: TaskTerms, seed: int) -> MemberData:
    """Reads a member's sources. The split depends on the seed and the name, never on the other members."""
    given = _read_sources(name, config, task)
    tables = list(given.values())
    form, names = _layout(tables, task)
    label, group = fold(task.label), task.group and fold(task.group)
    wanted = [label, *([group] if group else []), *(names if form == "table" else [])]
    cells = read_cells(tables, list(dict.fromkeys(wanted)), config.decimal)
    columns = {name: Column(name, cells[name], tables) for name in cells}
    groups = _groups(columns[group]) if group else None

    # Labels and features are both examined, whatever is wrong with either.
    problems = Problems()
    train = np.arange(len(tables[0]))
    with problems.gathering():
        labels = _labels(columns[label], task)
        splits = _split(given, labels, groups, stream(seed, "split", name))
        train = splits["train"]
    with problems.gathering():
        features = _features(
            form, tables, {name: columns[name] for name in names if name in cells}, task, groups
        )
        disclosed = features.disclose(train)
    problems.refuse()

    aside = ColumnProfile(kind="unusable", reason="the model is given only the images")
    profile = Profile(
        fingerprint=_fingerprint(features, labels, splits),
        rows=RowCounts(**{split: len(rows) for split, rows in splits.items()}),
        ignored=tuple(sorted(tables[0].titles.keys() & map(fold, task.ignore))),
        guessed_encoding=next((table.guessed_encoding for table in tables if table.guessed_encoding), None),
        **{"columns": dict.fromkeys(sorted(names), aside)} | disclosed,
        **labels.disclose(train),
    )
    return MemberData(profile, features, labels, splits, groups, "validation" in given)


def form_of(table: Table, ignored: Sequence[str] = ()) -> Form:
    return "tensors" if table.tensors else "images" if image_column(table, ignored) else "table"


def _read_sources(name: str, config: MemberConfig, task: TaskTerms) -> dict[Split, Table]:
    reading = Reading(
        task.label, task.columns, config.encoding, config.delimiter, config.decimal, config.sheet
    )
    keys: dict[Split, str] = {"train": "data", "validation": "validation", "test": "test"}
    keys = {split: key for split, key in keys.items() if split == "train" or getattr(config, key) is not None}
    tables = each(
        lambda key: read_source(getattr(config, key), reading, f"member {name}", key), keys.values()
    )
    return dict(zip(keys, tables, strict=True))


def _layout(tables: Sequence[Table], task: TaskTerms) -> tuple[Form, list[str]]:
    """The form of the inputs and the names of the other columns, on which all the sources must agree."""
    ignored = [fold(name) for name in task.ignore]
    first, problems = tables[0], Problems()
    form = form_of(first, ignored)
    set_apart = {fold(task.label), task.group and fold(task.group), image_column(first, ignored), *ignored}
    names = [name for name in first.titles if name not in set_apart]
    for table in tables:
        if fold(task.label) not in table.titles:
            remedy = "Check `task.label`, or name the columns in `task.columns` if there is no header."
            problems.add(table.lacks(task.label, "the label", remedy))
        elif task.group and fold(task.group) not in table.titles:
            problems.add(table.lacks(task.group, "`task.group`"))
        elif form_of(table, ignored) != form:
            problems.add(f"{table.origin}: it does not hold {form}, as {first.origin} does. Make them alike.")
        elif form == "table":
            lacking = [name for name in names if name not in table.titles]
            problems.add(*(table.lacks(name, "which the training data has") for name in lacking))
    problems.refuse()
    return form, names


def _labels(column: Column, task: TaskTerms) -> Labels:
    return (
        Numbers.read(column, task.tames_outliers)
        if task.kind == "regression"
        else Classes.read(column, task.classes)
    )


def _features(
    form: Form,
    tables: Sequence[Table],
    columns: dict[str, Column],
    task: TaskTerms,
    groups: NDArray[Any] | None,
) -> Features:
    if form == "tensors":
        return Tensors.read(tables)
    if form == "images":
        return Images.read(tables, [fold(name) for name in task.ignore])
    pinned = task.pinned_schema.features if task.pinned_schema else ()
    categorical = {
        *map(fold, task.categorical),
        *(known.name for known in pinned if known.kind == "category"),
    }
    return Columns(columns, categorical, groups, task.tames_outliers)


def _groups(column: Column) -> NDArray[Any]:
    """A number for each row's group. No group may appear in two of the member's sources."""
    groups = pd.factorize(column.cells.categories()[0])[0]
    source = np.repeat(np.arange(len(column.tables)), [len(table) for table in column.tables])
    first_source = source[np.unique(groups, return_index=True)[1]]
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(column.cells.missing),
        lambda row: f"{cell_at(column.tables, row, column.name)}, so the row has no group. Fill it in.",
    )
    problems.add_rows(
        np.flatnonzero((source != first_source[groups]) & ~column.cells.missing),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, a group that is also in "
            f"{column.tables[first_source[groups[row]]].origin}. Keep all its rows in one of them."
        ),
    )
    problems.refuse()
    return groups


def _split(
    given: dict[Split, Table], labels: Labels, groups: NDArray[Any] | None, random: np.random.Generator
) -> Splits:
    data = given["train"]
    start = len(data)
    carved = [split for split in SHARES if split == "train" or split not in given]
    splits = divide(
        data.origin, carved, labels.strata[:start], None if groups is None else groups[:start], random
    )
    for split, table in list(given.items())[1:]:
        splits[split] = np.arange(start, start + len(table))
        start += len(table)
    if len(splits["validation"]) < FEWEST_HELD_OUT:
        raise InputError(
            f"{given.get('validation', data).origin}: there is one validation row, and at least "
            f"{FEWEST_HELD_OUT} are needed to measure benefit. Add rows."
        )
    return splits


def _fingerprint(features: Features, labels: Labels, splits: Splits) -> str:
    digest = hashlib.sha256(features.digest + labels.digest)
    for split in SHARES:
        digest.update(split.encode() + splits[split].astype(np.int64).tobytes())
    return digest.hexdigest()
