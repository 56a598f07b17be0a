"""One member's data, read, checked and split."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.identity import Digests, Identity, Part, digests_by, label_digests
from alphatune.data.roles import read_times, title_of
from alphatune.data.splits import SHARES, Split, Units
from alphatune.data.table import Table
from alphatune.inputs.reading import Features, Sources, Take, form_of, parts_of
from alphatune.inputs.table.features import text_columns, with_serials_as_dates
from alphatune.inputs.tokens.reading import cut_into_passages
from alphatune.mechanism.randomness import derive_seed
from alphatune.problems import Problems
from alphatune.rows import division, sources
from alphatune.rows.array_labels import unpack_array_labels
from alphatune.rows.division import Roles, Splits
from alphatune.rows.own_columns import OwnColumns, SharedPart, read_own_columns, without_own_columns
from alphatune.rows.rare_classes import RareClasses
from alphatune.schema import Profile, RowCounts, Schema, fold
from alphatune.tasks import KINDS
from alphatune.tasks.labels import Labels, WeightedLabels, labels_for
from alphatune.tasks.leaks import Leak, find_leaks
from alphatune.tasks.regression.exposure import per_exposure
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.wording import quoted

if TYPE_CHECKING:
    import torch

    from alphatune.rows.batches import Rows

_MOST_DOUBTS = 12
_FOUND = {
    "group": ("repeats, so the rows that share a value stay in one split", "if they are unrelated"),
    "time": ("dates the rows, so the latest are held out", "to split at random"),
}


@dataclass(frozen=True, eq=False)
class MemberData:
    """A member's rows with their splits. Of all this, only `profile` ever leaves the member."""

    config: MemberConfig
    profile: Profile
    features: Features
    _labels: Labels
    splits: Splits
    """The indices of each split's rows, counted through the member's sources in turn."""
    spare: NDArray[Any]
    """The rows that no split may have, since they would flatter a score."""
    split_seed: int
    groups: NDArray[Any] | None
    """A number for each row's group."""
    units: Units
    identity: Identity
    roles: Roles
    times: NDArray[Any] | None
    """Each row's time, where the rows are split by it."""
    is_new: NDArray[Any] | None
    """Which rows are for sale, where an earlier model has been sold some and not others."""
    leaks: list[Leak]
    """The columns that look as if they gave the label away, and that `task.keep` names."""
    classes: Mapping[str, int]
    """Training rows by class, with the rare classes that the profile leaves out."""
    _rare: RareClasses | None
    own_validation: bool
    """Whether the member named its validation rows itself."""
    given: dict[Split, int]
    """The number of rows in each of the member's sources."""
    own: OwnColumns
    tables: tuple[Table, ...] = ()
    """The sources with all their columns. Only a private member keeps them, to know its rows again."""
    warnings: tuple[str, ...] = ()
    """Doubts about single rows. They quote cells, so they are for the owner, and never sent or recorded."""
    _prepared: dict[Split, tuple[Schema, "Rows"]] = field(default_factory=dict)
    _learnt: list[tuple[Schema, Take]] = field(default_factory=list, init=False)
    """The inputs of the training and validation rows, once they are prepared."""

    @property
    def content(self) -> bytes:
        """A digest of all the inputs and labels, in their order."""
        return self.features.digest + self._labels.digest

    @property
    def input_parts(self) -> list[Part]:
        return parts_of(self.profile.form, self.features)

    def row_digests(self, schema: Schema) -> Digests:
        """A digest of each row's label and of what the model reads of it."""
        if (names := self.identity.names) and names <= {feature.name for feature in schema.features}:
            return self.identity.digests
        return digests_by(self._parts_under(schema), self.identity.labels)

    def identity_under(self, schema: Schema) -> Identity:
        """The rows as the model reads them, so that a column which it leaves out makes no copy look new."""
        read = {feature.name for feature in schema.features}
        views = self.profile.columns.items()
        if not read or all(name in read or view.kind == "identifier" for name, view in views):
            return self.identity
        return Identity.of(self._parts_under(schema), [self.identity.labels])

    def records_under(self, schema: Schema) -> Identity:
        """Like `identity_under`, but a private member's rows are compared too. It must stay at home."""
        if self.tables:
            return Identity.of(self._parts_under(schema), digests_of_labels(self._labels))
        return self.identity_under(schema)

    def _parts_under(self, schema: Schema) -> list[Part]:
        read = {feature.name for feature in schema.features}
        return [part for part in parts_of(schema.form, self.features) if part.name in read or not read]

    @property
    def rare_classes(self) -> dict[str, int]:
        """How many records or groups have each class that the profile leaves out."""
        rare = self._rare.rows if self._rare else {}
        return {name: len(np.unique(self.units.of_row[rows])) for name, rows in rare.items()}

    def with_splits(self, splits: Splits) -> "MemberData":
        """The same data with fewer rows in some splits. The others become spare."""
        lost = np.concatenate([np.setdiff1d(rows, splits[split]) for split, rows in self.splits.items()])
        counts: dict[str, Any] = {"rows": RowCounts(**{split: len(rows) for split, rows in splits.items()})}
        if self.is_new is not None:
            counts["new_rows"] = int(self.is_new[splits["train"]].sum())
        profile, spare = self.profile.model_copy(update=counts), np.union1d(self.spare, lost)
        return replace(self, profile=profile, splits=splits, spare=spare, _prepared={})

    def problems(self, schema: Schema) -> list[str]:
        """Why these rows cannot be trained on under the schema, in words that quote no cell."""
        unfit = self._rare.problems(schema) if self._rare else []
        if "" in (self.own.baseline or {}) and len(schema.classes) > 2:
            unfit.append("its `baseline` is one column of numbers, and the market has more than two classes")
        return unfit

    def rows(self, schema: Schema, split: Split, device: "torch.device | None" = None) -> "Rows":
        """One split's rows. They are prepared on first use, and kept while the schema stays the same."""
        known = self._prepared.get(split)
        if known is None or (known[0] is not schema and known[0] != schema):
            known = self._prepared[split] = schema, self.prepare(schema, self.splits[split], device)
        return known[1]

    def prepare(
        self,
        schema: Schema,
        chosen: NDArray[Any],
        device: "torch.device | None" = None,
        is_scored: bool = True,
    ) -> "Rows":
        """The rows with these indices, which all lie in one source. Test rows may be learnt from instead."""
        from alphatune.rows.batches import Rows  # `init` reads rows and prepares none, so it needs no torch.

        targets = self._labels.targets(schema, chosen, np.isin(chosen, self.splits["test"]) & is_scored)
        return Rows.of(self._inputs(schema, chosen), targets, self.features.lazy, device)

    def _inputs(self, schema: Schema, chosen: NDArray[Any]) -> Take:
        """The pilots swap training and validation rows, so those are prepared together and held once."""
        learnt = np.union1d(self.splits["train"], self.splits["validation"])
        if self.own_validation or not np.isin(chosen, learnt).all():
            return self.features.prepare(schema, chosen)
        if not self._learnt or self._learnt[0][0] != schema:
            self._learnt[:] = [(schema, self.features.prepare(schema, learnt))]
        take, within = self._learnt[0][1], np.searchsorted(learnt, chosen)
        return lambda batch: take(within[batch])


