"""The columns that a member keeps to itself: its baseline, and the private inputs of its own models.

They are taken out of its tables before anything else looks at those, so that no profile, fingerprint or
split depends on them. Every fault in them is found when the data is opened, and is told to the owner alone.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column, read_weights
from alphatune.data.table import Table, cell_at, locate
from alphatune.errors import InputError
from alphatune.inputs import FORMS
from alphatune.inputs.reading import reader_for
from alphatune.inputs.table.reading import Columns
from alphatune.problems import Problems, first_rows
from alphatune.rows.division import Splits
from alphatune.schema import Feature, Profile, fold
from alphatune.tasks.baseline import Stated, is_filled, read_baseline
from alphatune.tasks.labels import Labels
from alphatune.tasks.leaks import find_leaks
from alphatune.terms import MemberConfig, TaskTerms
from alphatune.wording import quoted

_MOST_GRADES = 20


@dataclass(frozen=True, eq=False)
class PrivateColumns:
    columns: Columns
    features: tuple[Feature, ...]


@dataclass(frozen=True, eq=False)
class OwnColumns:
    baseline: Stated | None = None
    private: PrivateColumns | None = None


@dataclass(frozen=True)
class SharedPart:
    """What has been read of the rest of the member's tables."""

    columns: Mapping[str, Column]
    labels: Labels
    classes: Sequence[str]
    profile: Profile
    splits: Splits
    groups: NDArray[Any] | None


def without_own_columns(table: Table, config: MemberConfig, task: TaskTerms) -> Table:
    """A column that the terms ignore stays, as it would without the member's keys."""
    problems, public = Problems(), {*map(fold, (*task.ignore, task.id or ""))}
    named = dict.fromkeys(config.private, "private") | dict.fromkeys(
        config.baseline_columns.values(), "baseline"
    )
    for title, key in named.items():
        if fold(title) not in table.titles:
            problems.add(table.lacks(title, f"which the member's `{key}` names"))
    problems.refuse()
    return _without(table, own) if (own := {*map(fold, named)} - public) else table


def _without(table: Table, names: Collection[str]) -> Table:
    frame, missing = table.frame.drop(columns=list(names)), table.missing
    if isinstance(missing, Mapping):
        spelt = {*names, *(fold(table.own_titles.get(name, name)) for name in names)}
        missing = {title: codes for title, codes in missing.items() if fold(title) not in spelt}
    return replace(
        table,
        frame=frame,
        titles={name: title for name, title in table.titles.items() if name not in names},
        made_of=(frame, table.made_of[1]) if table.made_of and table.made_of[0] is table.frame else None,
        missing=missing,
    )


def read_own_columns(
    name: str,
    tables: Sequence[Table],
    config: MemberConfig,
    task: TaskTerms,
    shared: SharedPart,
    problems: Problems,
) -> OwnColumns:
    """`tables` still have all their columns."""
    names = list(dict.fromkeys(map(fold, (*config.private, *config.baseline_columns.values()))))
    if not names:
        return OwnColumns()
    for title in (title for title in task.ignore if fold(title) in names):
        problems.warn(
            f"member {name}: `task.ignore` names its own column {quoted(title)}, so every party sees that "
            "name. Remove it there, unless another member needs it ignored."
        )
    marks = {column.cells.decimal for column in shared.columns.values()} - {""}
    decimal = config.decimal or (min(marks) if marks in ({"."}, {","}) else None)
    columns = {
        name: Column(name, cells, tables) for name, cells in read_cells(tables, names, decimal).items()
    }
    stated = {key: columns[fold(title)] for key, title in config.baseline_columns.items()}
    private = {fold(title): columns[fold(title)] for title in config.private}
    return OwnColumns(
        _baseline(stated, task, shared) if stated else None,
        _private(name, private, task, shared, problems) if private else None,
    )


def _baseline(columns: Mapping[str, Column], task: TaskTerms, shared: SharedPart) -> Stated:
    """Only the rows that are scored need a prediction. Under privacy any row may become one of those."""
    exposures = read_weights(shared.columns[fold(task.exposure)]) if task.exposure else None
    stated, problems = read_baseline(columns, task, shared.classes, exposures), Problems()
    tables, lacking = next(iter(columns.values())).tables, np.flatnonzero(~is_filled(stated))
    held_out = np.union1d(shared.splits["validation"], shared.splits["test"])
    problems.add_rows(
        lacking if tables[0].rows_apart else np.intersect1d(lacking, held_out),
        lambda row: (
            f"{Table.place(*locate(tables, row))}: the baseline is empty, and the models are compared on "
            "this row. Fill in what you would predict for it today."
        ),
    )
    problems.refuse()
    return stated


def _private(
    name: str, columns: dict[str, Column], task: TaskTerms, shared: SharedPart, problems: Problems
) -> PrivateColumns | None:
    """The member agrees the columns with itself, as the members agree the shared ones with each other."""
    if not reader_for(form := shared.profile.form).reads_cells:
        raise InputError(f"member {name}: `private` adds columns to a table, and its data is {form}.")
    graded, own = [each for each, column in columns.items() if _has_grades(column)], Problems()
    inputs = Columns(columns, categorical=graded, groups=shared.groups, robust=task.clips_outliers)
    profile = Profile(fingerprint="", rows=shared.profile.rows, **inputs.disclose(shared.splits["train"]))
    features = FORMS[form].agreement.agree({name: profile}, task, own)["features"]
    used = {feature.name for feature in features}
    for column in (column for column in columns.values() if column.name not in used):
        reason = profile.columns[column.name].reason or "it is empty, or few of its values repeat"
        problems.warn(f"{column.about} is private, and no model can learn from it: {reason}.")
    labels = [shared.columns[fold(label)] for label in task.label_columns]
    for leak in find_leaks(
        [columns[each] for each in sorted(used)], labels, shared.labels.outcomes[: len(labels)]
    ):
        problems.warn(
            f"{leak.column.about} {leak.reason}. Your own models use it, since it is private, so take "
            f"{quoted(leak.column.name)} out of your data if it is known only once the label is."
        )
    problems.warn(*inputs.warnings(profile))
    for feature in (feature for feature in features if feature.kind != "category"):
        columns[feature.name].read_as(feature)
    return PrivateColumns(inputs, features) if features else None


def _has_grades(column: Column) -> bool:
    """Whether a column has words among a few numbers, such as 1, 2 and "many", and so holds categories.

    Words among many numbers are refused here, since the usual remedies would name the column in the terms.
    """
    if column.kind() != "number" or not column.stray_words.any():
        return False
    if len(column.cells.categories()[1]) > _MOST_GRADES:
        fault = (
            "and this private column holds numbers. Correct it or empty it, or add it to the member's "
            "`missing`."
        )
        rows = np.flatnonzero(column.stray_words)
        raise InputError(
            *first_rows(rows, lambda row: f"{cell_at(column.tables, row, column.name)}, {fault}")
        )
    return True
