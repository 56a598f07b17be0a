"""One member's data, read, checked and split."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.errors import InputError
from alphatune.mechanism.randomness import stream
from alphatune.member.data.batches import Rows
from alphatune.member.data.cells import read_cells
from alphatune.member.data.columns import Column
from alphatune.member.data.forms import FORMS, form_of
from alphatune.member.data.forms.base import Features, InputForm, Sources
from alphatune.member.data.groups import read_groups
from alphatune.member.data.kinds import KINDS
from alphatune.member.data.kinds.base import Labels
from alphatune.member.data.readers import read_source
from alphatune.member.data.splits import FEWEST_HELD_OUT, SHARES, Split, divide
from alphatune.member.data.table import Reading, Table
from alphatune.member.learning.runtime import CPU
from alphatune.problems import Problems, each
from alphatune.schema import Profile, RowCounts, Schema, fold
from alphatune.terms import MemberConfig, TaskTerms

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
        targets = self._labels.targets(schema, chosen, np.isin(chosen, self.splits["test"]))
        rows = Rows(self._features.prepare(schema, chosen), targets, self._features.lazy)
        if device.type == "cuda":  # a quarter of what is free leaves room for the model and other members
            return rows.kept_on(device, torch.cuda.mem_get_info(device)[0] // 4)
        return rows


def open_data(name: str, config: MemberConfig, task: TaskTerms, seed: int) -> MemberData:
    """Reads a member's sources. The split depends on the seed and the name, never on the other members."""
    given = _read_sources(name, config, task)
    tables = list(given.values())
    form, names = _layout(tables, task)
    labelled, group = [fold(label) for label in task.label_columns], task.group and fold(task.group)
    wanted = [*labelled, *([group] if group else []), *(names if form.reads_cells else [])]
    cells = read_cells(tables, list(dict.fromkeys(wanted)), config.decimal)
    columns = {name: Column(name, cells[name], tables) for name in cells}
    groups = read_groups(columns[group]) if group else None

    # Labels and features are both examined, whatever is wrong with either.
    problems = Problems()
    train = np.arange(len(tables[0]))
    with problems.gathering():
        labels = KINDS[task.kind].read([columns[label] for label in labelled], task)
        splits = _split(given, labels, groups, stream(seed, "split", name))
        train = splits["train"]
    with problems.gathering():
        features = form.read(Sources(tables, names, columns, groups), task)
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
    return MemberData(profile, features, labels, splits, groups, "validation" in given)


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


def _layout(tables: Sequence[Table], task: TaskTerms) -> tuple[InputForm, list[str]]:
    """The form of the inputs and the names of the other columns, on which all the sources must agree."""
    ignored = [fold(name) for name in task.ignore]
    first, problems = tables[0], Problems()
    form = form_of(first, ignored)
    set_apart = {*map(fold, task.label_columns), task.group and fold(task.group), *ignored}
    names = [name for name in first.titles if name not in set_apart]
    for table in tables:
        if absent := [label for label in task.label_columns if fold(label) not in table.titles]:
            remedy = "Check `task.label`, or name the columns in `task.columns` if there is no header."
            problems.add(table.lacks(absent[0], "the label", remedy))
        elif task.group and fold(task.group) not in table.titles:
            problems.add(table.lacks(task.group, "`task.group`"))
        elif form_of(table, ignored) != form:
            problems.add(f"{table.origin}: it does not hold {form}, as {first.origin} does. Make them alike.")
        elif FORMS[form].reads_cells:
            lacking = [name for name in names if name not in table.titles]
            problems.add(*(table.lacks(name, "which the training data has") for name in lacking))
    problems.refuse()
    return FORMS[form], names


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
