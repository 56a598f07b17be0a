"""Dates in the spellings that leave no doubt, as days since 1970."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from alphatune.data.cells import Cells
from alphatune.data.numerals import matching

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(st|nd|rd|th|\.)?"
_TIME = r"((t|,? )[0-9]{1,2}:[0-9][0-9].*)?"
_YEAR_FIRST = rf"[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_TIME}"
_YEAR_LAST = rf"[0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?[0-9]{{4}}{_TIME}"
_NAMED = rf"([a-z]+,? )?({_DAY}[- /]?{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /]?"
_SHORT_YEAR = rf"([0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]|{_NAMED})[0-9][0-9]{_TIME}"
_ANY = rf"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}[0-9]{{4}}{_TIME}|{_SHORT_YEAR})"


class DoubtfulDates(Exception):
    """The column holds dates that can be read in more than one way. The message quotes no value."""


def look_like_dates(cells: Cells) -> bool:
    if not cells.has_words:
        return False
    dated = cells.spread(_matching(_words(cells), _ANY), False)
    return bool(2 * dated.sum() > (~cells.missing).sum())


def read_days(cells: Cells) -> NDArray[Any]:
    """Each cell's days since 1970 in UTC, or NaN where it is no date."""
    words = _words(cells)
    dated, year_last = _matching(words, _ANY), _matching(words, _YEAR_LAST)
    if (_matching(words, _SHORT_YEAR) & ~_matching(words, rf"{_NAMED}[0-9]{{4}}{_TIME}")).any():
        raise DoubtfulDates("its dates have years of two digits")
    words[year_last] = _year_first(words[year_last])
    days = np.full(len(words), np.nan)
    for spelling in ("ISO8601", "mixed"):
        todo = dated & np.isnan(days)
        if todo.any():
            stamps = pd.to_datetime(words[todo].str.upper(), format=spelling, errors="coerce", utc=True)
            seconds = stamps.dt.as_unit("s") - pd.Timestamp(0, tz="UTC").as_unit("s")
            days[todo] = seconds.dt.total_seconds().to_numpy() / 86_400
    return cells.spread(days, np.nan)


def _words(cells: Cells) -> "pd.Series[str]":
    return pd.Series(cells.words, dtype="string[pyarrow]")


def _matching(words: "pd.Series[str]", pattern: str) -> NDArray[Any]:
    return matching(pa.array(words), pattern)


def _year_first(words: "pd.Series[str]") -> "pd.Series[str]":
    """A number above 12 anywhere in the column shows which of the first two is the day."""
    parts = words.str.extract(r"([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]{4})(.*)")
    first, second = parts[0].astype(int), parts[1].astype(int)
    day_first = (first > 12).any()
    if day_first == (second > 12).any() and (first != second).any():
        raise DoubtfulDates("its dates do not show whether the day or the month comes first")
    day, month = (parts[0], parts[1]) if day_first else (parts[1], parts[0])
    return parts[2] + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3]
