"""What each cell of a table means: a number, a word, or nothing."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alphatune.data.decimal_marks import agreed_values, customary_mark
from alphatune.data.numerals import EXACT, LARGEST, Numerals, matching
from alphatune.data.plain_numbers import plain_columns
from alphatune.data.table import Table, arrow_texts
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import Notation, fold
from alphatune.schema.notation import marks_in
from alphatune.schema.spelling import MISSING as MISSING

_SPELT = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?(e-[0-9]+)?")


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of one column. `codes` index the folded `words`, and are -1 where the cell is a number."""

    numbers: NDArray[Any]
    codes: NDArray[Any]
    words: NDArray[Any]
    unit: str = ""
    is_single_precision: bool = False
    decimal: str = ""
    """The decimal mark, if the member states it or its file shows it."""
    thousands: str = ""
    unemptied: "Cells | None" = None
    """The cells before `without` emptied some."""
    date_order: Notation | None = None
    """Whether the day or the month comes first, if the owner states it."""

    @staticmethod
    def join(parts: Sequence["Cells"]) -> "Cells":
        if len(parts) == 1:
            return parts[0]
        merged, words = pd.factorize(np.concatenate([part.words for part in parts]))
        starts = np.cumsum([0, *(len(part.words) for part in parts)])
        codes = [
            np.append(merged[start:], -1)[part.codes] for part, start in zip(parts, starts, strict=False)
        ]
        unit = "".join(sorted({sign for part in parts for sign in part.unit}))
        numbers, single = (
            np.concatenate([part.numbers for part in parts]),
            any(p.is_single_precision for p in parts),
        )
        marks = marks_in(part.decimal for part in parts), marks_in(part.thousands for part in parts)
        was_emptied = any(part.unemptied for part in parts)
        written = Cells.join([part.unemptied or part for part in parts]) if was_emptied else None
        return Cells(
            numbers, np.concatenate(codes), words, unit, single, *marks, written, parts[0].date_order
        )

    def without(self, values: Collection[str]) -> "Cells":
        """The same cells, in which those that hold one of these canonical texts are empty."""
        if not values:
            return self
        is_word = np.array([word in values for word in self.words], bool)
        is_number = np.isin(self.numbers, numbers_among(values))
        if not is_word.any() and not is_number.any():
            return self
        merged, words = pd.factorize(np.append(np.where(is_word, "", self.words), "").astype(object))
        codes = np.where(is_number, merged[-1], self.spread(merged[:-1], -1))
        numbers = np.where(is_number, np.nan, self.numbers)
        return replace(self, numbers=numbers, codes=codes, words=words, unemptied=self.unemptied or self)

    def spread(self, per_word: Any, otherwise: Any) -> NDArray[Any]:
        """An array with each cell's entry in `per_word`, and `otherwise` where the cell is a number."""
        values = np.append(per_word, otherwise)
        return values.take(self.codes) if len(self.words) else np.repeat(values, len(self.codes))

    @cached_property
    def missing(self) -> NDArray[Any]:
        if MISSING.issuperset(self.words):
            return np.asarray(self.codes >= 0)
        return self.spread([word in MISSING for word in self.words], False).astype(bool)

    @property
    def has_words(self) -> bool:
        """Whether any cell is neither a number nor missing."""
        return len(self.words) > 0 and not MISSING.issuperset(self.words) and bool(self.worded.any())

    @cached_property
    def worded(self) -> NDArray[Any]:
        return np.asarray((self.codes >= 0) & ~self.missing)

    def categories(self) -> tuple[NDArray[Any], list[str]]:
        """Each cell as an index into a list of texts, in which 1.0 and 1 are the same."""
        codes, numbers = pd.factorize(self.numbers)
        if self.is_single_precision:
            merged, numbers = pd.factorize(np.array([as_written(number) for number in numbers.tolist()]))
            codes = np.append(merged, -1)[codes]
        texts = [*self.words, *map(spell, numbers.tolist())]
        return np.where(self.codes >= 0, self.codes, codes + len(self.words)), texts


def spell(number: float) -> str:
    return str(int(number)) if number.is_integer() else repr(number)


def numbers_among(texts: Collection[str]) -> list[float]:
    """The numbers that canonical texts spell. A fraction is also given as 32 bits hold it."""
    numbers = [float(text) for text in texts if _SPELT.fullmatch(text)]
    return [*numbers, *(single for number in numbers if (single := float(np.float32(number))) % 1)]


