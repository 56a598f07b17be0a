"""Dates in the spellings that leave no doubt, as days since 1970."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from alphatune.data.cells import Cells
from alphatune.data.missing_codes import FIRST_DAY, LAST_DAY
from alphatune.data.number_words import NO_VALUE
from alphatune.data.numerals import matching
from alphatune.schema import Notation
from alphatune.schema.notation import SERIAL_OF_1970, SERIALS

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"[0-9]{1,2}(st|nd|rd|th|\.)?"
_TIME = r"((t|,? )[0-9]{1,2}:[0-9][0-9].*)?"
_YEAR_FIRST = rf"[0-9]{{4}}[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}{_TIME}"
_YEAR_LAST = rf"[0-9]{{1,2}}[-/.] ?[0-9]{{1,2}}[-/.] ?[0-9]{{4}}{_TIME}"
_NAMED = rf"([a-z]+,? )?({_DAY}[- /]?{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /]?"
_SHORT_YEAR = rf"([0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]|{_NAMED})[0-9][0-9]{_TIME}"
_FULL = rf"({_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}[0-9]{{4}}{_TIME})"
_YEAR, _MONTH_NUMBER = "(?:19|20)[0-9][0-9]", "(?:0[1-9]|1[0-2])"
_MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
QUARTER = f"{_YEAR}[- ]?q[1-4]"
NAMED_MONTH = f"{_MONTH_NAME}[- ]{_YEAR}"
PERIOD = f"({_YEAR}[-/]{_MONTH_NUMBER}|{_MONTH_NUMBER}[-/]{_YEAR}|{NAMED_MONTH}|{QUARTER})"
"""A month or a quarter, which counts as its first day."""
_ANY = rf"({_FULL}|{_SHORT_YEAR}|{PERIOD})"
FIRST_SHORT_YEAR = 40
"""A year of two digits lies from 1940 to 2039."""
_LEAST_GAP = 10
_FEWEST_MONTHS = 6
_NAMED_OFFSET = r" ?(?:utc|gmt) ?([+-])([0-9]{1,2})(?::?([0-9]{2}))?(?: \(.*\))?$"

NO_DATE = NO_VALUE | {"never", "infinity", "-infinity"}
"""Among dates these words are missing cells."""


class DoubtfulDates(Exception):
    """The column holds dates that can be read in more than one way. The message quotes no value."""

    remedy = "Write them as 2024-01-31."


class DoubtfulOrder(DoubtfulDates):
    remedy = (
        'Set the member\'s `dates = "day-first"` or `dates = "month-first"`, or give `init` that as --dates.'
    )


def look_like_dates(cells: Cells) -> bool:
    if not cells.has_words:
        return False
    if not (is_date := _matching(_words(cells), _ANY)).any() or _are_seasons(cells):
        return False
    dated = cells.spread(is_date, False)
    is_gap = cells.missing | cells.spread([word in NO_DATE for word in cells.words], False).astype(bool)
    return bool(2 * dated.sum() > (~is_gap).sum())


def read_days(cells: Cells, notation: Notation | None = None) -> NDArray[Any]:
    """Each cell's days since 1970 in UTC, or NaN where it is no date.

    The order of day and month is the one that the owner states, else that of the `notation`, and else the one
    that the column shows.
    """
    words = _in_full(cells, is_judged=notation is None)
    dated, year_last = _matching(words, _FULL), _matching(words, _YEAR_LAST)
    if year_last.any():
        words[year_last] = _year_first(words[year_last], cells.date_order or notation)
        dated &= (words != "").to_numpy(bool)
    if (is_zoned := _matching(words, ".*(utc|gmt) ?[+−-].*")).any():
        words[is_zoned] = words[is_zoned].map(_with_bare_offset)
    # Some versions of pandas cannot hold the first and the last year, and none holds the year 0.
    days = np.where(_matching(words, r"000[01]([-/.]0?[01]){2}([^0-9].*)?") & dated, FIRST_DAY, np.nan)
    for spelling in ("ISO8601", "mixed"):
        todo = dated & np.isnan(days)
        if todo.any():
            stamps = pd.to_datetime(words[todo].str.upper(), format=spelling, errors="coerce", utc=True)
            seconds = stamps.dt.as_unit("s") - pd.Timestamp(0, tz="UTC").as_unit("s")
            days[todo] = seconds.dt.total_seconds().to_numpy() / 86_400
    days[np.isnan(days) & dated & _matching(words, "([^:]*[^0-9:])?9999([^0-9].*)?")] = LAST_DAY
    is_serial = (cells.numbers >= SERIALS[0]) & (cells.numbers <= SERIALS[1])
    return np.where(is_serial, cells.numbers - SERIAL_OF_1970, cells.spread(days, np.nan))


def order_shown(cells: Cells) -> Notation:
    """Whether some dates show that the day comes first, and whether some show that the month does."""
    words = _in_full(cells, is_judged=False)
    year_last = words[_matching(words, _YEAR_LAST)]
    return (
        cells.date_order if cells.date_order and len(year_last) else _order_of(*_leading_numbers(year_last))
    )


def _order_of(first: NDArray[Any], second: NDArray[Any], parts: pd.DataFrame) -> Notation:
    """Monthly rows are dated by the month's first day, which is likelier than a few days of each January."""
    is_monthly = len(np.unique(first * second)) >= _FEWEST_MONTHS and max(first.max(), second.max()) <= 12
    return Notation(
        day_first=bool((first > 12).any() or (is_monthly and parts[2].nunique() > 1 and (first == 1).all())),
        month_first=bool(
            (second > 12).any() or (is_monthly and parts[2].nunique() > 1 and (second == 1).all())
        ),
    )


