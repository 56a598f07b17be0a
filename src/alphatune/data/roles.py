"""Recognising the columns that say whose a row is, when it is from, and which record it is."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import dates
from alphatune.data.columns import Column
from alphatune.data.identifiers import names_subject
from alphatune.errors import InputError

_FEWEST_GROUPS = 10
_LARGEST_GROUP = 0.25
"""An identifier that so many rows share names a site or a batch, and the splits could not balance it."""
_FEWEST_TIMES = 3
_MOST_UNDATED = 0.25
_SAME_OCCASION = 0.9
"""Two dates that correlate this well, such as admission and discharge, date the same occasion."""

_NOT_THE_OCCASION = {
    *("birth", "birthday", "birthdate", "born", "dob", "brthdtc", "geburtsdatum", "naissance"),
    *("expiry", "expires", "expiration", "maturity", "due", "built", "death", "dod"),
}
_PERIOD = re.compile(
    "((fiscal|calendar|accident|policy|reporting|report|claim|admission|survey|origination) )?"
    "(year|yr|period|yearmonth|yyyymm|yyyymmdd)|(.* )?(date|dt|timestamp)"
)
_PERIOD_RANGES = ((1900, 2100), (1900_01, 2100_12), (1900_01_01, 2100_12_31), (6e8, 4e9), (6e11, 4e12))
"""Years, months and days written as one number, and seconds and milliseconds since 1970."""


def title_words(title: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)]


def title_of(column: Column) -> str:
    return column.tables[0].titles[column.name]


def find_group(columns: Iterable[Column]) -> Column | None:
    """The identifier that repeats. Of several, one that names a person comes first, and then the finest."""
    found = []
    for column in (column for column in columns if column.kind() == "identifier"):
        sizes = _group_sizes(column)
        if len(sizes) >= _FEWEST_GROUPS and 1 < sizes.max() <= _LARGEST_GROUP * len(column.cells.codes):
            is_mostly_unique = len(sizes) > 0.98 * sizes.sum()
            found.append((is_mostly_unique, not names_subject(title_of(column)), -len(sizes), column))
    return min(found, key=lambda entry: (*entry[:3], entry[3].name))[3] if found else None


def find_id(columns: Iterable[Column]) -> Column | None:
    """The identifier that tells most rows apart. A number or a code comes before a name or an address."""
    found = []
    for column in (column for column in columns if column.kind() == "identifier"):
        words = title_words(title_of(column))
        is_personal = bool(re.search("name|mail|phone|address|ssn|iban", "".join(words)))
        found.append((is_personal, -len(_group_sizes(column)), column.name, column))
    return min(found, key=lambda entry: entry[:3])[3] if found else None


def _group_sizes(column: Column) -> NDArray[Any]:
    return np.unique(column.cells.categories()[0][~column.cells.missing], return_counts=True)[1]


def find_time(columns: Iterable[Column]) -> Column | None:
    """The column that dates the rows.

    Of several dates, the latest is the occasion that a row describes, and the others are its history. Where
    that occasion has a beginning and an end, the beginning counts, since the end may depend on the label.
    """
    found = []
    for column in columns:
        if _NOT_THE_OCCASION.isdisjoint(title_words(title_of(column))) and _holds_times(column):
            with suppress(InputError):
                times = read_times(column)
                known = times[~np.isnan(times)]
                if len(known) >= (1 - _MOST_UNDATED) * len(times) and len(np.unique(known)) >= _FEWEST_TIMES:
                    found.append((column.cells.has_words, float(np.median(known)), column, times))
    if not found:
        return None
    found.sort(key=lambda entry: (*entry[:2], entry[2].name))
    is_date, _, _, latest = found[-1]
    return next(
        column for dated, _, column, times in found if dated == is_date and _go_together([times, latest])
    )


def _holds_times(column: Column) -> bool:
    if column.cells.has_words:
        return column.kind() == "date"
    if not _PERIOD.fullmatch(" ".join(title_words(title_of(column)))) or column.missing.all():
        return False
    numbers = column.cells.numbers[~column.missing]
    low, high = numbers.min(), numbers.max()
    return any(first <= low and high <= last for first, last in _PERIOD_RANGES)


def _go_together(pair: Sequence[NDArray[Any]]) -> bool:
    both = np.array(pair)[:, ~np.isnan(pair[0] + pair[1])]
    return bool(both.std(axis=1).all() and np.corrcoef(both)[0, 1] > _SAME_OCCASION)


def read_times(column: Column) -> NDArray[Any]:
    """Each row's date as days, or its number, such as a year. It is NaN where the cell is empty."""
    try:
        return column.quantities("date" if column.kind() == "date" else "number")
    except dates.DoubtfulDates as doubt:
        raise InputError(f"{column.about} cannot be read: {doubt}. Write them as 2024-01-31.") from None
