"""Finding the numbers and dates that stand for a missing value, such as -999 and 9999-12-31.

A value is a code only if it looks like one and the column's other values set it apart, by a gap or by being
far less frequent. So 99 is a code among scores of 0 to 10, and real among ages.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import numbers_among
from alphatune.schema import COMMON, Feature

_Verdict = Literal["certain", "doubtful", "real"]


def _in_both_precisions(codes: list[float]) -> NDArray[Any]:
    return np.unique([*codes, *(single for code in codes if (single := float(np.float32(code))) % 1)])


def _nines(digits: range) -> list[float]:
    return [float("9" * count + end) for count in digits for end in ("", ".9", ".99", ".999")]


PLAIN_CODES = _in_both_precisions(
    [*_nines(range(3, 13)), *(-code for code in _nines(range(2, 13))), -(2.0**15), -(2.0**31), 2.0**31 - 1]
)
"""The codes that are seldom anything else: 999, -99, their longer forms, and the limits of integers."""

_SURVEY_CODES = [
    float(digits)
    for count in range(2, 10)
    for digits in (*(digit * count for digit in "678"), *("9" * (count - 1) + last for last in "5678"))
]
_CODES = _in_both_precisions(
    [
        *PLAIN_CODES,
        *_nines(range(2, 3)),
        *(-code for code in _nines(range(1, 2))),
        *(sign * code for code in _SURVEY_CODES for sign in (1, -1)),
        *range(-8, 0),
        *(7.0, 8.0, 9.0, 2.0**15 - 1, 2.0**16 - 1),
    ]
)
_NEIGHBOURS = 10
_SELDOM_NONE = 8
"""A gap is no accident if so many rows would be expected in it."""
_FAR = 5.0
"""Any frequent value is in doubt if it is this many times as far from the others as their range is wide."""


def _day(text: str) -> float:
    return float((date.fromisoformat(text) - date(1970, 1, 1)).days)


FIRST_DAY, LAST_DAY = _day("0001-01-01"), _day("9999-12-31")
REAL_DAYS = (_day("1200-01-01"), _day("2800-01-01"))
"""A date outside these always stands for none."""
NO_DATES = np.array(
    [
        *(
            _day(f"{year}-01-01")
            for year in (1601, 1753, 1800, 1900, 1901, 1904, 1960, 1970, 2099, 2100, 2200)
        ),
        *(_day(f"{year}-12-31") for year in (1840, 1899, 1969, 2049, 2050, 2099, 2100, 2199, 2500)),
        *map(_day, ("1582-10-14", "1677-09-21", "1899-12-30", "2038-01-19", "2079-06-06", "2262-04-11")),
    ]
)
"""The days at which databases and spreadsheets start or stop counting, and others often written for none."""
YEAR = 366.0


@dataclass(frozen=True)
class Codes:
    """The values of one column that stand for a missing cell, and those that may."""

    certain: tuple[float, ...] = ()
    doubtful: tuple[float, ...] = ()


def find_codes(values: NDArray[Any]) -> Codes:
    """The codes among the numbers. NaN and infinities are passed over."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    looks, plain = is_among(distinct, _CODES), is_among(distinct, PLAIN_CODES)
    if plain.all():
        return Codes(tuple(distinct.tolist()))
    if not (looks[0] or looks[-1] or plain.any()):
        return Codes(doubtful=tuple(distinct[_far_ends(distinct, counts, 0, len(distinct) - 1)].tolist()))
    verdicts = _verdicts(distinct, counts, looks, plain)
    certain, doubtful = (
        tuple(float(distinct[index]) for index in sorted(verdicts) if verdicts[index] == verdict)
        for verdict in ("certain", "doubtful")
    )
    return Codes(certain, doubtful)