@lru_cache(maxsize=2**16)
def canonical(text: str) -> str:
    """The text under which a value written in the market file meets the cells that hold it."""
    draft = _Draft.of(pd.Series([text], dtype=object))
    codes, texts = draft.cells(draft.numerals.values(".") if draft.numerals else None).categories()
    return texts[int(codes[0])]


@dataclass(frozen=True)
class StatedCodes:
    """What a member's `missing` key says about one column."""

    values: frozenset[str] = frozenset()
    """The canonical texts of the values that stand for a missing cell."""
    settles_doubts: bool = False
    """Whether a value that may be a code, and is not listed, is real."""
    is_complete: bool = False
    """Whether every value that is not listed is real."""

    @staticmethod
    def of(table: Table, name: str) -> "StatedCodes":
        if not isinstance(table.missing, Mapping):
            return StatedCodes(frozenset(map(canonical, table.missing or ())), table.missing == ())
        names = name, fold(table.own_titles.get(name, name))
        listed = [values for title, values in table.missing.items() if fold(title) in names]
        values = frozenset(canonical(value) for values in listed for value in values)
        return StatedCodes(values, bool(listed), bool(listed))


def check_stated_columns(table: Table) -> None:
    """Refuse a `missing` key that names a column which the table lacks."""
    known = {*table.titles, *map(fold, table.own_titles.values())}
    titles = table.missing if isinstance(table.missing, Mapping) else ()
    if absent := [title for title in titles if fold(title) not in known]:
        raise InputError(*(table.lacks(title, "which the member's `missing` names") for title in absent))


def read_cells(
    tables: Sequence[Table],
    names: Sequence[str],
    decimal: str | None,
    notations: Mapping[str, Notation] | None = None,
) -> dict[str, Cells]:
    """The named columns, with the rows of the tables in turn.

    A column with one of the `notations` is read as the members wrote it, unless `decimal` is given.
    """
    problems = Problems()
    agreed = {} if decimal else notations or {}
    parts = [_read_table(table, names, decimal, agreed, problems) for table in tables]
    problems.refuse()
    return {name: Cells.join([part[name] for part in parts]) for name in names}


def _read_table(
    table: Table,
    names: Sequence[str],
    decimal: str | None,
    agreed: Mapping[str, Notation],
    problems: Problems,
) -> dict[str, Cells]:
    simple = [name for name in names if name not in agreed or "," not in agreed[name].decimal]
    plain = {} if decimal == "," else plain_columns(table.arrow_columns(simple), len(table))
    drafts = {name: _Draft.of(table.frame[name]) for name in names if name not in plain}
    marks = {mark for draft in drafts.values() for mark in draft.marks}
    marks |= {"." for column in plain.values() if column.shows_point}
    common = decimal or (min(marks) if len(marks) == 1 else "")

    def settle(name: str) -> Cells:
        if column := plain.get(name):
            mark = "." if column.shows_point else common
            return Cells(column.numbers, column.codes, np.array(column.gaps, object), decimal=mark)
        draft = drafts.pop(name)
        numerals, texts = draft.numerals, draft.texts
        if numerals is None or texts is None:
            return draft.cells(None, common)
        shown = {decimal} if decimal else draft.marks or marks
        if name in agreed:
            values, is_doubtful = agreed_values(numerals, texts, agreed[name], shown, table.delimiter)
            mark = agreed[name].decimal_mark_of(",") or ""
        else:
            if not shown and numerals.ambiguous.any():
                shown = customary_mark(numerals, texts, table.delimiter)
            mark = min(shown) if len(shown) == 1 else ""
            values, is_doubtful = numerals.values(min(shown, default=".")), numerals.ambiguous & (not mark)
        owner = "" if name in agreed else "the member's "
        problems.add_rows(
            np.flatnonzero(np.append(is_doubtful, False)[draft.codes]),
            lambda row: (
                f"{table.cell(row, name)}, where the mark may be a decimal or stand between thousands. "
                f'Set {owner}`decimal` to "." or ",".'
            ),
        )
        return draft.cells(values, mark)

    cells = {name: settle(name).without(StatedCodes.of(table, name).values) for name in names}
    if not table.dates:
        return cells
    order = Notation.of_dates(table.dates)
    return {name: replace(column, date_order=order) for name, column in cells.items()}


