"""Recognising the columns that say whose a row is, when it is from, and which record it is."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data import dates
from alphatune.data.categories import names_quantity
from alphatune.data.cells import MISSING
from alphatune.data.columns import Column
from alphatune.data.identifiers import names_subject
from alphatune.data.identity import mix
from alphatune.errors import InputError

_FEWEST_GROUPS = 10
_LARGEST_GROUP = 0.25
"""An identifier that so many rows share names a site or a batch, and the splits could not balance it."""
_LARGEST_SUBJECT = 0.5
"""One customer may well have more of the rows than that."""
_STAND_IN, _FAR_LARGER = re.compile("0+|-1|-?9{3,}|unknown|guest|anonymous"), 10
_FEWEST_UNTITLED, _MOST_ROWS_EACH = 30, 50
_MOST_SEARCHED, _MOST_COMPARED = 40, 5_000
_ALIKE, _JUMP, _SKEWED = 0.4, 1.0, 4
_SERIAL = re.compile(r"\S*[0-9]\S*")
_NOT_SUBJECTS = {
    *("postcode", "zip", "zipcode", "postal", "plz", "city", "town", "county", "district", "area", "region"),
    *("state", "country", "product", "sku", "item", "model", "make", "brand", "type", "class", "category"),
    *("store", "shop", "branch", "site", "station", "airport", "route", "hospital", "school", "tract"),
    *("diagnosis", "procedure", "icd", "drg", "drug", "tariff", "occupation", "industry", "species"),
    *("year", "month", "week", "day", "date", "time"),
}
"""Later rows have the same places and products, so those are for the model to learn."""
_FEWEST_TIMES = 3
_MOST_UNDATED = 0.25
_SAME_OCCASION = 0.9
"""Two dates that correlate this well, such as admission and discharge, date the same occasion."""

_NOT_THE_OCCASION = {
    *("birth", "birthday", "birthdate", "born", "dob", "brthdtc", "geburtsdatum", "naissance"),
    *("expiry", "expires", "expiration", "maturity", "due", "built", "death", "dod"),
}
_PERIOD = re.compile(
    "((fiscal|calendar|accident|policy|reporting|report|claim|admission|survey|origination|underwriting"
    "|issue|loss|visit|snapshot) )?(year|yr|month|year month|period|yearmonth|yyyymm|yyyymmdd)"
    "|(.* )?(date|dt|timestamp)"
)
_PERIOD_RANGES = ((1900, 2100), (1900_01, 2100_12), (1900_01_01, 2100_12_31), (6e8, 4e9), (6e11, 4e12))
"""Years, months and days written as one number, and seconds and milliseconds since 1970."""


def title_words(title: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", title)]


def title_of(column: Column) -> str:
    return column.tables[0].titles[column.name]


def find_group(columns: Iterable[Column], by_title_only: bool) -> Column | None:
    """The identifier that repeats. Of several, one that names a person comes first, and then the finest.

    Where each policy belongs to one customer, it is the customer. With no identifier, the rows may show one.
    """
    columns, found = list(columns), []
    for column in (column for column in columns if column.kind() == "identifier"):
        sizes = _group_sizes(column)
        largest = _LARGEST_SUBJECT if names_subject(title_of(column)) else _LARGEST_GROUP
        if len(sizes) >= _FEWEST_GROUPS and 1 < sizes.max() <= largest * len(column.cells.codes):
            is_mostly_unique = len(sizes) > 0.98 * sizes.sum()
            found.append((is_mostly_unique, not names_subject(title_of(column)), -len(sizes), column))
    ranked = [entry[3] for entry in sorted(found, key=lambda entry: (*entry[:3], entry[3].name))]
    if not ranked:
        return None if by_title_only else _untitled_group(columns)
    group = ranked[0]
    for wider in ranked[1:]:
        if names_subject(title_of(wider)) and _lies_within(group, wider):
            group = wider
    return group


def _lies_within(inner: Column, outer: Column) -> bool:
    """Whether rows that share the inner identifier all have the outer one, and share that too."""
    known = ~inner.cells.missing
    ours, theirs = (column.cells.categories()[0][known] for column in (inner, outer))
    pairs = len(pd.unique(ours.astype(np.int64) * (theirs.max() + 1) + theirs))
    return not outer.cells.missing[known].any() and pairs == len(pd.unique(ours))


def _untitled_group(columns: Sequence[Column]) -> Column | None:
    """A column of codes whose rows are alike in most measurements, as one patient's are."""
    usual = [c for c in columns[:_MOST_SEARCHED] if c.kind() in ("number", "category")]
    measures = [
        c for c in usual if c.kind() == "number" and len(pd.unique(c.cells.numbers[:2000])) > _FEWEST_GROUPS
    ]
    if len(measures) < 2 or not (codes := [column for column in usual if _may_name_subjects(column)]):
        return None
    # Copies of a row are alike under any column, and are kept together for being copies.
    content = sum(
        mix(c.cells.numbers, n) + mix(c.cells.codes.astype(np.int64), ~n % 2**64) for n, c in enumerate(usual)
    )
    # The rows come out shuffled, so the file's order counts for nothing.
    rows = np.unique(content, return_index=True)[1]
    for column in sorted(codes, key=lambda column: (column.kind() == "number", column.name)):
        if _keeps_alike_rows_together(column, [c for c in measures if c is not column], rows):
            return column
    return None


