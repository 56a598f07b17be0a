"""A label that is one of several classes."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, canonical, spell
from alphatune.data.columns import Column
from alphatune.data.identity import digests_of_words
from alphatune.data.table import cell_at, locate
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import COMMON, MAX_CLASSES, Schema, fold, is_number, natural
from alphatune.tasks.classification import is_padded
from alphatune.tasks.labels import LabelKind, Labels, no_label_message
from alphatune.terms import TaskTerms
from alphatune.wording import listed, quoted

# "None" is a missing measurement, but a common grade of damage or of side effects.
NO_LABEL = MISSING - {"none", "nil", "missing"}
_FEW_CLASSES = 20


class ClassificationLabels:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        blanks = NO_LABEL - _covering(task.classes or {}).keys()
        cells = (columns[0] if task.classes else without_class_codes(columns[0])).cells
        return cells.spread([word in blanks for word in cells.words], False).astype(bool)

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        return Classes.read(columns[0] if task.classes else without_class_codes(columns[0]), task.classes)


@dataclass(frozen=True, eq=False)
class Classes:
    """`strata` index the `names`, which are in natural order."""

    strata: NDArray[Any]
    names: tuple[str, ...]
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The classes that are written as `01` or `+1`, which every member knows by the plain number."""

    @staticmethod
    def read(column: Column, declared: Mapping[str, Sequence[str]] | None) -> "Classes":
        codes, texts = column.cells.categories()
        class_of = _covering(declared) if declared else _found(column, codes, texts)
        names = sorted({class_of[text] for text in texts if text in class_of}, key=natural)
        index = {name: position for position, name in enumerate(names)}
        strata = np.array([index[class_of[text]] if text in class_of else -1 for text in texts])[codes]
        blank = np.array([text in NO_LABEL for text in texts])[codes]
        problems = Problems()
        problems.add_rows(np.flatnonzero((strata < 0) & blank), lambda row: no_label_message(column, row))
        problems.add_rows(
            np.flatnonzero((strata < 0) & ~blank),
            lambda row: (
                f"{cell_at(column.tables, row, column.name)}, which no class in `task.classes` covers. "
                "Correct it, or add it to a class."
            ),
        )
        problems.refuse()
        return Classes(strata, tuple(names), {} if declared else _padded(column, codes, texts))

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return [digests_of_words(self.names)[self.strata]]

    @property
    def digest(self) -> bytes:
        names = json.dumps([fold(name) for name in self.names]).encode()
        return hashlib.sha256(names + self.strata.astype(np.int64).tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        rows = np.bincount(self.strata[train], minlength=len(self.names)).tolist()
        counts = dict(zip(self.names, rows, strict=True))
        spellings = {name: text for name, text in self.spellings.items() if counts.get(name, 0) >= COMMON}
        return {"classes": counts, "class_spellings": spellings}

    def warnings(self) -> list[str]:
        return []

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        index = {fold(name): position for position, name in enumerate(schema.classes)}
        return np.asarray(np.array([index[fold(name)] for name in self.names], np.int64)[self.strata[rows]])


def without_class_codes(column: Column) -> Column:
    """The labels without -999, and without 99 or 999 among single digits. Any other number can be a class."""
    certain, numbers = column.codes("number").certain, column.cells.numbers
    others = numbers[~np.isin(numbers, certain) & ~np.isnan(numbers)]
    are_digits = len(others) > 0 and others.max() < 10
    return column.without([spell(code) for code in certain if code <= -99 or (code >= 99 and are_digits)])


def _covering(declared: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each raw label's class. A class also covers its own name, unless another class lists that."""
    covering: dict[str, str] = {}
    for name in sorted(declared):
        for label in map(canonical, declared[name]):
            if covering.setdefault(label, name) != name:
                both = listed(map(quoted, [covering[label], name]))
                raise InputError(
                    f"task.classes: the label {quoted(label)} is in both {both}. Keep it in one."
                )
    return {canonical(name): name for name in declared} | covering


def _found(column: Column, codes: NDArray[Any], texts: list[str]) -> dict[str, str]:
    """Each label as it is first spelt, so that predictions come back in the owner's own words."""
    count = len(set(texts) - NO_LABEL)
    if count > min(MAX_CLASSES, max(_FEW_CLASSES, len(codes) // 2)):
        raise InputError(
            f"{column.about} has {count:,} different labels in {len(codes):,} rows, too many to be classes "
            f"(at most {MAX_CLASSES:,}, with two rows each). Check `task.label`, set "
            '`task.kind = "regression"` for a quantity, or group them in `task.classes`.'
        )
    return {
        text: written if fold(written) == text else text
        for text, written in _first_written(column, codes, texts).items()
        if text not in NO_LABEL
    }


def _padded(column: Column, codes: NDArray[Any], texts: list[str]) -> dict[str, str]:
    return {
        text: written
        for text, written in _first_written(column, codes, texts).items()
        if is_number(text) and is_padded(written, text)
    }


def _first_written(column: Column, codes: NDArray[Any], texts: list[str]) -> dict[str, str]:
    written = {}
    for row, code in pd.Series(codes).drop_duplicates().items():
        table, position = locate(column.tables, int(str(row)))
        written[texts[code]] = " ".join(str(table.frame[column.name].iloc[position]).split())
    return written


LABELS: LabelKind = ClassificationLabels()