def _are_seasons(cells: Cells) -> bool:
    """Whether the words span two years, as 2011-12 does beside 2012-13."""
    spans = [word for word in cells.words[:100] if re.fullmatch("[0-9]{4}[-/][0-9][0-9]", word)]
    return bool(spans) and all((int(word[:4]) + 1) % 100 == int(word[5:]) for word in spans)


def _in_full(cells: Cells, is_judged: bool) -> "pd.Series[str]":
    """The words, with a first day for each period and a century for each year of two digits."""
    words = _words(cells)
    if (is_period := _matching(words, PERIOD)).any():
        words[is_period] = words[is_period].map(_first_day)
    if (is_short := _matching(words, _SHORT_YEAR) & ~_matching(words, _FULL)).any():
        parts = words[is_short].str.extract(r"(?s)^(.*?)([0-9][0-9])((?:(?:t|,? )[0-9]{1,2}:.*)?)$")
        years = parts[1].to_numpy(int)
        if is_judged:
            _judge_short_years(years, parts[0].str.extract("^([0-9]*)")[0])
        words[is_short] = parts[0] + np.where(years < FIRST_SHORT_YEAR, "20", "19") + parts[1] + parts[2]
    return words


def _first_day(period: str) -> str:
    year, month = re.findall("[0-9]{4}", period)[0], re.sub("[0-9]{4}|[-/ ]", "", period, count=2)
    if month.startswith("q"):
        return f"{year}-{3 * int(month[1]) - 2:02}-01"
    return f"{year}-{month}-01" if month.isdigit() else f"1 {month} {year}"


def _judge_short_years(years: NDArray[Any], leading: "pd.Series[str]") -> None:
    """`leading` has the number that each date begins with."""
    late, early = years[years < FIRST_SHORT_YEAR], years[years >= FIRST_SHORT_YEAR]
    if len(late) and len(early) and early.min() - late.max() <= _LEAST_GAP:
        raise DoubtfulDates("its dates have years of two digits, whose century is not plain")
    could_be_days = years.min() >= 1 and 28 <= years.max() <= 31 and (leading.str.len() == 2).all()
    if could_be_days and len(np.unique(years)) > leading.nunique():
        raise DoubtfulDates("its dates have years of two digits, which may come first or last")


def has_year_last(word: str) -> bool:
    return re.fullmatch(rf"{_YEAR_LAST}|([0-9]{{1,2}}[-/.]){{2}}[0-9][0-9]{_TIME}", word) is not None


def _with_bare_offset(word: str) -> str:
    """The date with UTC+1 as +01:00. Left as it is, dateutil would reverse the sign, as POSIX does."""
    bare, count = re.subn(
        _NAMED_OFFSET, lambda zone: f" {zone[1]}{zone[2]:0>2}:{zone[3] or '00'}", word.replace("−", "-")
    )
    return bare if count else "no date"


def _words(cells: Cells) -> "pd.Series[str]":
    return pd.Series(cells.words, dtype="string[pyarrow]")


def _matching(words: "pd.Series[str]", pattern: str) -> NDArray[Any]:
    return matching(pa.array(words), pattern)


def _leading_numbers(words: "pd.Series[str]") -> tuple[NDArray[Any], NDArray[Any], pd.DataFrame]:
    """The first two numbers of dates that end in the year, and all their parts."""
    parts = words.str.extract(r"(?s)([0-9]+)[^0-9]+([0-9]+)[^0-9]+([0-9]{4})(.*)")
    return parts[0].to_numpy(int), parts[1].to_numpy(int), parts


def _year_first(words: "pd.Series[str]", notation: Notation | None) -> "pd.Series[str]":
    """The dates with the year first, or "" for one that contradicts the order or is in doubt without one.

    Where nothing shows the order, a date with points has its day first, as it has wherever those are used.
    """
    first, second, parts = _leading_numbers(words)
    order = notation or _order_of(first, second, parts)
    if order.day_first != order.month_first:
        day_first = np.full(len(words), order.day_first)
        is_sound = np.where(day_first, second, first) <= 12
    else:
        day_first = (first > 12) | ((second <= 12) & _matching(words, r"[0-9]+\..*"))
        is_sound = day_first | (second > 12) | (first == second)
        if not notation and (order.day_first or not is_sound.all()):
            raise DoubtfulOrder("its dates do not show whether the day or the month comes first")
    day, month = parts[0].where(day_first, parts[1]), parts[1].where(day_first, parts[0])
    dates = parts[2] + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3]
    return dates.where(is_sound, "")
