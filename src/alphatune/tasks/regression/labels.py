"""A label that is a number, or several such labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import statistics
from alphatune.data.columns import CLIP, Column
from alphatune.data.statistics import clip_outliers
from alphatune.data.table import cell_at
from alphatune.problems import Problems, each
from alphatune.schema import COMMON, LabelShape, Schema, fold
from alphatune.tasks.labels import LabelKind, Labels, bands_of, no_label_message, without_labels
from alphatune.terms import TaskTerms

_FEWEST_FOR_SHARE = 4 * COMMON
"""Among fewer rows, a share to the nearest tenth would be nearly a count."""


class RegressionLabels:
    def lacking(self, columns: Sequence[Column], task: TaskTerms) -> NDArray[Any]:
        return without_labels([column.without_codes() for column in columns], task)

    def read(self, columns: Sequence[Column], task: TaskTerms) -> Labels:
        if len(columns) == 1:
            numbers = Numbers.read(columns[0], task.clips_outliers)
            if task.has_log_link:
                _refuse_negative(columns[0], numbers.values)
            return numbers
        gaps = task.missing_labels == "skip"
        read = each(lambda column: Numbers.read(column, task.clips_outliers, gaps), columns)
        return SeveralNumbers(dict(zip(task.label_columns, read, strict=True)))


def _refuse_negative(column: Column, values: NDArray[Any]) -> None:
    problems = Problems()
    problems.add_rows(
        np.flatnonzero(values < 0),
        lambda row: (
            f"{cell_at(column.tables, row, column.name)}, and a count or an amount cannot be negative. "
            'Correct it, or set `task.distribution = "normal"`.'
        ),
    )
    problems.refuse()


@dataclass(frozen=True, eq=False)
class Numbers:
    name: str
    values: NDArray[Any]
    learnt: NDArray[Any]
    """The labels that training and validation use. Under robust scaling, outliers among them are clipped."""
    limit: float
    """The largest standardised label that training and validation use."""
    outliers: list[str]
    """The warnings about outliers."""

    @staticmethod
    def read(column: Column, robust: bool, gaps: bool = False) -> "Numbers":
        """With `gaps`, a missing label is NaN and not an error."""
        column.refuse_doubtful_codes()
        problems, column = Problems(), column.without_codes()
        if not gaps:
            problems.add_rows(np.flatnonzero(column.cells.missing), lambda row: no_label_message(column, row))
        problems.add_rows(
            np.flatnonzero(column.cells.worded),
            lambda row: (
                f"{cell_at(column.tables, row, column.name)}, which is not a usable number. "
                'Correct it, or set `task.kind = "classification"`.'
            ),
        )
        problems.refuse()
        values = column.values("number")
        warnings = column.outlier_warnings("number", robust)
        if not robust or column.cells.missing.all():
            return Numbers(column.name, values, values, np.inf, warnings)
        # A few exceptions to a constant are not disclosed, so the agreed scale makes no room for them.
        has_few_exceptions = np.count_nonzero(np.abs(values - np.nanmedian(values)) > 0) < COMMON
        limit = CLIP if has_few_exceptions else np.inf
        return Numbers(column.name, values, clip_outliers(values), limit, warnings)

    @property
    def strata(self) -> NDArray[Any]:
        """Bands of the label, at most ten, so that each split sees its whole range."""
        return bands_of(np.nan_to_num(self.values), min(10, 1 + len(self.values) // 20))

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return [self.values]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.values.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        trained = self.values[train][~np.isnan(self.values[train])]
        shape = LabelShape(
            has_negative=bool((self.values < 0).any()),
            is_whole=not (trained % 1).any(),
            zeros=round(float(np.mean(trained == 0)), 1) if len(trained) >= _FEWEST_FOR_SHARE else 0.0,
        )
        return {"target": statistics.moments(self.learnt[train]), "shapes": {self.name: shape}}

    def warnings(self) -> list[str]:
        return self.outliers

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        return self.standardised(schema.target_origin, schema.target_scale, rows, tested)

    def standardised(
        self, mean: float, scale: float, rows: NDArray[Any], tested: NDArray[Any]
    ) -> NDArray[Any]:
        """A test row keeps its label as written, so that no reported score is flattered."""
        written, learnt = ((values[rows] - mean) / scale for values in (self.values, self.learnt))
        return np.asarray(np.where(tested, written, learnt.clip(-self.limit, self.limit)), np.float32)


@dataclass(frozen=True, eq=False)
class SeveralNumbers:
    by_name: dict[str, Numbers]

    @property
    def strata(self) -> NDArray[Any]:
        return next(iter(self.by_name.values())).strata

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        return [label.values for label in self.by_name.values()]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(b"".join(label.digest for label in self.by_name.values())).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        each_label = {name: label.disclose(train) for name, label in self.by_name.items()}
        return {
            "targets": {name: own["target"] for name, own in each_label.items()},
            "shapes": {name: shape for own in each_label.values() for name, shape in own["shapes"].items()},
        }

    def warnings(self) -> list[str]:
        return [warning for label in self.by_name.values() for warning in label.outliers]

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        held = {fold(name): label for name, label in self.by_name.items()}
        columns = [held[fold(t.name)].standardised(t.mean, t.scale, rows, tested) for t in schema.labels]
        return np.stack(columns, axis=1)


LABELS: LabelKind = RegressionLabels()
