"""Finding the columns that give the label away, and so would flatter every score and misdirect the pay.

The tests ask for far more than a good predictor shows. Whether a column that settles the label is known
before it, only the members can say, so such a finding is in doubt unless something else confirms it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.columns import Column
from alphatune.data.roles import title_of, title_words
from alphatune.tasks.survival.events import events_beside
from alphatune.wording import quoted

_MOST_ROWS = 20_000
_FEW_VALUES = 20
_EVIDENCE = 15
"""How many exceptions there must have been room for, before their absence means anything."""
_EXCEPTIONS = 0.02
"""The share of those that may still occur, as slips of typing do."""
_MOST, _SOME = 0.6, 0.15
"""The share of a class that a mark must cover. The second is for a column that only a rare class fills."""
_HALF = 0.5
_SAME_NUMBER = 0.9999
_VOID = {"not applicable", "does not apply", "n.a.", "no claim", "alive", "open", "never"}
_GIVEN_BEFORE = {
    *("region", "country", "city", "town", "county", "district", "postcode", "zip"),
    *("sex", "gender", "age", "genotype", "gene", "blood", "species", "breed", "occupation", "industry"),
    *("brand", "make", "colour", "color", "shape", "material", "currency"),
}
"""Words for where a row is from and what it is about. Unlike a ward, no outcome changes these."""
_QUALIFIERS = {"code", "name", "id", "type", "group", "band", "home", "birth", "of", "patient", "customer"}
_OUTCOMES = {
    *("status", "outcome", "result", "final", "discharge", "discharged", "disposition", "decision"),
    *("verdict", "resolution", "cause", "reason", "closed", "after", "post", "death"),
}
_ENDS = {
    *(
        "dead",
        "died",
        "deceased",
        "expired",
        "alive",
        "survived",
        "morgue",
        "mortuary",
        "hospice",
        "recovered",
    ),
    *("default", "defaulted", "paid", "collections", "written", "cancelled", "canceled", "churned", "lapsed"),
    *("approved", "rejected", "declined", "denied", "fraud", "active", "inactive"),
}
"""Values that tell how a case ended, whatever their column is called."""


@dataclass(frozen=True)
class Leak:
    column: Column
    reason: str
    """It quotes no cell."""
    is_certain: bool
    other_remedy: str = ""

    @property
    def refusal(self) -> str:
        name = quoted(title_of(self.column))
        return (
            f"{self.column.about} {self.reason}, so scores and payments would rest on it. {self.other_remedy}"
            "If it is known only once the label is, add it to `task.ignore`. If it is known before, set "
            f"`keep = [{name}]` under [task]."
        )


def find_leaks(
    columns: Sequence[Column],
    labels: Sequence[Column],
    outcomes: Sequence[NDArray[Any]],
    texts: Sequence[Column] = (),
) -> list[Leak]:
    """`outcomes` has each label's values: unsigned numbers for classes, and floats for quantities.

    Of the `texts`, only the empty cells are looked at.
    """
    sample = slice(None, None, 1 + len(outcomes[0]) // _MOST_ROWS)
    tested = [_Label.of(label, values[sample]) for label, values in zip(labels, outcomes, strict=True)]
    found = (next((leak for label in tested for leak in label.leaks(c, sample)), None) for c in columns)
    leaks = {leak.column.name: leak for leak in found if leak and leak.column.kind() != "identifier"}
    for column in texts:
        for label in tested:
            for leak in label.leaks_by_gaps(column, column.cells.missing[sample]):
                leaks.setdefault(column.name, leak)
    if len(labels) == 1 and tested[0].numbers is not None:
        for column in events_beside(labels[0], columns):
            remedy = f'For such times, set `kind = "survival"` and `event = {quoted(title_of(column))}`. '
            leaks[column.name] = Leak(column, "seems to say which times are censored", False, remedy)
    return list(leaks.values())


@dataclass(frozen=True)
class _Label:
    column: Column
    numbers: NDArray[Any] | None
    classes: NDArray[Any] | None
    """A quantity has two classes if many rows share one value, as claims of nothing do."""

    @staticmethod
    def of(column: Column, values: NDArray[Any]) -> "_Label":
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        if values.dtype.kind == "u":
            return _Label(column, None, codes if 1 < len(counts) <= len(codes) / 5 else None)
        has_usual = 0.1 * len(codes) <= counts.max() < len(codes)
        return _Label(column, values, (codes != counts.argmax()).astype(int) if has_usual else None)

    def leaks(self, column: Column, sample: slice) -> Iterator[Leak]:
        cells, label = column.cells, quoted(title_of(self.column))
        missing = column.missing[sample]
        numbers = np.where(missing, np.nan, cells.numbers[sample])
        if self.numbers is not None and _are_one_number(numbers, self.numbers):
            yield Leak(column, f"restates the label {label}", self._is_echoed_by(column))
        if (classes := self.classes) is None:
            return
        is_settled = (
            self.numbers is None and _has_few_values(numbers, classes) and _settles(column, sample, classes)
        )
        is_settled = is_settled and (self._is_echoed_by(column) or not _is_given_before(column))
        if not (is_settled and classes.max() > 1):
            yield from self.leaks_by_gaps(column, missing)
        if is_settled:
            yield Leak(column, f"settles the label {label} by itself", self._is_echoed_by(column))
        if (is_zero := numbers == 0).any() and _settle(is_zero.astype(int), classes):
            yield Leak(column, f"is zero for just one outcome of {label}", self._is_echoed_by(column))
        if self._is_named_in(column) and classes.max() == 1 and _has_threshold(numbers, classes):
            yield Leak(column, f"restates the label {label}", is_certain=True)
        if classes.max() == 1 and _has_values_for_one_class(column, sample, numbers, classes):
            yield Leak(
                column, f"is zero or does not apply for all but one outcome of {label}", is_certain=False
            )

    def leaks_by_gaps(self, column: Column, missing: NDArray[Any]) -> Iterator[Leak]:
        if self.classes is not None and missing.any():
            label = quoted(title_of(self.column))
            for state, mark, least in (("filled", ~missing, _SOME), ("empty", missing, _MOST)):
                if _marks_a_class(mark, self.classes, least):
                    yield Leak(column, f"is {state} for only one outcome of {label}", is_certain=True)

    def _is_named_in(self, column: Column) -> bool:
        words = title_words(title_of(self.column))
        return len("".join(words)) > 2 and set(words) <= set(title_words(title_of(column)))

    def _is_echoed_by(self, column: Column) -> bool:
        """Whether the column has the label's name in its own, or the label's very values."""
        (ours, texts), (theirs, others) = self.column.cells.categories(), column.cells.categories()
        is_same = np.array(texts, object)[ours] == np.array(others, object)[theirs]
        return self._is_named_in(column) or bool(is_same.mean() > 1 - _EXCEPTIONS)


def _has_few_values(numbers: NDArray[Any], classes: NDArray[Any]) -> bool:
    most = min(max(_FEW_VALUES, int(classes.max()) + 2), 4 * _FEW_VALUES)
    return len(pd.unique(numbers[: 5 * _FEW_VALUES])) <= most


def _has_values_for_one_class(
    column: Column, sample: slice, numbers: NDArray[Any], classes: NDArray[Any]
) -> bool:
    """Whether a zero or a word stands in for an empty cell, and only one of two classes has others.

    A flag or a grade is not judged, since a symptom may well be seen in one class alone.
    """
    cells = column.cells
    is_void = (numbers == 0) | cells.missing[sample]
    if cells.has_words:
        is_void |= cells.spread([word in _VOID for word in cells.words], False).astype(bool)[sample]
    if max(is_void[classes == each].mean() for each in (0, 1)) < 1 - _EXCEPTIONS or not _marks_a_class(
        ~is_void, classes, _HALF
    ):
        return False
    values = len(np.unique(cells.categories()[0][sample][~is_void]))
    return values > _FEW_VALUES or not _OUTCOMES.isdisjoint(title_words(title_of(column)))


def _tells_outcomes(column: Column) -> bool:
    values = {word for value in column.cells.words[:_FEW_VALUES] for word in title_words(value)}
    return not (_OUTCOMES.isdisjoint(title_words(title_of(column))) and _ENDS.isdisjoint(values))


def _is_given_before(column: Column) -> bool:
    """Whether the title names an attribute and nothing else, and the values do not belie it."""
    words = set(title_words(title_of(column))) - _QUALIFIERS
    return bool(words) and words <= _GIVEN_BEFORE and not _tells_outcomes(column)


def _settles(column: Column, sample: slice, classes: NDArray[Any]) -> bool:
    """Whether the column's few values settle the label.

    Several values for each class may be a rule that the model is meant to learn, unless they are outcomes.
    """
    values = pd.factorize(column.cells.categories()[0][sample])[0]
    if values.max() >= max(_FEW_VALUES, classes.max() + 2) or not _settle(values, classes):
        return False
    by_class = (np.bincount(values[classes == each]) for each in range(classes.max() + 1))
    return _tells_outcomes(column) or any(n.max() >= (1 - _EXCEPTIONS) * n.sum() for n in by_class)


def _settle(values: NDArray[Any], classes: NDArray[Any]) -> bool:
    """Whether each value has one class, where guessing the commonest class would often be wrong."""
    width = classes.max() + 1
    counts = np.bincount(values * width + classes, minlength=(values.max() + 1) * width)
    right = counts.reshape(-1, width).max(axis=1)
    room = len(classes) - np.bincount(classes).max()
    return bool(room >= _EVIDENCE + len(right) and len(classes) - right.sum() <= _EXCEPTIONS * room)


def _marks_a_class(mark: NDArray[Any], classes: NDArray[Any], least: float) -> bool:
    """Whether the marked rows all have one class, and are a good part of it."""
    if mark.all() or not mark.any():
        return False
    is_class = classes == np.bincount(classes[mark]).argmax()
    room = min(mark.sum() * np.mean(~is_class[~mark]), np.sum(~is_class))
    covers = mark[is_class].mean() >= (least if is_class.mean() < 0.6 else _MOST)
    return bool(covers and room >= _EVIDENCE and np.sum(mark & ~is_class) <= _EXCEPTIONS * room)


def _has_threshold(numbers: NDArray[Any], classes: NDArray[Any]) -> bool:
    low, high = sorted((numbers[(classes == c) & ~np.isnan(numbers)] for c in (0, 1)), key=_middle)
    if min(len(low), len(high)) < _EVIDENCE:
        return False
    return bool(np.quantile(low, 1 - _EXCEPTIONS / 2) < np.quantile(high, _EXCEPTIONS / 2))


def _middle(numbers: NDArray[Any]) -> float:
    return float(np.median(numbers)) if len(numbers) else 0.0


def _are_one_number(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    """Whether one is the other on another scale, such as its logarithm, up to rounding."""
    known = np.isfinite(ours) & np.isfinite(theirs)
    pair = np.array([ours[known], theirs[known]])
    if known.sum() < 2 * _EVIDENCE or not pair.std(axis=1).all():
        return False
    if (linear := abs(np.corrcoef(pair)[0, 1])) < 0.2:
        return False
    ranked = abs(np.corrcoef(pd.DataFrame(pair.T).rank().to_numpy().T)[0, 1])
    return bool(ranked > _SAME_NUMBER or (linear > _SAME_NUMBER and ranked > 0.9))