def open_data(
    name: str,
    config: MemberConfig,
    task: TaskTerms,
    seed: int,
    folder: Path = Path(),
    rows_apart: bool = False,
    is_new: NDArray[Any] | None = None,
) -> MemberData:
    """Read a member's sources. The split depends on the rows and the seed, never on the other members.

    The path of a pretrained model starts from `folder`. With `rows_apart`, no row bears on how another is
    read. `is_new` marks the rows that an earlier model has not been sold, if it has been sold any.
    """
    problems = Problems()
    given, task = _tables(name, config, task, folder, rows_apart, problems)
    whole = list(given.values())
    given = {split: without_own_columns(table, config, task) for split, table in given.items()}
    tables = list(given.values())
    form, names = sources.layout(tables, task)
    parsed = [name for name in names if form.reads_cells and name not in text_columns(task)]
    cells = read_cells(tables, list(dict.fromkeys([*map(fold, task.set_apart), *parsed])), config.decimal)
    columns = {name: Column(name, cells[name], tables) for name in cells}
    labelled = [columns[fold(label)] for label in task.label_columns]
    roles = Roles.find(tables, columns, task, config.decimal)
    groups = division.read_groups(roles.group, bool(task.group)) if roles.group else None
    names = [name for name in names if name != fold(task.id or "")]

    # Labels and features are both examined, whatever is wrong with either.
    with problems.gathering():
        labels = labels_for(task.kind).read(labelled, task)
        if task.weight:
            labels = WeightedLabels.read(labels, columns[fold(task.weight)])
        inputs, texts = (
            [columns[name] for name in parsed if name in names],
            _texts_with_gaps(tables, names, task),
        )
        leaks = find_leaks(inputs, labelled, labels.outcomes, texts)
        if task.exposure:
            labels = per_exposure(labels, columns[fold(task.exposure)])
    are_labels_sound = not problems.found
    with problems.gathering():
        features = form.read(Sources(tables, names, columns, groups, folder, config.device), task)
        if not are_labels_sound:
            features.disclose(np.arange(len(tables[0])))
    problems.refuse()

    outcomes = digests_of_labels(labels)
    if rows_apart:
        identity = Identity.of_unrelated(outcomes)
    else:
        identity = Identity.of(parts_of(form_of(tables[0], [*map(fold, task.ignore)]), features), outcomes)
    units = division.units_of(identity, groups, labels.strata)
    is_carved = len(given) < len(SHARES)
    times = read_times(roles.time) if roles.time and is_carved else None
    split_seed = derive_seed(seed, "split")
    splits, spare = division.split_rows(given, units, identity, times, is_new, split_seed, problems)
    train = splits["train"]
    with problems.gathering():
        disclosed = _disclose(features, identity, train, None if times is None else roles.time)
    problems.add(*(leak.refusal for leak in leaks if leak.column.name not in map(fold, task.keep)))
    for key, column in roles.unstated(task).items() if is_carved else ():
        _tell_of_role(key, column, rows_apart, problems)
    problems.refuse()

    disclosed |= labels.disclose(train)
    classes, rare = disclosed.get("classes", {}), None
    if KINDS[task.kind].has_classes and not task.classes:
        rare = RareClasses.among(labelled[0], list(classes), labels.strata, units.of_row)
        disclosed["classes"] = {name: rows for name, rows in classes.items() if name not in rare.rows}
    profile = Profile(
        fingerprint=_fingerprint(features, labels, splits),
        rows=RowCounts(**{split: len(rows) for split, rows in splits.items()}),
        ignored=tuple(sorted(tables[0].titles.keys() & map(fold, (*task.ignore, task.id or "")))),
        new_rows=None if is_new is None else int(is_new[train].sum()),
        **disclosed,
    )
    shared = SharedPart(columns, labels, [*(task.classes or classes)], profile, splits, groups)
    own = read_own_columns(name, whole, config, task, shared, problems)
    doubts = [*labels.warnings(), *features.warnings(profile)]
    problems.warn(*doubts[:_MOST_DOUBTS])
    if len(doubts) > _MOST_DOUBTS:
        problems.warn(f"member {name}: {len(doubts) - _MOST_DOUBTS:,} more such warnings are not shown.")
    return MemberData(
        config,
        profile,
        features,
        labels,
        splits,
        spare=spare,
        split_seed=split_seed,
        groups=groups,
        units=units,
        identity=identity,
        roles=roles,
        times=times,
        is_new=is_new,
        leaks=leaks,
        classes=classes,
        _rare=rare,
        own_validation="validation" in given,
        given={split: len(table) for split, table in given.items()},
        own=own,
        tables=tuple(tables) if rows_apart else (),
        warnings=tuple(problems.warnings),
    )


