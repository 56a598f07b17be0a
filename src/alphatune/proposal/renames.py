"""Finding a column that one member calls something else than the others do."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.table import Table
from alphatune.errors import InputError
from alphatune.wording import quoted

_MOST_COMPARED = 30
"""Files that differ in more columns than this differ by more than their names."""
_NEAR = 0.75
"""Two numbers are alike if their medians are within this share of their spread."""
_CLOSE_NAME = 0.6


@dataclass(frozen=True)
class Rename:
    member: str
    old: str
    new: str
    is_certain: bool

    @property
    def refusal(self) -> str:
        old, new = quoted(self.old), quoted(self.new)
        return (
            f"member {self.member}: it lacks the column {new}, and its column {old} looks like it. If they "
            f"are one, set `rename = {{ {old} = {new} }}` in its table. If not, list both in `task.ignore`."
        )


def find_renames(tables: Mapping[str, Table], decimal: str | None) -> list[Rename]:
    """The name that most members use is the market's, and of two as common, the earlier member's."""
    holders = Counter(name for table in tables.values() for name in table.titles)
    rank = {name: index for index, (name, _) in enumerate(holders.most_common())}
    uneven = [name for name in rank if holders[name] < len(tables)][: 2 * _MOST_COMPARED]
    found, columns = [], {member: _read(table, uneven, decimal) for member, table in tables.items()}
    for member, own in columns.items():
        unmatched = dict(own)
        for name in (name for name in uneven if name not in tables[member].titles):
            theirs = next((held[name] for held in columns.values() if name in held), None)
            rivals = [
                column
                for old, column in unmatched.items()
                if rank[old] > rank[name] and not any({old, name} <= t.titles.keys() for t in tables.values())
            ]
            is_shared = holders[name] > 1 or len(tables) == 2
            if theirs and (match := _best_match(theirs, rivals, is_shared)):
                ours, is_certain = match
                found.append(Rename(member, _title(ours), _title(theirs), is_certain))
                del unmatched[ours.name]
    return found


def _read(table: Table, names: list[str], decimal: str | None) -> dict[str, Column]:
    columns = {}
    for name in (name for name in names if name in table.titles):
        with suppress(InputError):
            columns[name] = Column(name, read_cells([table], [name], decimal)[name], [table])
    return columns


def _title(column: Column) -> str:
    return column.tables[0].titles[column.name]


def _best_match(theirs: Column, rivals: list[Column], is_shared: bool) -> tuple[Column, bool] | None:
    """The column that may be `theirs`, and whether both its name and its values leave no doubt."""
    rivals = [ours for ours in rivals if ours.kind() == theirs.kind()]
    alike = [ours for ours in rivals if _hold_alike(ours, theirs)]
    if named := [ours for ours in rivals if _is_spelling_of(ours.name, theirs.name)]:
        return named[0], len(named) == 1 and named[0] in alike
    if theirs.kind() == "identifier" or not is_shared:
        return None
    close = [ours for ours in rivals if SequenceMatcher(None, ours.name, theirs.name).ratio() > _CLOSE_NAME]
    candidates = [ours for ours in close if ours in alike] or alike
    return (candidates[0], False) if candidates else None


def _is_spelling_of(one: str, other: str) -> bool:
    """Whether the names have the same words, or one runs together the beginnings of the other's."""
    short, long = sorted((re.findall(r"[^\W\d_]+|\d+", name) for name in (one, other)), key=_letter_count)
    if sorted(short) == sorted(long) or "".join(short) == "".join(long):
        return True
    beginnings = "".join(
        word if word.isdigit() else f"(?:{'|'.join(word[:end] for end in range(len(word), 0, -1))})"
        for word in long[:8]
    )
    return _letter_count(short) > 2 and re.fullmatch(beginnings, "".join(short)) is not None


def _letter_count(words: list[str]) -> int:
    return sum(map(len, words))


def _hold_alike(ours: Column, theirs: Column) -> bool:
    if ours.kind() == "number":
        (low, middle, high), (under, centre, over) = (
            np.nanquantile(column.cells.numbers, [0.05, 0.5, 0.95]) for column in (ours, theirs)
        )
        narrow, wide = sorted((high - low, over - under))
        return bool(wide <= 2.5 * narrow and abs(middle - centre) <= _NEAR * wide / 2)
    if ours.kind() == "category":
        one, other = (set(column.cells.categories()[1]) for column in (ours, theirs))
        return 2 * len(one & other) > min(len(one), len(other))
    return ours.kind() != "empty"
