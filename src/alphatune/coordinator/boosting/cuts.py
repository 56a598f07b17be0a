"""Choosing where trees may cut each input, from the members' summed counts on a fine grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.inputs.table.tree_inputs import grids
from alphatune.mechanism import boosting
from alphatune.methods.boosting import MOST_CELLS, directions
from alphatune.protocol.forest import Cuts
from alphatune.schema import Schema

MOST_BINS, _USUAL_BINS = 128, 32
_ROWS_FOR_MOST_BINS = 2_000
_CHEAP_CELLS = MOST_CELLS // 4
"""An input has more than the usual bins only while the histogram is this small."""
_SHALLOWEST = 3


def fine_grid(schema: Schema) -> Cuts:
    by_input = grids(schema)
    inputs = np.repeat(np.array([*by_input], np.int32), [*map(len, by_input.values())])
    return Cuts(inputs=inputs, thresholds=np.concatenate([*by_input.values()]))


def choose(schema: Schema, grid: Cuts, counts: NDArray[Any]) -> tuple[Cuts, int]:
    """The cuts and the depth of the trees. A wide table gets shallower trees, and then fewer cuts."""
    rows, higher, width = int(counts[-1]), boosting.Layout(grid.inputs).above(counts), len(directions(schema))
    depth, bins = boosting.depth_for(rows), MOST_BINS if rows >= _ROWS_FOR_MOST_BINS else MOST_BINS // 2
    chosen = _at_quantiles(grid, higher, rows, bins)
    while bins > _USUAL_BINS and len(chosen) * (2**depth - 1) * width > _CHEAP_CELLS:
        chosen = _at_quantiles(grid, higher, rows, bins := bins // 2)
    while len(chosen) > (room := MOST_CELLS // ((2**depth - 1) * width) - 1):
        if depth > _SHALLOWEST:
            depth -= 1
        elif bins > 2:
            chosen = _at_quantiles(grid, higher, rows, bins := bins // 2)
        else:
            evenest = np.argsort(abs(2 * higher[chosen] - rows), kind="stable")
            chosen = np.sort(chosen[evenest[:room]])
    return Cuts(inputs=grid.inputs[chosen], thresholds=grid.thresholds[chosen]), depth


def _at_quantiles(grid: Cuts, higher: NDArray[Any], rows: int, bins: int) -> NDArray[Any]:
    """The indices of cuts that make bins of like size. A value that many rows share counts as one bin."""
    chosen = [np.zeros(0, np.intp)]
    for first, count in zip(*np.unique(grid.inputs, True, return_counts=True)[1:], strict=True):
        lower, starts, lengths = np.unique(rows - higher[first : first + count], True, return_counts=True)
        is_useful = np.minimum(lower, rows - lower) >= boosting.LEAF_ROWS
        # Of the points that divide the rows alike, the middle one is the farthest from any row.
        middles = (first + starts + lengths // 2)[is_useful]
        if len(middles) >= bins:
            filled = np.minimum(np.diff(lower[is_useful], prepend=0, append=rows), rows / bins).cumsum()
            wanted = np.searchsorted(filled, filled[-1] * np.arange(1, bins) / bins)
            middles = middles[np.unique(wanted.clip(max=len(middles) - 1))]
        chosen.append(middles)
    return np.concatenate(chosen)