def _may_name_subjects(column: Column) -> bool:
    """Whether the values look like serial numbers, which have digits and of which none is very common."""
    title = title_of(column)
    if column.cells.numbers[0] % 1 > 0 or not _NOT_SUBJECTS.isdisjoint(title_words(title)):
        return False
    if names_quantity(" ".join(title_words(title))) or (column.cells.numbers[~column.missing] < 0).any():
        return False
    count, rows = len(pd.unique(_values(column))), len(column.cells.codes)
    is_few = count < (_FEWEST_GROUPS if names_subject(title) else _FEWEST_UNTITLED)
    if is_few or not 1.5 * count <= rows <= _MOST_ROWS_EACH * count or (column.cells.numbers % 1 > 0).any():
        return False
    if names_subject(title):
        return bool(_group_sizes(column).max() <= _LARGEST_GROUP * rows)
    words, sizes = set(column.cells.words) - MISSING, _group_sizes(column)
    numbers = np.unique(column.cells.numbers[~unidentified(column) & ~column.cells.worded])
    if not words and len(numbers) and np.median(numbers) < numbers[-1] / _SKEWED:
        return False  # Sizes and amounts crowd at their low end.
    are_serials = 2 * sum(map(bool, map(_SERIAL.fullmatch, words))) >= len(words)
    return are_serials and bool(sizes.max() <= min(_LARGEST_GROUP * rows, _FAR_LARGER * np.median(sizes)))


def _values(column: Column) -> NDArray[Any]:
    return column.cells.codes if column.cells.has_words else column.cells.numbers


def _keeps_alike_rows_together(column: Column, measures: Sequence[Column], rows: NDArray[Any]) -> bool:
    """Whether half of the measures change little within a value, and jump from one value to the next.

    Rows with the next price or the next age are nearly as alike as those with the same, so a quantity fails.
    """
    rows = rows[~column.cells.missing[rows]]
    rows = rows[np.argsort(_values(column)[rows], kind="stable")][:_MOST_COMPARED]
    alike, is_titled = 0, column.name.endswith("id")  # A childid may be in order of age.
    for measure in measures:
        known = rows[np.isfinite(measure.cells.numbers[rows])]
        numbers, is_within = measure.cells.numbers[known], np.diff(_values(column)[known]) == 0
        within, between = (np.abs(np.diff(numbers))[which] for which in (is_within, ~is_within))
        if len(within) >= _FEWEST_UNTITLED and len(between) >= _FEWEST_GROUPS - 1:
            jumps = is_titled or between.mean() > _JUMP * np.abs(numbers - numbers.mean()).mean()
            alike += bool(jumps and within.mean() < _ALIKE * between.mean())
    return alike >= max(2, len(measures) / 2)


def find_id(columns: Iterable[Column]) -> Column | None:
    """The identifier that tells most rows apart. A number or a code comes before a name or an address."""
    found = []
    for column in (column for column in columns if column.kind() == "identifier"):
        words = title_words(title_of(column))
        is_personal = bool(re.search("name|mail|phone|address|ssn|iban", "".join(words)))
        found.append((is_personal, -len(_group_sizes(column)), column.name, column))
    return min(found, key=lambda entry: entry[:3])[3] if found else None


def _group_sizes(column: Column) -> NDArray[Any]:
    return np.unique(column.cells.categories()[0][~unidentified(column)], return_counts=True)[1]


def unidentified(column: Column) -> NDArray[Any]:
    """A mask of the rows whose identifier is empty, or a stand-in such as 0 that far too many rows have."""
    (codes, texts), missing = column.cells.categories(), column.cells.missing
    sizes = np.bincount(codes[~missing], minlength=len(texts))
    if column.tables[0].rows_apart or np.count_nonzero(sizes) < _FEWEST_GROUPS:
        return missing
    large = np.flatnonzero(sizes > _FAR_LARGER * np.median(sizes[sizes > 0]))
    return np.asarray(missing | np.isin(codes, [code for code in large if _STAND_IN.fullmatch(texts[code])]))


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
        raise column.refusal_of(doubt) from None
