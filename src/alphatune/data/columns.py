"""One column of a table: its kind, its values, and its profile."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import categories, dates, identifiers, missing_codes, statistics
from alphatune.data.cells import MISSING, Cells, StatedCodes, as_written, spell
from alphatune.data.missing_codes import Codes, is_among, is_between
from alphatune.data.number_words import NO_VALUE, values_of_words
from alphatune.data.statistics import clip_outliers, find_outliers, witnesses
from alphatune.data.table import Table, cell_at, locate
from alphatune.errors import InputError
from alphatune.problems import Problems, first_rows
from alphatune.schema import COMMON, ColumnProfile, Feature, Notation, is_number
from alphatune.wording import quoted

CLIP = 20.0
"""Standardised values stop here, so that one outlier cannot make training diverge."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Cells
    tables: Sequence[Table]
    is_new: bool = False
    """Whether the rows are to be predicted. Then the schema says how they are read, and no row does."""
    _quantities: dict[str, NDArray[Any]] = field(default_factory=dict)
    _outliers: dict[str, NDArray[Any]] = field(default_factory=dict)
    _read: dict[Feature, NDArray[Any]] = field(default_factory=dict)

    @property
    def about(self) -> str:
        return f"{self.tables[0].origin}: column {quoted(self.tables[0].titles[self.name])}"

    def kind(self) -> str:
        """What most of the cells are."""
        return self._kind

    @cached_property
    def _kind(self) -> str:
        if len(self.cells.words) and self.cells.missing.all():
            return "empty"
        if (has_words := self.cells.has_words) and self._is_nested():
            return "nested"
        if has_words and dates.look_like_dates(self.cells):
            return "date"
        if named := identifiers.kind_by_title(self.tables[0].titles[self.name], self.cells):
            return named
        return "number" if self._is_mostly_numbers and not self.has_numeric_codes else "category"

    def _is_nested(self) -> bool:
        table, first = locate(self.tables, int(np.argmin(self.cells.missing)))
        return isinstance(table.frame[self.name].iloc[first], list | tuple | dict | np.ndarray | bytes)

    @cached_property
    def _is_mostly_numbers(self) -> bool:
        if not self.cells.has_words:
            return True
        numbers = np.count_nonzero(self.cells.codes < 0)
        return bool(numbers and np.count_nonzero(self.stray_words) <= numbers)

    @cached_property
    def has_numeric_codes(self) -> bool:
        """Whether the cells are mostly numbers that name things, as postcodes do."""
        if not self._is_mostly_numbers:
            return False
        strays = (
            self.cells.words[np.unique(self.cells.codes[self.stray_words])] if self.cells.has_words else []
        )
        return categories.are_codes(self.name, self.cells, list(strays), self.tables)

    @property
    def stray_words(self) -> NDArray[Any]:
        """A mask of the cells whose word has no meaning among numbers."""
        return np.asarray(np.isnan(self._numbers) & ~self._gaps(self.cells, "number"))

    @cached_property
    def _numbers(self) -> NDArray[Any]:
        return _with_number_words(self.cells)

    @staticmethod
    def _gaps(cells: Cells, kind: str) -> NDArray[Any]:
        gaps = MISSING | (NO_VALUE if kind == "number" else dates.NO_DATE)
        return cells.spread([word in gaps for word in cells.words], False).astype(bool)

    def values(self, kind: str) -> NDArray[Any]:
        """The plain numbers, codes included, or the days, with NaN where missing. A word is refused."""
        if kind == "date":
            return self.quantities(kind)
        self._refuse_unread(kind, self.cells.worded)
        return self.cells.numbers

    def quantities(self, kind: str) -> NDArray[Any]:
        """The numbers or days, NaN where a cell is missing or holds a certain code for that.

        A limit such as <0.5 is a number, and so is an infinity.
        """
        if kind not in self._quantities:
            values = self._days if kind == "date" else self._parsed(kind, self.cells)
            if certain := self.codes(kind).certain:
                is_code = np.isin(np.floor(values) if kind == "date" else values, certain)
                values = np.where(is_code, np.nan, values)
            self._quantities[kind] = values
        return self._quantities[kind]

    def codes(self, kind: str) -> Codes:
        """The codes for missing that the values show, apart from what the member's `missing` key settles."""
        infers = not (self.is_new or self.tables[0].rows_apart or self._stated.is_complete)
        if kind == "date":
            found = self._found_date_codes if infers else ()
            return Codes((*found, *missing_codes.days_among(self._stated.values)))
        if not infers:
            return Codes()
        return Codes(self._found_codes.certain) if self._stated.settles_doubts else self._found_codes

    def without_codes(self) -> "Column":
        """The column as a label of numbers is read, with an empty cell for each certain code."""
        return self.without([*NO_VALUE, *map(_spelt, self.codes("number").certain)])

    def without(self, values: Collection[str]) -> "Column":
        cells = self.cells.without(values)
        return self if cells is self.cells else Column(self.name, cells, self.tables, self.is_new)

    @cached_property
    def missing(self) -> NDArray[Any]:
        """A mask of the cells that are empty, or hold a certain code for that."""
        if self.kind() in ("number", "date"):
            with suppress(InputError, dates.DoubtfulDates):
                return np.asarray(np.isnan(self.quantities(self.kind())))
        return self.cells.missing

    @cached_property
    def _days(self) -> NDArray[Any]:
        return self._parsed("date", self.cells)

    @cached_property
    def _found_date_codes(self) -> tuple[float, ...]:
        return missing_codes.find_date_codes(self._days)

    @cached_property
    def _stated(self) -> StatedCodes:
        return StatedCodes.of(self.tables[0], self.name)

    @cached_property
    def _found_codes(self) -> Codes:
        return missing_codes.find_codes(self.cells.numbers)

    def _parsed(self, kind: str, cells: Cells, notation: Notation | None = None) -> NDArray[Any]:
        """The numbers or days as they are written. A cell that is neither, and is not missing, is refused."""
        if kind == "date":
            values = dates.read_days(cells, notation)
        else:
            values = self._numbers if cells is self.cells else _with_number_words(cells)
        if kind == "date" or cells.has_words or len(cells.unit) > 1:
            self._refuse_unread(kind, np.isnan(values) & ~self._gaps(cells, kind), notation)
        return values

    def _refuse_unread(self, kind: str, is_unread: NDArray[Any], notation: Notation | None = None) -> None:
        def fault(row: int) -> str:
            word = self.cells.words[self.cells.codes[row]] if self.cells.codes[row] >= 0 else ""
            if (order := self.cells.date_order or notation) and kind == "date" and dates.has_year_last(word):
                remedy = "Write it as 2024-01-31."
                if not self.cells.date_order:
                    remedy = "Add `--dates day-first` or `--dates month-first`, which in Python is `dates=`."
                if order.day_first == order.month_first:
                    return f"which does not show whether the day or the month comes first. {remedy}"
                first = "day" if order.day_first else "month"
                source = "`dates` says" if self.cells.date_order else "the members wrote it"
                return f"which is no date with the {first} first, as {source}. {remedy}"
            if self.is_new:
                return f"which is not a usable {kind}. Correct it or empty it, or give it as `missing`."
            return (
                f"which is not a usable {kind}. Correct it or empty it, add it to the member's `missing`, "
                "or list the column in `task.categorical` or `task.ignore`."
            )

        problems = Problems()
        problems.add_rows(
            np.flatnonzero(is_unread), lambda row: f"{cell_at(self.tables, row, self.name)}, {fault(row)}"
        )
        if len(self.cells.unit) > 1:
            problems.add(
                f"{self.about} mixes the units {' and '.join(self.cells.unit)}. Convert them to one."
            )
        problems.refuse()

    def refuse_doubtful_codes(self) -> None:
        """Refuse a number that may be a code for missing, until the member's `missing` key settles it."""
        codes = self.codes("number")
        if codes.doubtful:
            rows = np.count_nonzero(np.isin(self._numbers, codes.doubtful))
            raise InputError(
                f"{self.about} has {' and '.join(map(_spelt, codes.doubtful))} in {rows:,} rows, which may "
                "be a code for a missing value. If it is, set the member's "
                f"`{self.missing_key([*codes.certain, *codes.doubtful])}`. If it is real, set "
                f"`{self.missing_key(codes.certain)}`."
            )

    def missing_key(self, codes: Sequence[float] = ()) -> str:
        """The member's key under which the column has these codes, and those that it has stated."""
        stated = (text if is_number(text) else json.dumps(text) for text in sorted(self._stated.values))
        title = json.dumps(self.tables[0].titles[self.name], ensure_ascii=False)
        return f"missing = {{ {title} = [{', '.join([*stated, *map(_spelt, codes)])}] }}"

    def read_as(self, feature: Feature) -> NDArray[Any]:
        """The `quantities`, in which the model's codes for missing are NaN too. Callers share the array."""
        if (values := self._read.get(feature)) is None:
            values = self._read[feature] = self._without_agreed_codes(feature)
        return values

    def _without_agreed_codes(self, feature: Feature) -> NDArray[Any]:
        try:
            if self.is_new:
                cells = self.cells.without(feature.missing)
                values = self._parsed(feature.kind, cells, feature.notation)
                stated = missing_codes.days_among(self._stated.values) if feature.kind == "date" else []
                values = np.where(np.isin(np.floor(values), stated), np.nan, values) if stated else values
            else:
                values = self.quantities(feature.kind)
        except dates.DoubtfulDates as doubt:
            raise self.refusal_of(doubt) from None
        codes = missing_codes.agreed_codes(feature)
        if feature.kind == "date":
            days = np.floor(values)
            is_code = is_among(days, codes) | ~is_between(days, missing_codes.agreed_days(feature))
        else:
            is_code = is_among(values, codes)
            if feature.missing and not (self.is_new or self.tables[0].rows_apart):
                self._refuse_real_codes(values, is_code)
        return np.where(is_code, np.nan, values) if is_code.any() else values

    def _refuse_real_codes(self, values: NDArray[Any], is_code: NDArray[Any]) -> None:
        """Refuse another member's code for missing where it is a real value. A model reads it one way."""
        others = values[~is_code & np.isfinite(values)]
        for code, rows in zip(*np.unique(values[is_code], return_counts=True), strict=True):
            is_inside = (others < code).any() and (others > code).any()
            is_settled = self._stated.is_complete or code in self._found_codes.doubtful
            if rows >= COMMON and (is_inside or is_settled or not missing_codes.looks_like_code(code)):
                raise InputError(
                    f"{self.about} has {_spelt(code)} as a value in {rows:,} rows, and at another member "
                    "that is a code for a missing value. If it is one here too, set the member's "
                    f"`{self.missing_key([*self.codes('number').certain, code])}`. Otherwise the other "
                    "member must empty those cells, or say with its `missing` key that they are real."
                )

    def spellings(self) -> tuple[NDArray[Any], list[str]]:
        """Each cell as an index into a list of texts that keep their letter case."""
        return categories.spellings_of(self.name, self.cells, self.tables)

    def profile(
        self, train: NDArray[Any], groups: NDArray[Any] | None, declared: bool, robust: bool
    ) -> ColumnProfile:
        kind = "category" if declared else self.kind()
        has_missing = len(self.cells.words) > 0 and bool(np.count_nonzero(self.cells.missing[train]))
        found: dict[str, Any] = {"kind": kind, "has_missing": has_missing}
        if kind == "nested":
            return ColumnProfile(
                kind="unusable", reason="its cells hold lists or records; give each a column"
            )
        if kind in ("number", "category"):
            found["notation"] = Notation(decimal=self.cells.decimal, thousands=self.cells.thousands)
        if kind in ("number", "date"):
            try:
                found |= self._describe_quantities(kind, train, groups, robust)
            except dates.DoubtfulDates as doubt:
                if isinstance(doubt, dates.DoubtfulOrder) and not self.tables[0].rows_apart:
                    raise self.refusal_of(doubt) from None
                return ColumnProfile(kind="unusable", reason=f"{doubt}; write them as 2024-01-31")
        if kind == "category":
            found |= self._describe_categories(train, groups, declared)
        if found["kind"] in ("number", "date", "category", "empty"):
            found["missing"] = self._common_codes(kind, train, groups)
        return ColumnProfile(**found)

    def refusal_of(self, doubt: dates.DoubtfulDates) -> InputError:
        return InputError(f"{self.about} cannot be read: {doubt}. {doubt.remedy}")

    def _describe_quantities(
        self, kind: str, train: NDArray[Any], groups: NDArray[Any] | None, robust: bool
    ) -> dict[str, Any]:
        values = self.quantities(kind)
        finite = _finite(values)
        clipped = clip_outliers(finite, self._outlier_mask(kind))[train]
        owners = None if groups is None else groups[train]
        moments = statistics.moments(
            statistics.without_few_groups(clipped if robust else finite[train], owners)
        )
        found = {"moments": moments, "unit": self.cells.unit, "has_missing": np.isnan(values[train]).any()}
        if kind == "number":
            self.refuse_doubtful_codes()
            found["has_infinite"] = np.isinf(values[train]).any()
            found["has_real_codes"] = is_among(values[train], missing_codes.PLAIN_CODES).any()
            return found
        found["notation"] = dates.order_shown(self.cells)
        if moments and moments.variance:
            found |= {"period": statistics.period(clipped, owners), "cycles": statistics.cycles(clipped)}
        elif moments:
            found["period"] = moments.mean, moments.mean
        return found

    def _describe_categories(
        self, train: NDArray[Any], groups: NDArray[Any] | None, declared: bool
    ) -> dict[str, Any]:
        title, are_codes = self.tables[0].titles[self.name], not declared and self.has_numeric_codes
        found = categories.disclosed_values(title, self.cells, train, groups, declared or are_codes)
        if found.get("categories") and len(self.cells.words):
            found["spellings"] = categories.rival_spellings(*self.spellings(), train, groups)
        return found | {"has_numeric_codes": are_codes}

    def _common_codes(self, kind: str, train: NDArray[Any], groups: NDArray[Any] | None) -> tuple[str, ...]:
        """The codes for missing, stated or found, that enough rows hold for them to be disclosed."""
        common = set()
        if written := self.cells.unemptied:
            codes, texts = written.categories()
            held = witnesses(codes, len(texts), train[self.cells.missing[train]], groups)
            common |= {texts[code] for code in np.flatnonzero(held >= COMMON)} - MISSING
        if kind in ("number", "date") and (certain := self.codes(kind).certain):
            values = self._numbers if kind == "number" else np.floor(self._days)
            for code in certain:
                if witnesses((values == code).astype(int), 2, train, groups)[1] >= COMMON:
                    common.add(_spelt(code) if kind == "number" else str(np.datetime64(int(code), "D")))
        return tuple(sorted(common))

    def outlier_warnings(self, kind: str, robust: bool) -> list[str]:
        """Warnings that quote cells, and so are for the owner alone."""
        outliers = self._outlier_mask(kind)
        if not np.count_nonzero(outliers):
            return []
        effect = "" if robust else ' It sets the scale for every member, unless `task.scaling` is "robust".'
        return first_rows(
            np.flatnonzero(outliers),
            lambda row: (
                f"{cell_at(self.tables, row, self.name)}, which is far from the column's other values."
                f"{effect} If it is a mistake, correct it or empty it. If it is a code for no value, add it "
                "to the member's `missing`."
            ),
        )

    def misspelling_warnings(self, feature: Feature) -> list[str]:
        """Warnings of the words that are none of the feature's categories, but for their punctuation."""
        if feature.buckets:
            return []
        known = {_letters(category): category for category in feature.categories}
        meant = {word: known.get(_letters(word)) for word in {*self.cells.words} - {*feature.categories}}
        is_near = self.cells.spread([bool(meant.get(word)) for word in self.cells.words], False).astype(bool)
        return first_rows(
            np.flatnonzero(is_near & self.cells.worded),
            lambda row: (
                f"{cell_at(self.tables, row, self.name)}, which counts as an unknown value. If it means "
                f"{quoted(meant[self.cells.words[self.cells.codes[row]]])}, write it so."
            ),
        )

    def _outlier_mask(self, kind: str) -> NDArray[Any]:
        if kind not in self._outliers:
            self._outliers[kind] = find_outliers(_finite(self.quantities(kind)))
        return self._outliers[kind]


def _with_number_words(cells: Cells) -> NDArray[Any]:
    if not cells.has_words:
        return cells.numbers
    by_word = cells.spread(values_of_words(cells.words, "," if cells.decimal == "," else "."), np.nan)
    return np.where(cells.codes >= 0, by_word, cells.numbers)


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isinf(values), np.nan, values)


def _spelt(code: float) -> str:
    return spell(as_written(float(code)))


def _letters(word: str) -> str:
    """The word without spaces and punctuation. Signs stay where they may tell values apart, as in A+."""
    return re.sub(r"[\s_.,;:!'\"]|(?<=\w)-(?=\w)", "", word)


def read_weights(column: Column) -> NDArray[Any]:
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(~(column.without_codes().cells.numbers >= 0)),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, which is not a weight. "
            "Give every row a number that is neither negative nor a code for a missing value."
        ),
    )
    problems.refuse()
    return column.cells.numbers
