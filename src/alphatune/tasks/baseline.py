"""A baseline: what the model that a member uses today predicts, as columns of the member's own file."""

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
Form = Literal["probability", "score", "decision", "value", "rank"]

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


class Conversion(Frozen):
    """How the numbers of one column become a model's outputs."""

    form: Form
    factor: float = 1.0
    offset: float = 0.0
    floor: float = 0.0
    """No probability is taken to be nearer than this to 0 or 1."""

    @property
    def undefined_metrics(self) -> tuple[str, ...]:
        return _UNDEFINED.get(self.form, ())

    def apply(self, values: Vector) -> Vector:
        if self.form == "probability":
            within = values.clip(self.floor, 1 - self.floor)
            values = np.log(within / (1 - within))
        return self.factor * values + self.offset


def form_of_shares(values: Vector) -> Conversion:
    """Numbers from 0 to 1 are probabilities, unless they are all 0 or 1."""
    margins = np.minimum(values, 1 - values)
    if not margins.any():
        return Conversion(form="decision", factor=2 * _CERTAIN, offset=-_CERTAIN, floor=_COARSEST)
    return Conversion(form="probability", floor=min(max(margins[margins > 0].min() / 2, 1e-12), _COARSEST))


def to_log_odds(values: Vector, truths: Vector) -> Conversion:
    """Recognise a probability, a decision or a score, whichever answer it points to. A truth may be NaN."""
    values, truths = values[~np.isnan(truths)], truths[~np.isnan(truths)]
    if not len(values):
        return Conversion(form="decision")
    spread, base = float(values.std()) or 1.0, (truths.sum() + 0.5) / (len(truths) + 1)
    standard = (values - values.mean()) / spread
    if ((values >= 0) & (values <= 1)).all():
        found = form_of_shares(values)
        evidence = (standard * (truths - base)).sum() / np.sqrt(len(truths) * base * (1 - base))
        is_reversed = evidence < 0 if abs(evidence) > _CLEAR else np.abs(values - truths).mean() > 0.6
        opposite = {"factor": -found.factor, "offset": -found.offset}
        return found.model_copy(update=opposite) if is_reversed else found
    if truths.min() == truths.max():
        return Conversion(form="score", factor=0.0, offset=np.log(base / (1 - base)))
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=100).fit(standard[:, None], truths)
    factor = fitted.coef_.item() / spread
    return Conversion(form="score", factor=factor, offset=fitted.intercept_.item() - factor * values.mean())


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
        _require_probabilities(columns, stated)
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


def _require_probabilities(columns: Mapping[str, Column], stated: Stated) -> None:
    problems = Problems()
    for column, values in zip(columns.values(), stated.values(), strict=True):
        for row in np.flatnonzero((values < 0) | (values > 1))[:1]:
            problems.add(
                f"{cell_at(column.tables, row, column.name)}, and the baseline of a class is a probability "
                "from 0 to 1."
            )
    problems.refuse()