@dataclass(frozen=True, eq=False)
class _Draft:
    """A column whose decimal mark is not yet known. Each distinct text is examined once."""

    typed: NDArray[Any]
    codes: NDArray[Any]
    texts: pa.Array | None = None
    numerals: Numerals | None = None
    is_single_precision: bool = False

    @staticmethod
    def of(column: "pd.Series[Any]") -> "_Draft":
        typed = typed_numbers(column)
        single = is_single_precision(column)
        rest = np.isnan(typed)
        codes = np.full(len(column), -1, np.int32)
        if not rest.any():
            return _Draft(typed, codes, None, None, single)
        distinct = as_text(column if rest.all() else column[rest]).dictionary_encode()
        # Before 3.1, pandas compares words only up to a NUL, so that one cell could stand for others.
        spelt = pc.replace_substring(distinct.dictionary, "\0", " ")
        codes[rest], texts = np.asarray(distinct.indices), _folded(spelt)
        return _Draft(typed, codes, texts, Numerals.read(texts), single)

    @property
    def marks(self) -> set[str]:
        return self.numerals.marks if self.numerals else set()

    def cells(self, values: NDArray[Any] | None, mark: str = "") -> Cells:
        """The cells, given the value of each text and the decimal mark."""
        single = self.is_single_precision
        if self.texts is None or self.numerals is None or values is None:
            return Cells(self.typed + 0.0, self.codes, np.array([], object), "", single, mark)
        # A float cannot tell long record numbers apart, so they stay words.
        is_word = ~(np.abs(values) <= LARGEST) | matching(self.texts, "[0-9]{16,}")
        word_codes = np.full(len(values) + 1, -1, np.int32)
        word_codes[:-1][is_word], words = pd.factorize(np.asarray(self.texts.filter(is_word), object))
        numbers = np.where(self.codes >= 0, np.where(is_word, np.nan, values)[self.codes], self.typed)
        other = {".": ",", ",": "."}.get(mark, "")
        is_grouped = other and matching(self.texts.filter(~is_word), f".*[{other}].*").any()
        thousands = other if is_grouped else ""
        return Cells(
            numbers + 0.0, word_codes[self.codes], words, self.numerals.unit, single, mark, thousands
        )


def as_text(column: "pd.Series[Any]") -> pa.Array:
    if column.dtype == object:
        column = column.map(_cell_text, na_action="ignore")
    return arrow_texts(column)


def _cell_text(cell: Any) -> str:
    data = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    return data.decode(errors="backslashreplace")


def _folded(texts: pa.Array) -> pa.Array:
    """`fold`, which is slow, is needed only beyond plain ASCII."""
    unusual = matching(texts, ".*([^ -~]|  ).*")
    folded = pa.array(map(fold, texts.filter(unusual).to_pylist()), texts.type)
    return pc.replace_with_mask(pc.ascii_lower(pc.ascii_trim_whitespace(texts)), unusual, folded)


def typed_numbers(column: "pd.Series[Any]") -> NDArray[Any]:
    """The column's numbers, with NaN for every other cell. A duration is its seconds."""
    dtype = column.dtype
    if dtype.kind in "iuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.abs(values) < (LARGEST if dtype.kind == "f" else EXACT), values, np.nan)
    if isinstance(dtype, pd.StringDtype) or dtype.kind in "bMU":
        return np.full(len(column), np.nan)
    if isinstance(dtype, pd.CategoricalDtype):
        return np.append(typed_numbers(dtype.categories.to_series()), np.nan)[column.cat.codes]
    return np.array([_number(cell) for cell in column], np.float64)


def is_single_precision(column: "pd.Series[Any]") -> bool:
    dtype = column.dtype.categories.dtype if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype
    return dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4


def as_written(number: float) -> float:
    """The shortest decimal that rounds to a 32-bit float, so that its 0.1 meets a text file's."""
    single = np.float32(number)
    return float(str(single)) if float(single) == number and not number.is_integer() else number


def _number(cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, bool | np.timedelta64) or not isinstance(
        cell, int | float | Decimal | np.integer | np.floating
    ):
        return np.nan
    if isinstance(cell, int):
        return float(cell) if abs(cell) < EXACT else np.nan
    value = cell if isinstance(cell, float) else float(str(cell))
    return value if abs(value) < (LARGEST if isinstance(cell, float | np.floating) else EXACT) else np.nan