def digests_of_labels(labels: Labels) -> list[Digests]:
    return [label_digests(str(index), values) for index, values in enumerate(labels.outcomes)]


def _tables(
    name: str, config: MemberConfig, task: TaskTerms, folder: Path, rows_apart: bool, problems: Problems
) -> tuple[dict[Split, Table], TaskTerms]:
    """The member's labelled rows by source, and the task that reads them."""
    how = sources.readings(config, task, folder, rows_apart)
    given = sources.read_sources(name, config, how)
    if rows_apart:
        given = {split: table.with_dates_as_text() for split, table in given.items()}
    given, task = cut_into_passages(given, task, how["train"], problems)
    given, task = unpack_array_labels(given, task)
    if task.missing_labels == "skip":
        sources.layout(list(given.values()), task)
        given = {
            split: sources.without_unlabelled(table, task, config.decimal, problems)
            for split, table in given.items()
        }
    return given, task


def _texts_with_gaps(tables: list[Table], names: list[str], task: TaskTerms) -> list[Column]:
    """The columns of free text that have empty cells. Reading the others as cells would tell nothing."""
    gappy = [
        name
        for name in names
        if name in text_columns(task)
        and any(t.frame[name].isna().any() or "" in t.frame[name].array for t in tables)
    ]
    return [Column(name, cells, tables) for name, cells in read_cells(tables, gappy, ".").items()]


def _disclose(
    features: Features, identity: Identity, train: NDArray[Any], time: Column | None
) -> dict[str, Any]:
    """What the profile says of the inputs. Copies of a row do not make its values common enough to be said.

    Where the rows of `data` are split by `time`, the deployed model learns from them all, so it needs
    inputs for values that only the latest have. The period of a date still ends with the training rows.
    """

    def of(rows: NDArray[Any]) -> dict[str, Any]:
        return features.disclose(np.sort(rows[np.unique(identity.records[rows], True)[1]]))

    if time is None:
        return of(train)
    trained, every = of(train), of(np.arange(len(time.tables[0])))
    dates = {
        name: view
        for name, view in trained["columns"].items()
        if (with_serials_as_dates(view) if name == time.name else view).kind == "date"
    }
    return every | {"columns": every["columns"] | dates}


def _tell_of_role(key: str, column: Column, rows_apart: bool, problems: Problems) -> None:
    """Under privacy the rows may not decide how they are split, so the terms must."""
    effect, otherwise = _FOUND[key]
    choice = f'Set `{key} = {quoted(title_of(column))}` under [task], or `{key} = ""` {otherwise}.'
    if rows_apart:
        problems.add(f"{column.about} {effect} if the terms say so, as under [privacy] they must. {choice}")
    else:
        problems.warn(f"{column.about} {effect}. {choice}")


def _fingerprint(features: Features, labels: Labels, splits: Splits) -> str:
    digest = hashlib.sha256(features.digest + labels.digest)
    for split in SHARES:
        digest.update(split.encode() + splits[split].astype(np.int64).tobytes())
    return digest.hexdigest()
