"""A baseline: what the model that a member uses today predicts, as columns of the member's own file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import canonical
from alphatune.data.columns import Column
from alphatune.data.table import cell_at
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.mechanism.vectors import Vector
from alphatune.problems import Problems, each
from alphatune.schema import NO, YES, fold
from alphatune.tasks import KINDS
from alphatune.terms import TaskTerms
from alphatune.wording import listed, quoted

Stated = dict[str, Vector]
"""A baseline's numbers by the folded class or label, or under "" for a lone column. An empty cell is NaN."""
Form = Literal["probability", "percentage", "score", "ratio", "decision", "value", "rank"]

_UNDEFINED: Mapping[Form, tuple[str, ...]] = {
    "decision": ("loss", "calibration_error", "auc", "average_precision"),
    "rank": ("loss",),
}
_CERTAIN = 10.0
"""The log-odds that stand for a decision."""
_COARSEST = 0.005
"""A probability of 0 was rounded, from at most this."""
_CLEAR = 2.0
"""A correlation shows which way a column points once it is so many standard errors from zero."""
_MISFIT = 4.0
"""The plainest reading of a column stands, unless another has a log-likelihood that is so much higher."""


class Conversion(Frozen):
    """How the numbers of one column become a model's outputs."""

    form: Form
    factor: float = 1.0
    offset: float = 0.0
    floor: float = 0.0
    """No probability is taken to be nearer than this to 0 or 1, and no ratio to be lower."""

    @property
    def undefined_metrics(self) -> tuple[str, ...]:
        return _UNDEFINED.get(self.form, ())

    @property
    def is_fitted(self) -> bool:
        return self.form in ("score", "ratio")

    def reads(self, values: Vector) -> bool:
        """Whether the numbers of another file are still of this form."""
        if self.form in ("probability", "decision"):
            return _are_within(values, 1) and not (self.form == "decision" and (values % 1).any())
        if self.form == "percentage":
            return _are_within(values, 100) and not _are_within(values, 1)
        return not (self.is_fitted and _are_within(values, 1))

    def apply(self, values: Vector) -> Vector:
        if self.form in ("probability", "percentage"):
            within = (values / (100 if self.form == "percentage" else 1)).clip(self.floor, 1 - self.floor)
            values = np.log(within / (1 - within))
        elif self.form == "ratio":
            values = np.log(values.clip(min=self.floor))
        return self.factor * values + self.offset


def form_of_shares(values: Vector) -> Conversion:
    """Numbers from 0 to 1 are probabilities, unless they are all 0 or 1."""
    margins = np.minimum(values, 1 - values)
    if not margins.any():
        return Conversion(form="decision", factor=2 * _CERTAIN, offset=-_CERTAIN, floor=_COARSEST)
    return Conversion(form="probability", floor=min(max(margins[margins > 0].min() / 2, 1e-12), _COARSEST))


def to_log_odds(values: Vector, truths: Vector) -> Conversion:
    """Recognise a probability, a decision or a score, whichever answer it points to. A truth may be NaN.

    A score is read on the scale that suits it best, since a wrong one would flatter every other model.
    """
    values, truths = values[~np.isnan(truths)], truths[~np.isnan(truths)]
    if not len(values):
        return Conversion(form="decision")
    if _are_within(values, 1):
        return _as_shares(values, truths)

    tried = [_fitted(Conversion(form="score"), values, truths)]
    if values.min() >= 0:
        tried.append(_fitted(Conversion(form="ratio", floor=values[values > 0].min() / 2), values, truths))
    if _are_within(values, 100) and (shares := _as_shares(values / 100, truths)).form == "probability":
        tried.insert(0, shares.model_copy(update={"form": "percentage"}))
    losses = [np.logaddexp(0, (1 - 2 * truths) * each.apply(values)).sum() for each in tried]
    return next(each for each, loss in zip(tried, losses, strict=True) if loss <= min(losses) + _MISFIT)


def _are_within(values: Vector, most: float) -> bool:
    return bool(((values >= 0) & (values <= most)).all())


def _base_rate(truths: Vector) -> float:
    return float(truths.sum() + 0.5) / (len(truths) + 1)


def _as_shares(values: Vector, truths: Vector) -> Conversion:
    """The shares are those of the other answer if they point away from the truths."""
    found, base = form_of_shares(values), _base_rate(truths)
    standard = (values - values.mean()) / (float(values.std()) or 1.0)
    evidence = (standard * (truths - base)).sum() / np.sqrt(len(truths) * base * (1 - base))
    is_reversed = evidence < 0 if abs(evidence) > _CLEAR else np.abs(values - truths).mean() > 0.6
    opposite = {"factor": -found.factor, "offset": -found.offset}
    return found.model_copy(update=opposite) if is_reversed else found


