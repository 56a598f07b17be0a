"""Which of a member's rows belong together, and the split that each lies in."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data import roles
from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.identity import Identity
from alphatune.data.splits import FEWEST_HELD_OUT, SHARES, Split, Units, apart_in_time, divide
from alphatune.data.table import Table, cell_at
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import fold
from alphatune.terms import TaskTerms
from alphatune.wording import quoted

Splits = dict[Split, NDArray[Any]]
_FEWEST_UNSEEN = FEWEST_HELD_OUT * sum(SHARES.values())
_NEARLY_ALL = 0.9
_MOST_UNUSED = 100
"""How many of the columns that the model does not read are searched for a group and a date."""


@dataclass(frozen=True)
class Roles:
    """The columns by which the rows are divided. Where the terms are silent, the member finds its own."""

    group: Column | None
    time: Column | None
    id: Column | None

    @staticmethod
    def find(
        tables: Sequence[Table], read: Mapping[str, Column], task: TaskTerms, decimal: str | None
    ) -> "Roles":
        """A column that the model does not see still says whose a row is, and when it is from."""
        everywhere = [name for name in tables[0].titles if all(name in table.titles for table in tables)]
        unread = [n for n in everywhere if n not in read and n not in map(fold, task.text)][:_MOST_UNUSED]
        unread += [fold(name) for name in [task.time] if name and fold(name) not in (*read, *unread)]
        columns = dict(read)
        for name in unread:
            if task.time and name == fold(task.time) and name not in everywhere:
                raise InputError(*(t.lacks(task.time, "`task.time`") for t in tables if name not in t.titles))
            with suppress(InputError):
                if holds_plain_cells(tables[0], name):
                    columns[name] = Column(name, read_cells(tables, [name], decimal)[name], tables)
        free = [
            c for name, c in columns.items() if name not in map(fold, (*task.set_apart, *task.categorical))
        ]
        named = {key: columns.get(fold(name)) for key in ("group", "time") if (name := getattr(task, key))}
        if task.time and not named["time"]:
            raise InputError(
                f"task.time: {tables[0].origin} has no dates in {quoted(task.time)}. Correct it."
            )
        return Roles(
            group=roles.find_group(free, tables[0].rows_apart) if task.group is None else named.get("group"),
            time=roles.find_time(free) if task.time is None else named.get("time"),
            id=roles.find_id([*free, *filter(None, [named.get("group")])]),
        )

    def unstated(self, task: TaskTerms) -> dict[str, Column]:
        """The columns that were found, by the key that could have named them."""
        found = {"group": self.group, "time": self.time}
        return {key: column for key, column in found.items() if column and getattr(task, key) is None}


def holds_plain_cells(table: Table, name: str) -> bool:
    """Images and lists are not worth spelling out in the search for an identifier."""
    return all(pd.api.types.is_scalar(c) and not isinstance(c, bytes) for c in table.frame[name].iloc[:20])


def read_groups(column: Column, is_stated: bool) -> NDArray[Any]:
    """A number for each row's group. A row without one is a group by itself.

    A group that the terms state may not appear in two of the member's sources.
    """
    codes, missing = column.cells.categories()[0], roles.unidentified(column)
    groups = pd.factorize(np.where(missing, -1 - np.arange(len(codes)), codes))[0]
    source = np.repeat(np.arange(len(column.tables)), [len(table) for table in column.tables])
    first_source = source[np.unique(groups, return_index=True)[1]]
    problems = Problems()
    problems.add_rows(
        np.flatnonzero((source != first_source[groups]) & is_stated),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, a group that is also in "
            f"{column.tables[first_source[groups[row]]].origin}. Keep all its rows in one of them."
        ),
    )
    problems.refuse()
    return groups


def units_of(identity: Identity, groups: NDArray[Any] | None, strata: NDArray[Any]) -> Units:
    """Two groups that hold copies of one row become one unit."""
    units = identity.records if groups is None else groups
    if groups is not None and identity.records.max() + 1 < len(groups):
        from scipy.sparse import coo_array, csgraph

        count = len(groups)
        links = coo_array((np.ones(count), (groups, count + identity.records)), shape=(2 * count, 2 * count))
        units = csgraph.connected_components(links, directed=False)[1][groups]
    return Units(units, identity.keys, strata)


def split_rows(
    given: Mapping[Split, Table],
    units: Units,
    identity: Identity,
    times: NDArray[Any] | None,
    is_new: NDArray[Any] | None,
    seed: int,
    problems: Problems,
) -> tuple[Splits, NDArray[Any]]:
    """The splits, and the rows that a split by time leaves spare.

    The member's own validation and test rows stay as they are, and the other splits are carved.
    """
    data, ends = given["train"], np.cumsum([len(table) for table in given.values()])
    own = dict(zip(given, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    is_held_out = np.isin(identity.records[: len(data)], identity.records[len(data) :])
    is_scored = np.isin(identity.content[: len(data)], identity.content[len(data) :])
    if is_held_out.any() and is_scored.mean() > _NEARLY_ALL:
        problems.warn(f"{data.origin}: the member asks to be scored on these very rows, which flatters.")
    elif is_held_out.any():
        own["train"] = own["train"][~is_held_out]
        problems.warn(
            f"{data.origin}: {is_held_out.sum():,} of its rows are also among the member's validation or "
            "test rows, and are not trained on."
        )
    carved = [split for split in SHARES if split == "train" or split not in given]
    rows = own["train"]
    if is_new is not None:
        own = {split: _for_scoring(among, units, is_new, split == "train") for split, among in own.items()}
    splits = own | divide(data.origin, carved, own["train"], units, seed, times)
    spare = rows[:0]
    if times is not None:
        both = splits["train"], splits[carved[-1]]
        splits["train"], splits[carved[-1]] = kept = apart_in_time(*both, times)
        spare = np.setdiff1d(np.concatenate(both), np.concatenate(kept))
    splits["train"] = np.union1d(splits["train"], np.setdiff1d(rows, own["train"]))
    if len(splits["validation"]) < FEWEST_HELD_OUT:
        raise InputError(
            f"{given.get('validation', data).origin}: there is one validation row, and at least "
            f"{FEWEST_HELD_OUT} are needed to measure benefit. Add rows."
        )
    return {split: splits[split] for split in SHARES}, spare


def _for_scoring(rows: NDArray[Any], units: Units, is_new: NDArray[Any], can_train: bool) -> NDArray[Any]:
    """The rows that may be held out, which the earlier model should not have seen.

    Where the new rows are too few for that, the old ones are divided as before, and the new ones train.
    """
    unseen = rows[~np.isin(units.of_row[rows], units.of_row[~is_new])]
    if len(np.unique(units.of_row[unseen])) >= _FEWEST_UNSEEN:
        return np.asarray(unseen)
    old = rows[~is_new[rows]]
    return np.asarray(old if can_train and len(old) >= _FEWEST_UNSEEN else rows)