def find_date_codes(days: NDArray[Any]) -> tuple[float, ...]:
    """The whole days that stand for no date, among days since 1970."""
    distinct, counts = np.unique(np.floor(days[~np.isnan(days)]), return_counts=True)
    is_code, looks = ~is_between(distinct, REAL_DAYS), np.isin(distinct, NO_DATES)
    others = distinct[~is_code & ~looks]
    if len(others):
        # Dates that give only a year or a month are as far from each other as from the end of their range.
        margin = max(YEAR, 2 * float(np.median(np.diff(others)))) if len(others) > 1 else YEAR
        is_code |= looks & ~is_between(distinct, (others[0] - margin, others[-1] + margin))
    for index in np.flatnonzero(looks & ~is_code).tolist():
        alike = (
            np.abs((distinct - distinct[index] + 2) % 365.2425 - 2) < 2
        )  # New Year often stands for a year.
        alike[index] = False
        is_code[index] = _is_heap(counts, index) and counts[index] > 5 * counts[alike].max(initial=0)
    rest = np.flatnonzero(~is_code)
    for end, inner in ((0, rest[1:]), (-1, rest[:-1])) if len(rest) > _NEIGHBOURS else ():
        gap = np.abs(distinct[inner] - distinct[rest[end]]).min()
        is_code[rest[end]] = counts[rest[end]] >= COMMON and gap > max(50 * YEAR, np.ptp(distinct[inner]))
    return tuple(distinct[is_code].tolist())


def agreed_codes(feature: Feature) -> NDArray[Any]:
    """The numbers or the whole days that a model reads as missing in one column, in order."""
    if feature.kind == "date":
        listed, usual = days_among(feature.missing), NO_DATES
    else:
        listed, usual = numbers_among(feature.missing), PLAIN_CODES
    beyond = usual[~is_between(usual, feature.codes_beyond)] if feature.codes_beyond else usual[:0]
    return np.sort(np.concatenate([listed, beyond]))


def agreed_days(feature: Feature) -> tuple[float, float]:
    """The bounds beyond which a model reads any date as missing."""
    low, high = feature.codes_beyond or (-np.inf, np.inf)
    return min(low, REAL_DAYS[0]), max(high, REAL_DAYS[1])


def days_among(texts: Collection[str]) -> list[float]:
    """The days of those texts that are dates such as 1900-01-01."""
    dates = [text for text in texts if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text)]
    days = []
    for text in dates:
        with suppress(ValueError):
            days.append(_day(text))
    return days


def is_among(values: NDArray[Any], codes: NDArray[Any]) -> NDArray[Any]:
    """A mask of the values that are among the sorted codes. On short columns, `np.isin` is much slower."""
    if not len(codes):
        return np.zeros(len(values), bool)
    return np.asarray(codes.take(codes.searchsorted(values), mode="clip") == values)


def is_between(values: NDArray[Any], bounds: tuple[float, float]) -> NDArray[Any]:
    return np.asarray((values >= bounds[0]) & (values <= bounds[1]))


def looks_like_code(value: float) -> bool:
    return value in _CODES


def _verdicts(
    distinct: NDArray[Any], counts: NDArray[Any], looks: NDArray[Any], plain: NDArray[Any]
) -> dict[int, _Verdict]:
    """The verdicts by index. The values at each end are judged from the inside out."""
    inner = np.flatnonzero(~looks if not looks.all() else ~plain)
    low, high = int(inner[0]), int(inner[-1])
    verdicts: dict[int, _Verdict] = {}
    amounts = distinct[low : high + 1] if low < high else distinct[:0]
    are_prices = len(amounts) and np.mean(np.floor(amounts) % 10 == 9) + np.mean(amounts % 1 > 0.94) > 0.6
    for index in range(high + 1, len(distinct)):
        if index > high + 1:
            verdicts[index] = verdicts[index - 1]
        elif not are_prices and (verdict := _above(distinct, counts, low, index)) != "real":
            verdicts[index] = verdict
        else:
            high = index
    for index in range(low - 1, -1, -1):
        if index < low - 1:
            verdicts[index] = verdicts[index + 1]
        elif (verdict := _below(distinct, counts, index, high)) != "real":
            verdicts[index] = verdict
        else:
            low = index
    for index in (low + np.flatnonzero(plain[low : high + 1])).tolist():
        if low < index < high and not are_prices and _is_heap(counts, index):
            verdicts[index] = "certain" if distinct[index] < 0 else "doubtful"
    return verdicts | dict.fromkeys(_far_ends(distinct, counts, low, high), "doubtful")


