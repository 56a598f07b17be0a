"""One column of a table: its kind, its profile, and its encoding as inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import dates, identifiers, statistics
from alphatune.data.cells import Cells, as_written, spell
from alphatune.data.statistics import clip_outliers, find_outliers
from alphatune.data.table import Table, cell_at, locate
from alphatune.errors import InputError
from alphatune.problems import Problems, first_rows
from alphatune.schema import DATE_CYCLES, MAX_CATEGORIES, ColumnProfile, Feature, is_number
from alphatune.wording import quoted

CLIP = 20.0
"""Standardised values stop here, so that one outlier cannot make training diverge."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: Cells
    tables: Sequence[Table]
    _outliers: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def about(self) -> str:
        return f"{self.tables[0].origin}: column {quoted(self.tables[0].titles[self.name])}"

    def kind(self) -> str:
        """What most of the cells are."""
        missing = np.count_nonzero(self.cells.missing) if len(self.cells.words) else 0
        if not (present := len(self.cells.codes) - missing):
            return "empty"
        if (has_words := self.cells.has_words) and self._is_nested():
            return "nested"
        if has_words and dates.look_like_dates(self.cells):
            return "date"
        if named := identifiers.kind_by_title(self.tables[0].titles[self.name], self.cells):
            return named
        return "number" if not has_words or 2 * self.cells.worded.sum() <= present else "category"

    def _is_nested(self) -> bool:
        table, first = locate(self.tables, int(np.argmin(self.cells.missing)))
        return isinstance(table.frame[self.name].iloc[first], list | tuple | dict | np.ndarray | bytes)

    def values(self, kind: str) -> NDArray[Any]:
        """Numbers or days, NaN where missing. A cell that is neither is refused."""
        if kind == "number" and not self.cells.has_words and len(self.cells.unit) <= 1:
            return self.cells.numbers
        values = self.cells.numbers if kind == "number" else dates.read_days(self.cells)
        problems = Problems()
        problems.add_rows(
            np.flatnonzero(np.isnan(values) & ~self.cells.missing),
            lambda row: (
                f"{cell_at(self.tables, row, self.name)}, which is not a usable {kind}. Correct it or "
                "empty it, or list the column in `task.categorical` or `task.ignore`."
            ),
        )
        if len(self.cells.unit) > 1:
            problems.add(
                f"{self.about} mixes the units {' and '.join(self.cells.unit)}. Convert them to one."
            )
        problems.refuse()
        return values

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
        if kind in ("number", "date"):
            try:
                values = self.values(kind)
            except dates.DoubtfulDates as doubt:
                return ColumnProfile(kind="unusable", reason=f"{doubt}; write them as 2024-01-31")
            moments = statistics.moments(
                (clip_outliers(values, self._outlier_mask(kind, values)) if robust else values)[train]
            )
            found |= {"moments": moments, "unit": self.cells.unit}
        if kind == "category":
            common, coverage = statistics.common_values(self.cells, train, groups)
            if declared and len(common) > MAX_CATEGORIES:
                raise InputError(
                    f"{self.about} has {len(common):,} categories, past the limit of {MAX_CATEGORIES:,}. "
                    "Merge some, or list it in `task.ignore`."
                )
            is_text = not declared and (coverage < 0.5 or len(common) > MAX_CATEGORIES)
            found |= {"kind": "text"} if is_text else {"categories": tuple(common)}
        return ColumnProfile(**found)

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
                f"{effect} If it is a mistake or a code for no value, correct it or empty it."
            ),
        )

    def misspelling_warnings(self, feature: Feature) -> list[str]:
        """Warnings of the words that are none of the feature's categories, but for their punctuation."""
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

    def _outlier_mask(self, kind: str, values: NDArray[Any] | None = None) -> NDArray[Any]:
        if kind not in self._outliers:
            self._outliers[kind] = find_outliers(self.values(kind) if values is None else values)
        return self._outliers[kind]

    def encode(self, feature: Feature, rows: NDArray[Any], out: NDArray[Any]) -> None:
        """`out` starts as zeros, so a missing number is the mean and a rare category has no slot."""
        if feature.flag_missing:
            out[:, -1] = self.cells.missing[rows]
        if feature.kind == "category":
            codes, texts = self.cells.categories()
            slot_of = {category: slot for slot, category in enumerate(feature.categories)}
            if self.cells.is_single_precision:  # A stored schema may spell these with all the float's digits.
                slot_of = {
                    spell(as_written(float(text))): slot for text, slot in slot_of.items() if is_number(text)
                } | slot_of
            slots = np.array([slot_of.get(text, -1) for text in texts])[codes[rows]]
            out[np.flatnonzero(slots >= 0), slots[slots >= 0]] = 1
            return
        try:
            values = self.values(feature.kind)[rows]
        except dates.DoubtfulDates as doubt:
            raise InputError(f"{self.about} cannot be read: {doubt}. Write them as 2024-01-31.") from None
        standard = ((values - feature.mean) / feature.scale).clip(-CLIP, CLIP).astype(out.dtype)
        standard[np.isnan(standard)] = 0
        out[:, 0] = standard
        if feature.ramps:
            knots = np.array(feature.knots)[:, None]
            ramps = (standard.astype(float) - knots[:-1]) / (knots[1:] - knots[:-1])
            out[:, 1 : len(knots)] = (ramps.clip(0, 1, out=ramps) - 0.5).T
        if feature.kind == "date":
            angles = 2 * np.pi * (values[:, None] / DATE_CYCLES % 1)
            out[:, 1 : 1 + 2 * len(DATE_CYCLES)] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))


def _letters(word: str) -> str:
    """The word without spaces and punctuation. Signs stay where they may tell values apart, as in A+."""
    return re.sub(r"[\s_.,;:!'\"]|(?<=\w)-(?=\w)", "", word)


def read_weights(column: Column) -> NDArray[Any]:
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(~(column.cells.numbers >= 0)),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, which is not a weight. "
            "Give every row a number that is not negative."
        ),
    )
    problems.refuse()
    return column.cells.numbers