def _fitted(scale: Conversion, values: Vector, truths: Vector) -> Conversion:
    """A logistic regression of the truths on the values, taken on this scale."""
    if truths.min() == truths.max():
        base = _base_rate(truths)
        return scale.model_copy(update={"factor": 0.0, "offset": math.log(base / (1 - base))})
    from sklearn.linear_model import LogisticRegression

    scaled = scale.apply(values)
    mean, spread = float(scaled.mean()), float(scaled.std()) or 1.0
    fitted = LogisticRegression(C=100).fit((scaled[:, None] - mean) / spread, truths)
    factor = fitted.coef_.item() / spread
    return scale.model_copy(update={"factor": factor, "offset": fitted.intercept_.item() - factor * mean})


def read_baseline(
    columns: Mapping[str, Column], task: TaskTerms, classes: Sequence[str], exposures: Vector | None
) -> Stated:
    """`columns` are by class or label, or a lone one under "". An expected count becomes a rate."""
    lone, first = columns.get(""), next(iter(columns.values()))
    is_classes = KINDS[task.kind].has_classes
    wanted = classes if is_classes else task.label_columns[: 1 if task.event else None]
    if lone and is_classes and (named := _named_classes(lone, task, classes)):
        return named
    if lone and len(wanted) > 1 + is_classes:
        holds = "holds other values than the classes" if is_classes else "is one column for several labels"
        pairs = ", ".join(f'"{name}" = "COLUMN"' for name in wanted[:2])
        raise InputError(
            f"{lone.about} is the baseline, and {holds}. Name a column for each of "
            f"{listed(map(quoted, wanted))}, as in `baseline = {{ {pairs} }}`."
        )
    stated = dict(zip(map(fold, columns), each(_numbers, columns.values()), strict=True))
    if not lone and (lacking := [name for name in wanted if fold(name) not in stated]):
        raise InputError(
            f"{first.tables[0].origin}: `baseline` names no column for {listed(map(quoted, lacking))}."
        )
    if not lone and is_classes:
        stated = _as_probabilities(columns, stated)
    elif not lone and len(wanted) == 1:
        stated = {"": stated[fold(wanted[0])]}
    return stated if exposures is None else {"": stated[""] / exposures}


def is_filled(stated: Stated) -> NDArray[Any]:
    """A mask of the rows for which the baseline has a prediction."""
    return np.asarray(~np.isnan([*stated.values()]).any(axis=0))


def of_rows(stated: Stated, rows: NDArray[Any]) -> Stated:
    return {name: values[rows] for name, values in stated.items()}


def _named_classes(column: Column, task: TaskTerms, classes: Sequence[str]) -> Stated | None:
    """A column of predicted classes, as a 0 or a 1 for each class. It is None if any cell is no class."""
    class_of = {canonical(name): fold(name) for name in (*classes, *(task.classes or {}))}
    class_of |= {
        canonical(raw): fold(name) for name, labels in (task.classes or {}).items() for raw in labels
    }
    codes, texts = column.cells.categories()
    said = np.array([class_of.get(text, "") for text in texts])[codes]
    is_empty = column.cells.missing & (said == "")
    if is_empty.all() or ((said == "") & ~is_empty).any():
        return None
    return {name: np.where(is_empty, np.nan, said == name) for name in dict.fromkeys(class_of.values())}


def _numbers(column: Column) -> Vector:
    """A yes is 1 and a no is 0."""
    cells, problems = column.cells, Problems()
    answers = [1.0 if word in YES else 0.0 if word in NO else np.nan for word in cells.words]
    values = np.where(cells.worded, cells.spread(answers, np.nan), cells.numbers)
    problems.add_rows(
        np.flatnonzero(~np.isfinite(values) & ~cells.missing),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, which is no prediction that a baseline can make. "
            "Give a number, or one of the classes."
        ),
    )
    problems.refuse()
    return np.where(
        np.isin(values, [code for code in column.codes("number").certain if code < 0]), np.nan, values
    )


def _as_probabilities(columns: Mapping[str, Column], stated: Stated) -> Stated:
    """The classes' numbers are percentages if they add up to 100, but for rounding."""
    problems, totals = Problems(), np.sum([*stated.values()], axis=0)[is_filled(stated)]
    if np.allclose(totals, 100, atol=len(stated) / 2):
        stated = {name: values / 100 for name, values in stated.items()}
    for column, values in zip(columns.values(), stated.values(), strict=True):
        for row in np.flatnonzero((values < 0) | (values > 1))[:1]:
            problems.add(
                f"{cell_at(column.tables, row, column.name)}, and the baseline of a class is a probability "
                "from 0 to 1."
            )
    problems.refuse()
    return stated
