"""The exposure of a row, such as the years for which a policy ran.

A row's target is its label per unit of exposure, and it weighs as much as its exposure. For a count, that is
the same loss as one with the exposure's logarithm as an offset.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data import statistics
from alphatune.data.columns import Column
from alphatune.data.table import cell_at
from alphatune.errors import InputError
from alphatune.problems import Problems
from alphatune.schema import ColumnProfile, Notation, Schema
from alphatune.tasks.labels import Labels, WeightedLabels
from alphatune.tasks.regression.labels import Numbers


def read_exposures(column: Column) -> NDArray[Any]:
    """A row to be predicted may have an exposure of 0, and then nothing is expected of it."""
    column.refuse_doubtful_codes()
    problems, numbers = Problems(), column.without_codes().cells.numbers
    is_usable = np.isfinite(numbers) & (numbers >= 0 if column.is_new else numbers > 0)
    remedy = (
        "Give a number that is not negative, or leave the whole column out to predict rates."
        if column.is_new
        else "Give a number above 0, such as the years for which a policy ran, or remove the row."
    )
    problems.add_rows(
        np.flatnonzero(~is_usable),
        lambda row: f"{cell_at(column.tables, row, column.name)}, which is not an exposure. {remedy}",
    )
    problems.refuse()
    return column.values("number")


@dataclass(frozen=True, eq=False)
class Rates:
    totals: Numbers
    exposures: NDArray[Any]
    notation: Notation

    @property
    def strata(self) -> NDArray[Any]:
        return self.totals.strata

    @property
    def outcomes(self) -> list[NDArray[Any]]:
        """Rows that differ only in their exposure are not copies of each other."""
        return [self.totals.values, self.exposures]

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.totals.digest + self.exposures.tobytes()).digest()

    def disclose(self, train: NDArray[Any]) -> dict[str, Any]:
        moments = statistics.moments(self.exposures[train])
        view = ColumnProfile(kind="number", moments=moments, notation=self.notation)
        return self.totals.disclose(train) | {"exposure": view}

    def warnings(self) -> list[str]:
        return self.totals.warnings()

    def targets(self, schema: Schema, rows: NDArray[Any], tested: NDArray[Any]) -> NDArray[Any]:
        values, learnt = self.totals.values / self.exposures, self.totals.learnt / self.exposures
        return replace(self.totals, values=values, learnt=learnt).targets(schema, rows, tested)


def per_exposure(labels: Labels, column: Column) -> WeightedLabels:
    """The labels as rates. Any weights that they have are multiplied by the exposures."""
    totals, weights = (labels.labels, labels.weights) if isinstance(labels, WeightedLabels) else (labels, 1.0)
    if not isinstance(totals, Numbers):
        raise InputError(
            f"{column.about} is the exposure of one number, and a row has several. Give one label."
        )
    exposures = read_exposures(column)
    rates = Rates(totals, exposures, Notation(decimal=column.cells.decimal, thousands=column.cells.thousands))
    about = f"{labels.about} times the exposure" if isinstance(labels, WeightedLabels) else column.about
    return WeightedLabels(rates, weights * exposures, about)