def _far_ends(distinct: NDArray[Any], counts: NDArray[Any], low: int, high: int) -> list[int]:
    """Those of two indices whose value is frequent and far from all between them, whatever it looks like."""
    ends = ((low, low + 1, high), (high, high - 1, low)) if high - low > _NEIGHBOURS else ()
    return [
        end
        for end, near, far in ends
        if counts[end] >= COMMON
        and abs(distinct[end] - distinct[near]) > _FAR * abs(distinct[far] - distinct[near])
        and not (distinct[end] == 0 and 2 * counts[end] > counts.sum())
    ]


def _above(distinct: NDArray[Any], counts: NDArray[Any], low: int, index: int) -> _Verdict:
    """The verdict on a value that looks like a code and lies next above those from `low` on."""
    value, others = distinct[index], distinct[low:index]
    gap, width = value - others[-1], np.ptp(others) or max(abs(others[0]), 1)
    count = counts[index:].max()
    is_apart = gap >= 3 * np.diff(others).max(initial=0)
    if value < 0 or (value < 10 and not (is_apart and 9 in distinct[index:])):
        return "real"
    if value in PLAIN_CODES:
        if gap > width:
            return "certain"
        return "doubtful" if gap > width / 10 and _is_heap(counts, index) else "real"
    if len(others) < 2 or count < (COMMON if value < 10 else 2):
        return "real"
    if gap >= 3 * width:
        return "certain"
    is_frequent = count >= max(COMMON, counts.sum() / 100)
    is_far = gap > width / (4 if _is_heap(counts, index) else 1.5)
    return "doubtful" if is_apart and is_frequent and is_far else "real"


def _below(distinct: NDArray[Any], counts: NDArray[Any], index: int, high: int) -> _Verdict:
    """The verdict on a value that looks like a code and lies next below those up to `high`."""
    value, others = distinct[index], distinct[index + 1 : high + 1]
    gap, width = others[0] - value, np.ptp(others) or max(abs(others[0]), 1)
    count = counts[: index + 1].max()
    if value > 0:
        return "real"
    if value in PLAIN_CODES:
        return "certain" if others[0] >= 0 or gap > width or _is_heap(counts, index) else "real"
    if len(others) < 2:
        return "real"
    step = np.median(np.diff(others[:_NEIGHBOURS]))
    if gap > 3 * width and (others[0] >= 0 or count >= 2):
        return "certain"
    if others[0] < 0:
        is_apart = gap > max(3 * step, width / 4) and _is_heap(counts, index)
        return "doubtful" if is_apart else "real"
    near = counts[index + 1 : high + 1][:_NEIGHBOURS].mean()
    if gap > 3 * step and count >= 3 and near * (gap / step - 1) >= _SELDOM_NONE:
        return "certain"
    # A scale that runs as far below zero as above it, or in even steps, has no code.
    skips_zero = others[0] > 0 and gap != step and others[-1] > -2 * distinct[distinct > -10][0]
    skips_zero &= (count + near) / 2 >= _SELDOM_NONE
    is_heap = len(others) >= 2 * _NEIGHBOURS and _is_heap(counts, index)
    return "certain" if count >= COMMON and (skips_zero or is_heap) else "real"


def _is_heap(counts: NDArray[Any], index: int) -> bool:
    """Whether many rows hold the value, and several times as many as hold its neighbours."""
    if counts[index] < max(COMMON, counts.sum() / 100):
        return False
    near = np.r_[counts[max(0, index - _NEIGHBOURS) : index], counts[index + 1 : index + 1 + _NEIGHBOURS]]
    return bool(len(near) and counts[index] > 3 * np.quantile(near, 0.75))
