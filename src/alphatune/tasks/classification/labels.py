"""A label that is one of several classes."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, canonical, spell
from alphatune.data.columns import Column
from alphatune.data.identity import digests_of
from alphatune.data.table import cell_at, locate
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import COMMON, MAX_CLASSES, Schema, fold, is_number, natural
from alphatune.schema.spelling import class_finder, is_genotype
from alphatune.tasks.classification import is_padded
from alphatune.tasks.labels import LabelKind, Labels, no_label_message
from alphatune.terms import TaskTerms
from alphatune.wording import listed, quoted

# "None" is a missing measurement, but a common grade of damage or of side effects.
NO_LABEL = MISSING - {"none", "nil", "missing"}
_FEW_CLASSES = 20
_AN_ALPHABET = 10
"""Where so many letters are written in both cases, the case is meant."""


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
        codes, texts = _labels(column, _cased_in(declared) if declared else _may_be_cased(column))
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
        sharing = Counter(map(fold, self.names))
        words = (name if is_genotype(name) or sharing[fold(name)] > 1 else fold(name) for name in self.names)
        return [digests_of(word.encode(errors="replace") for word in words)[self.strata]]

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
        indices = np.array([*map(class_finder(schema.classes), self.names)], np.int64)
        return np.asarray(indices[self.strata[rows]])


def without_class_codes(column: Column) -> Column:
    """The labels without -999, and without 99 or 999 among single digits. Any other number can be a class."""
    certain, numbers = column.codes("number").certain, column.cells.numbers
    others = numbers[~np.isin(numbers, certain) & ~np.isnan(numbers)]
    are_digits = len(others) > 0 and others.max() < 10
    return column.without([spell(code) for code in certain if code <= -99 or (code >= 99 and are_digits)])


def _labels(column: Column, cased: Set[str]) -> tuple[NDArray[Any], list[str]]:
    """Each cell as an index into a list of canonical texts. The words in `cased` keep their letter case."""
    codes, texts = column.cells.categories()
    if not (is_cased := np.array([text in cased for text in texts])).any():
        return codes, texts
    own, written = column.spellings()
    by_row = np.where(is_cased[codes], np.array(written, object)[own], np.array(texts, object)[codes])
    codes, distinct = pd.factorize(by_row)
    return codes, distinct.tolist()


def _may_be_cased(column: Column) -> set[str]:
    """The labels whose spellings a member keeps apart, so that the agreement can tell if they are one."""
    letters = {word for word in column.cells.words if len(word) == 1 and word.isalpha()}
    if (
        len(letters) < _AN_ALPHABET
        or len(_labels(column, letters)[1]) < len(column.cells.words) + _AN_ALPHABET
    ):
        letters = set()
    return letters | set(filter(is_genotype, column.cells.words))


def _cased_in(declared: Mapping[str, Sequence[str]]) -> set[str]:
    """The canonical labels that `task.classes` gives to different classes by their letter case."""
    claims = defaultdict(set)
    for name, labels in declared.items():
        for label in (name, *labels):
            if label.casefold() == canonical(label):
                claims[canonical(label)].add((label, name))
    return {
        word for word, pairs in claims.items() if min(len(set(each)) for each in zip(*pairs, strict=True)) > 1
    }


def _covering(declared: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Each raw label's class. A class also covers its own name, unless another class lists that."""
    covering, cased = dict[str, str](), _cased_in(declared)

    def raw(label: str) -> str:
        return label if canonical(label) in cased else canonical(label)

    for name in sorted(declared):
        for label in map(raw, declared[name]):
            if covering.setdefault(label, name) != name:
                both = listed(map(quoted, [covering[label], name]))
                raise InputError(
                    f"task.classes: the label {quoted(label)} is in both {both}. Keep it in one."
                )
    return {raw(name): name for name in declared} | covering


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
