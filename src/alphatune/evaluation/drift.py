"""How far the rows of a file have moved from those that the member trained on.

The measure is the population stability index, Σ (p − q) ln(p / q) over the shares p and q of the two sets of
rows in each bin. Between two samples of one population it is about χ² times (1/n + 1/m).
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from alphatune.evaluation.labelled_rows import LabelledRows
from alphatune.inputs.table.histograms import Histogram, values_by_column
from alphatune.inputs.table.reading import Columns
from alphatune.mechanism.vectors import Vector
from alphatune.member.training_record import TrainingRecord
from alphatune.schema import Feature
from alphatune.tasks.evidence import Outcome

MODERATE, LARGE = 0.1, 0.25
_CHANCE = 0.05
_RARE = 0.02
"""The bins with less than this share of both sets of rows count as one."""


class Drift(NamedTuple):
    column: str
    stability_index: float | None
    size: Literal["large", "moderate", "small", "within chance"] | None
    """Both are None where the member has no record of its training rows."""
    what: str
    before: float | None
    now: float | None
    """The mean of a number, or the share of the value that has moved most."""


def drifts(
    rows: LabelledRows, chosen: NDArray[Any], outcomes: Sequence[Outcome], record: TrainingRecord | None
) -> list[Drift]:
    """The predictions and outcomes come first, and then the columns that have moved most."""
    columns = rows.new.features
    found = list(values_by_column(columns, rows.schema.features)) if isinstance(columns, Columns) else []
    if not record:
        return [
            Drift(rows.title_of(each.name), None, None, "mean", each.mean, Histogram.of(values[chosen]).mean)
            for each, values in found
            if each.kind == "number"
        ]
    outcomes = [each for each in outcomes if each.title in record.predicted]
    count = len(found) + 2 * len(outcomes)
    by_column = [
        _drift(rows.title_of(each.name), record.columns[each.name], values[chosen], count, each)
        for each, values in found
        if each.name in record.columns
    ]
    by_outcome = [
        _drift(f"{word} {each.title}", before[each.title], values, count)
        for each in outcomes
        for word, before, values in (
            ("predicted", record.predicted, each.predicted),
            ("observed", record.observed, each.observed[each.weights > 0]),
        )
    ]
    sizes = ["large", "moderate", "small", "within chance"]
    return by_outcome + sorted(by_column, key=lambda d: (sizes.index(str(d.size)), -(d.stability_index or 0)))


def _drift(
    title: str, before: Histogram, values: Vector, count: int, feature: Feature | None = None
) -> Drift:
    """It is one of `count` that are looked at."""
    now = Histogram.of(values, before.edges)
    counts = np.array([before.counts, now.counts], float)
    totals = counts.sum(axis=1, keepdims=True).clip(min=1)
    shares = counts / totals
    is_rare = shares.max(axis=0) < _RARE
    merged = np.column_stack([counts[:, ~is_rare], counts[:, is_rare].sum(axis=1)])
    merged = merged[:, merged.any(axis=0)]
    # One more row, spread as both sets together are, keeps an empty bin from making the index infinite.
    p, q = (merged + merged.sum(axis=0) / merged.sum()) / (totals + 1)
    index = float(((p - q) * np.log(p / q)).sum())
    is_real = (
        merged.shape[1] > 1
        and merged.any(axis=1).all()
        and stats.chi2_contingency(merged).pvalue < _CHANCE / count
    )
    size: Any = (
        "within chance"
        if not is_real
        else "large"
        if index > LARGE
        else "moderate"
        if index > MODERATE
        else "small"
    )
    moved = int(np.abs(shares[0] - shares[1]).argmax())
    if feature and feature.categories:
        what = [
            *(f"share of {value}" for value in feature.categories),
            "share of other values",
            "share empty",
        ][moved]
    elif moved == len(before.counts) - 1:
        what = "share empty"
    else:
        return Drift(title, index, size, "mean", before.mean, now.mean)
    return Drift(title, index, size, what, *map(float, shares[:, moved]))
