"""Reading dates from text inside a graph, as `data.dates` does outside it."""

import numpy as np

from alphatune.data.dates import FIRST_SHORT_YEAR, NAMED_MONTH, PERIOD, QUARTER
from alphatune.inputs.graph import Value, where
from alphatune.schema import Notation

_MONTHS = [
    "jan(uary)?",
    "feb(ruary)?",
    "mar(ch)?",
    "apr(il)?",
    "may",
    "june?",
    "july?",
    "aug(ust)?",
    "sep(t|tember)?",
    "oct(ober)?",
    "nov(ember)?",
    "dec(ember)?",
]
_MONTH = f"({'|'.join(_MONTHS)})"
_DAY = r"\d\d?(st|nd|rd|th)?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun|(mon|tues|wednes|thurs|fri|satur|sun)day),? )?"
_OFFSET = r"[+-]([01]\d|2[0-3]):?[0-5]\d"
_ZONE = rf"(z|utc|{_OFFSET}|(utc|gmt)({_OFFSET}|[+-](0?\d|1[0-4])(:[0-5]\d)?))"
_TIME = rf"((t|,? )\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m( {_ZONE})?| ?{_ZONE})?)?"
_YEAR_FIRST = r"\d{4}(-\d\d?-|/\d\d?/|\.\d\d?\.)\d\d?"
_BY_NUMBER = r"\d\d?[-/.]\d\d?[-/.]"
_BY_NAME = rf"{_WEEKDAY}({_DAY}[- /]{_MONTH}[- /]|{_MONTH} {_DAY},? )"
_YEAR_LAST, _NAMED = (rf"{before}(\d\d){{1,2}}" for before in (_BY_NUMBER, _BY_NAME))
EARLIEST = r"\s*(000[01]([-/.]0?[01]){2}|(0?[01][-/.]){2}000[01])([tT ]00?:00[:0.]*(Z|\+00:00)?)?\s*"
"""The first day of the year 1, and the zeros that MySQL writes for no date."""
_BEFORE_FIRST = r"\D*(\d{4}\D+)?"
_BEFORE_OFFSET = r"[^:]*:[^+-]*"
_BITS = ("13579", "2367", "4567", "89")
"""The digits in which each binary place is set."""
_DAYS_BEFORE_1970 = 719_469.0
"""Counted from the day before 1 March of the year 0."""


def read_days(cells: Value, is_missing: Value, column: str, notation: Notation | None) -> Value:
    """Each cell's days since 1970 in UTC. That of a missing cell means nothing."""
    is_year_first, is_year_last, is_named = (
        _matches(cells, rf"\s*{date}{_TIME}\s*") for date in (_YEAR_FIRST, _YEAR_LAST, _NAMED)
    )
    is_period, is_quarter, is_named_month = (
        _matches(cells, rf"\s*{period}\s*") for period in (PERIOD, QUARTER, NAMED_MONTH)
    )
    year = _year(cells)
    first, second = _number(cells, _BEFORE_FIRST), _number(cells, rf"{_BEFORE_FIRST}\d\d?\D+")
    is_day_first = _day_comes_first(cells, first, second, is_year_last & ~is_missing, column, notation)
    by_name = _weighted(cells, {f"(.*[^a-z])?{name}[^a-z].*": n for n, name in enumerate(_MONTHS, start=1)})
    month = where(is_named | is_named_month, by_name, where(is_day_first, second, first))
    month = where(is_quarter, first * 3.0 - 2.0, month)
    day = where(is_period, 1.0, where(is_named | is_day_first, first, second))
    start, (seconds, is_time) = _days_before(year, month), _seconds(cells)
    in_month = (day > 0.0) & ~(start + day > _days_before(year, month + 1.0))
    is_day = (year > 999.0) & (month > 0.0) & (month < 13.0) & in_month  # pandas may read 0031 as 2031.
    is_date = (is_year_first | is_year_last | is_named | is_period) & is_day & is_time
    cells.graph.refuse(
        ~(is_date | is_missing), f"column {column} has a cell that is not a usable date; write 2024-01-31"
    )
    return ((start + day) * 86_400.0 + seconds) / 86_400.0


