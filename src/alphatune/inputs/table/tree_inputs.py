"""Which of a table's inputs trees read, and where they could be cut.

Ramps add nothing for a tree, and the many inputs of free text are left to the network.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.schema import DATE_CYCLES, Feature, Schema

_MOST_POINTS, _POINTS_IN_ALL = 256, 2**19
_FARTHEST = 12.0
"""A grid reaches so many deviations from its centre."""
_ANGLES = np.linspace(-0.99, 0.99, 64)
_FLAG = np.array([0.5])


def tree_inputs(schema: Schema) -> list[int]:
    return [index for index, _, _ in _inputs(schema)]


def grids(schema: Schema) -> dict[int, NDArray[Any]]:
    """The thresholds that are tried for each input, in rising order. They follow from the schema alone."""
    inputs = list(_inputs(schema))
    points = 2 * min(_MOST_POINTS, _POINTS_IN_ALL // (4 * len(inputs)))
    return {
        index: np.unique((_for_quantity(feature, points) if grid is None else grid).astype(np.float32))
        for index, feature, grid in inputs
    }


def _inputs(schema: Schema) -> Iterator[tuple[int, Feature, NDArray[Any] | None]]:
    """Each input with its column, and its grid unless it is a quantity."""
    start = 0
    for feature in schema.features:
        flags = 0 if feature.kind == "category" else feature.width
        if feature.kind in ("number", "date"):
            yield start, feature, None
            angles = 2 * len(DATE_CYCLES) * (feature.kind == "date")
            yield from ((start + 1 + i, feature, _ANGLES) for i in range(angles))
            flags = 1 + angles + feature.ramps
        yield from ((start + i, feature, _FLAG) for i in range(flags, feature.width))
        start += feature.width


def _for_quantity(feature: Feature, points: int) -> NDArray[Any]:
    """Points that are dense around the mean, and others around zero, where most amounts and counts lie."""

    def around(centre: float, within: float) -> NDArray[Any]:
        reach = np.arcsinh(_FARTHEST / within)
        return np.asarray(centre + within * np.sinh(reach * np.linspace(-1, 1, points)))

    return np.concatenate([around(0.0, 0.5), around(-feature.mean / feature.scale, 1e-3)])
