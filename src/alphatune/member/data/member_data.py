"""One member's data, read, checked and split."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.member.data import sources
from alphatune.member.data.array_labels import unpack_array_labels
from alphatune.member.data.batches import Rows
from alphatune.member.data.cells import read_cells
from alphatune.member.data.columns import Column
from alphatune.member.data.forms.base import Features, Sources
from alphatune.member.data.groups import read_groups
from alphatune.member.data.kinds import KINDS
from alphatune.member.data.kinds.base import Labels
from alphatune.member.data.passages import cut_into_passages
from alphatune.member.data.splits import FEWEST_HELD_OUT, SHARES, Split, divide
from alphatune.member.data.table import Reading, Table
from alphatune.member.data.weights import WeightedLabels
from alphatune.member.learning.runtime import CPU
from alphatune.problems import Problems
from alphatune.schema import Profile, RowCounts, Schema, fold
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.terms.text import text_columns

Splits = dict[Split, NDArray[Any]]
_MOST_DOUBTS = 12


@dataclass(frozen=True, eq=False)
class MemberData:
    """A member's rows with their splits. Of all this, only `profile` ever leaves the member."""

    profile: Profile
    _features: Features
    _labels: Labels
    splits: Splits
    """The places of each split's rows, counted through the member's sources in turn."""
    groups: NDArray[Any] | None
    """A number for each row's group, under `task.group`."""
    own_validation: bool
    """Whether the member named its validation rows itself."""
    given: dict[Split, int]
    """The number of rows in each of the member's sources."""
    warnings: tuple[str, ...] = ()
    """Doubts about single rows. They quote cells, so they are for the owner, and never sent or recorded."""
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
        targets = self._labels.targets(schema, chosen, np.isin(chosen, self.splits["test"]))
        rows = Rows(self._features.prepare(schema, chosen), targets, self._features.lazy)
        if device.type == "cuda":  # a quarter of what is free leaves room for the model and other members
            return rows.kept_on(device, torch.cuda.mem_get_info(device)[0] // 4)
        return rows


def open_data(
    name: str,
    config: MemberConfig,
    task: TaskTerms,
    seed: int,
    recorded: str | None = None,
    folder: Path = Path(),
    rows_apart: bool = False,
) -> MemberData:
    """Read a member's sources. The split depends on the seed and the name, never on the other members.

    `recorded` is the data's fingerprint in a run that is being continued. The path of a pretrained
    model starts from `folder`. With `rows_apart`, no row bears on how another is read.
    """
    how = sources.readings(config, task, folder, rows_apart)
    try:
        data = _open(name, config, task, seed, how)
    except InputError:
        if recorded and (former := _as_format_1_read(name, config, task, seed, how, recorded)):
            return former
        raise
    if recorded and recorded != data.profile.fingerprint:
        return _as_format_1_read(name, config, task, seed, how, recorded) or data
    return data


def _as_format_1_read(
    name: str,
    config: MemberConfig,
    task: TaskTerms,
    seed: int,
    how: Mapping[Split, Reading],
    fingerprint: str,
) -> MemberData | None:
    """The data as format 1 misread it, if that gives the fingerprint which one of its runs recorded.

    Such a run must end on the inputs that it began with. Format 1 parsed some typed columns as text, cut
    every image to 8 bits, and took some UTF-8 files for Windows-1252.
    """
    for encodings in product([config.encoding] if config.encoding else [None, "cp1252"], repeat=len(how)):
        former = {
            split: replace(how[split], encoding=encoding, format_1=True)
            for split, encoding in zip(how, encodings, strict=True)
        }
        with suppress(InputError):
            data = _open(name, config, task, seed, former)
            if data.profile.fingerprint == fingerprint:
                warning = (
                    f"member {name}: the release that began this run misread some of its data, and the run "
                    "goes on with that reading. A run in a new directory reads the data correctly."
                )
                return replace(data, warnings=(warning, *data.warnings))
    return None


def _open(
    name: str, config: MemberConfig, task: TaskTerms, seed: int, how: Mapping[Split, Reading]
) -> MemberData:
    problems = Problems()
    given = sources.read_sources(name, config, how)
    if how["train"].rows_apart:
        given = {split: table.with_dates_as_text() for split, table in given.items()}
    given, task = cut_into_passages(given, task, how["train"], problems)
    given, task = unpack_array_labels(given, task)
    form, names = sources.layout(list(given.values()), task)
    if task.missing_labels == "skip":
        given = {
            split: sources.without_unlabelled(table, task, config.decimal, problems)
            for split, table in given.items()
        }
    tables = list(given.values())
    labelled, group = [fold(label) for label in task.label_columns], task.group and fold(task.group)
    free_text = text_columns(task)
    parsed = [name for name in names if form.reads_cells and name not in free_text]
    wanted = [*map(fold, task.set_apart), *parsed]
    cells = read_cells(tables, list(dict.fromkeys(wanted)), config.decimal)
    columns = {name: Column(name, cells[name], tables) for name in cells}
    groups = read_groups(columns[group]) if group else None

    # Labels and features are both examined, whatever is wrong with either.
    train = np.arange(len(tables[0]))
    with problems.gathering():
        labels = KINDS[task.kind].read([columns[label] for label in labelled], task)
        if task.weight:
            labels = WeightedLabels.read(labels, columns[fold(task.weight)])
        splits = _split(given, labels, groups, stream(seed, "split", name))
        train = splits["train"]
    with problems.gathering():
        features = form.read(
            Sources(tables, names, columns, groups, how["train"].folder, config.device), task
        )
        disclosed = features.disclose(train)
    problems.refuse()

    profile = Profile(
        fingerprint=_fingerprint(features, labels, splits),
        rows=RowCounts(**{split: len(rows) for split, rows in splits.items()}),
        ignored=tuple(sorted(tables[0].titles.keys() & map(fold, task.ignore))),
        guessed_encoding=next((table.guessed_encoding for table in tables if table.guessed_encoding), None),
        **disclosed,
        **labels.disclose(train),
    )
    doubts = [*labels.warnings(), *features.warnings(profile)]
    problems.warn(*doubts[:_MOST_DOUBTS])
    if len(doubts) > _MOST_DOUBTS:
        problems.warn(f"member {name}: {len(doubts) - _MOST_DOUBTS:,} more such warnings are not shown.")
    sizes = {split: len(table) for split, table in given.items()}
    return MemberData(
        profile, features, labels, splits, groups, "validation" in given, sizes, tuple(problems.warnings)
    )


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
