"""How the values of each column are distributed, so that later rows can be compared with these."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.frozen import Frozen
from alphatune.inputs.table.encoding import slots_of
from alphatune.inputs.table.reading import Columns
from alphatune.mechanism.vectors import Vector
from alphatune.schema import Feature

_DECILES = np.arange(1, 10) / 10


class Histogram(Frozen):
    edges: tuple[float, ...]
    counts: tuple[int, ...]
    """The rows up to each edge, then those beyond the last, and then those without a value."""
    mean: float | None

    @staticmethod
    def of(values: Vector, edges: Sequence[float] | None = None) -> "Histogram":
        """Without `edges`, the bins are about equally full."""
        finite = values[np.isfinite(values)]
        if edges is None and len(finite):
            deciles = np.sort(finite)[(_DECILES * (len(finite) - 1)).astype(int)]
            # Rounding must not move the many rows that lie on an edge, such as a count of 1.
            edges = sorted({*(deciles + 1e-6 * abs(deciles) + 1e-9 * finite.std()).tolist()})
        edges = edges or []
        bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
        counts = np.bincount(bins, minlength=len(edges) + 2).tolist()
        return Histogram(edges=tuple(edges), counts=counts, mean=finite.mean() if len(finite) else None)


def values_by_column(columns: Columns, features: Sequence[Feature]) -> Iterator[tuple[Feature, Vector]]:
    """Each number as it is, and each category as its index. A value that is no category comes after those.

    Dates are left out, since later rows have later dates.
    """
    for feature in features:
        if feature.kind == "number":
            yield feature, columns.columns[feature.name].read_as(feature)
        elif feature.categories:
            cells = columns.columns[feature.name].cells.without(feature.missing)
            slots = slots_of(cells, feature)
            yield (
                feature,
                np.where(slots >= 0, slots, np.where(cells.missing, np.nan, len(feature.categories))),
            )


def histograms(columns: Columns, features: Sequence[Feature], rows: NDArray[Any]) -> dict[str, Histogram]:
    return {
        feature.name: Histogram.of(values[rows], [i + 0.5 for i in range(len(feature.categories))] or None)
        for feature, values in values_by_column(columns, features)
    }
