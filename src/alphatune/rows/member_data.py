"""One member's data, read, checked and split."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column, read_groups
from alphatune.data.splits import FEWEST_HELD_OUT, SHARES, Split, divide
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.inputs.reading import Features, Sources
from alphatune.inputs.table.features import text_columns
from alphatune.inputs.tokens.reading import cut_into_passages
from alphatune.mechanism.randomness import stream
from alphatune.problems import Problems
from alphatune.rows import sources
from alphatune.rows.array_labels import unpack_array_labels
from alphatune.schema import Profile, RowCounts, Schema, fold
from alphatune.tasks.labels import Labels, WeightedLabels, labels_for
from alphatune.terms import MemberConfig, TaskTerms

if TYPE_CHECKING:
    import torch

    from alphatune.rows.batches import Rows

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
    _prepared: dict[Split, tuple[Schema, "Rows"]] = field(default_factory=dict)

    @property
    def strata(self) -> NDArray[Any]:
        """A number for each row, by which any division of the rows is kept in proportion."""
        return self._labels.strata

    def rows(self, schema: Schema, split: Split, device: "torch.device | None" = None) -> "Rows":
        """One split's rows. They are prepared on first use, and kept while the schema stays the same."""
        known = self._prepared.get(split)
        if known is None or (known[0] is not schema and known[0] != schema):
            known = self._prepared[split] = schema, self.prepare(schema, self.splits[split], device)
        return known[1]

    def prepare(self, schema: Schema, chosen: NDArray[Any], device: "torch.device | None" = None) -> "Rows":
        """The rows with these indices, which all lie in one of the member's sources."""
        from alphatune.rows.batches import Rows  # `init` reads rows and prepares none, so it needs no torch.

        targets = self._labels.targets(schema, chosen, np.isin(chosen, self.splits["test"]))
        return Rows.of(self._features.prepare(schema, chosen), targets, self._features.lazy, device)


def open_data(
    name: str,
    config: MemberConfig,
    task: TaskTerms,
    seed: int,
    folder: Path = Path(),
    rows_apart: bool = False,
) -> MemberData:
    """Read a member's sources. The split depends on the seed and the name, never on the other members.

    The path of a pretrained model starts from `folder`. With `rows_apart`, no row bears on how another is
    read.
    """
    how, problems = sources.readings(config, task, folder, rows_apart), Problems()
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
        labels = labels_for(task.kind).read([columns[label] for label in labelled], task)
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