def _year(cells: Value) -> Value:
    before = rf"\s*({_BY_NUMBER}|{_BY_NAME})"
    short = _number(cells, before)
    return where(
        _matches(cells, rf"{before}\d\d{_TIME}\s*"),
        where(short < float(FIRST_SHORT_YEAR), short + 2000.0, short + 1900.0),
        _number(cells, r"([^:]*[^\d:])?", digits=4),
    )


def _day_comes_first(
    cells: Value, first: Value, second: Value, is_year_last: Value, column: str, notation: Notation | None
) -> Value:
    """Whether each date has its day first. Without a notation, a number above 12 in the batch shows that."""
    if notation and notation.day_first != notation.month_first:
        return is_year_last.then("And", notation.day_first)
    day_first, month_first = is_year_last & (first > 12.0), is_year_last & (second > 12.0)
    if not notation:
        day_first, month_first = day_first.count() > 0, month_first.count() > 0
    day_first |= ~month_first & cells.matches(r"\s*\d+\..*")
    is_doubtful = ~(day_first | month_first | first.then("Equal", second))
    cells.graph.refuse(
        is_year_last & (is_doubtful | (day_first & month_first)),
        f"dates in column {column} do not show whether the day or the month comes first; write 2024-01-31",
    )
    return is_year_last & day_first


def _days_before(year: Value, month: Value) -> Value:
    """The day before a month's first. Years are counted from March, so that a leap day ends its year."""
    is_early = month < 3.0
    years, months = where(is_early, year - 1.0, year), where(is_early, month + 9.0, month - 3.0)
    leap_days = years // 4.0 - years // 100.0 + years // 400.0
    return years * 365.0 + leap_days + (months * 153.0 + 2.0) // 5.0 - _DAYS_BEFORE_1970


def _seconds(cells: Value) -> tuple[Value, Value]:
    """The seconds from the date's midnight in UTC, and whether a clock can show the time."""
    hour = _number(cells, "[^:]*[t ]", after=":.*")
    minute, second = _number(cells, "[^:]*:"), _number(cells, r"[^:]*:\d\d:")
    is_am, is_pm = (_matches(cells, f".*:.*{half}.*") for half in ("am", "pm"))
    is_time = (hour < where(is_am | is_pm, 13.0, 24.0)) & (minute < 60.0) & (second < 60.0)
    hour = where(is_am & (hour > 11.0), 0.0, where(is_pm & (hour < 12.0), hour + 12.0, hour))
    offset = _number(cells, f"{_BEFORE_OFFSET}[+-]", after=r"(:?\d\d)?\s*") * 60.0
    offset += _number(cells, rf"{_BEFORE_OFFSET}[+-](\d\d:?|\d:)")
    offset *= where(_matches(cells, f"{_BEFORE_OFFSET}-.*"), -1.0, 1.0)
    return (hour * 60.0 + minute - offset) * 60.0 + second, is_time


def _number(cells: Value, before: str, after: str = r"(\D.*)?", digits: int = 2) -> Value:
    """The number between two patterns, or 0. Of two digits the first may be left out.

    ONNX can test a pattern but cannot extract a group, so each binary place of each digit is one test.
    """
    weights = {}
    for place in range(digits):
        leading = r"\d?" if (digits, place) == (2, 0) else r"\d" * (digits - 1 - place)
        for bit, holders in enumerate(_BITS):
            weights[rf"{before}{leading}[{holders}]\d{{{place}}}{after}"] = 2**bit * 10**place
    return _weighted(cells, weights)


def _weighted(cells: Value, weights: dict[str, int]) -> Value:
    """The sum of the weights of the patterns that each cell matches."""
    found = cells.graph.stack([_matches(cells, pattern) for pattern in weights]).cast(np.float64)
    return (found * np.array([*weights.values()], np.float64)).then("ReduceSum", [1], keepdims=0)


def _matches(cells: Value, pattern: str) -> Value:
    return cells.matches(f"(?i){pattern}")
