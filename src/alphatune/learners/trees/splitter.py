"""Choosing the splits of a member's own tree, a level at a time, from histograms of its gradients.

A split is worth the rise in Σ G² / n over its two sides, where G is the sum of the gradients of n rows.
"""

import math
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.learners.trees.histograms import Bins
from alphatune.learners.trees.sample import Sample
from alphatune.mechanism import boosting
from alphatune.mechanism.vectors import Vector
from alphatune.protocol.forest import NO_SPLIT, Cuts, Splits

_FEWEST_IN_A_LEAF = 7
_ROW_SHARE, _MOST_ROWS = 0.7, 5_000
"""The rows on which one tree's splits are chosen."""
_FEWEST_CUTS, _MOST_CUTS, _CELLS = 31, 127, 2**13
"""An input has as many cuts as keep a node's histogram to so many cells, within these bounds."""
_MOST_BINNED = 50_000
"""A larger member draws each tree's rows from a random sample of this size."""
_MARGIN = 1e-5
"""A threshold lies midway between two values, as a new value may too. Rounding must not decide its side."""


class Splitter:
    """It puts a member's rows in bins once, and then chooses the splits of one tree after another."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self._binned = np.arange(sample.count)
        if sample.count > _MOST_BINNED:
            self._binned, sample = sample.drawn(_MOST_BINNED, rng)
        self._sample, self._cuts = sample, _cuts_for(sample)
        self._bins, self._layout = Bins(sample, self._cuts), boosting.Layout(self._cuts.inputs)

    def splits(self, gradients: Vector, depth: int, rng: np.random.Generator) -> Splits:
        """One tree's splits. `gradients` has a row for each row, and a column for each direction."""
        sample, cuts, splits = self._sample, self._cuts, Splits.unsplit(1, depth)
        if not len(cuts.inputs):
            return splits
        size, width = min(_MOST_ROWS, math.ceil(_ROW_SHARE * sample.count)), len(cuts.inputs) + 1
        rows, bins = self._bins.of_rows(rng.choice(sample.count, size, replace=False, shuffle=False))
        by_direction, may_use = gradients.T.take(self._binned, axis=1), self._layout.drawn(2**depth - 1, rng)
        for level in range(min(depth, boosting.depth_for(sample.count))):
            nodes = slice(2**level - 1, 2 ** (level + 1) - 1)
            cells = sample.nodes(splits, 0, level).take(rows) * width + bins
            weights = chain([None], (each.take(rows) for each in by_direction))
            sums = np.array([np.bincount(cells, each, 2**level * width) for each in weights], float)
            best = self._best(sums.reshape(len(sums), -1, width), may_use[nodes])
            splits.inputs[0, nodes], splits.thresholds[0, nodes] = best
        return splits

    def _best(self, sums: Vector, may_use: NDArray[Any]) -> tuple[NDArray[Any], Vector]:
        """Each node's input and threshold. `sums` has the counts and then the gradients, by node and bin."""
        cuts, right = self._cuts, self._layout.above(sums)
        left = sums[..., -1:] - right
        is_allowed = may_use & (np.minimum(left[0], right[0]) >= _FEWEST_IN_A_LEAF)
        worth = [np.square(side[1:]).sum(axis=0) / np.maximum(side[0], 1) for side in (left, right)]
        best, nodes = np.where(is_allowed, worth[0] + worth[1], -1).argmax(axis=1), np.arange(len(may_use))
        # Several cuts may divide a node's rows alike. Their mean is farther from the rows than the first.
        are_alike = (cuts.inputs == cuts.inputs[best, None]) & (right[0] == right[0, nodes, best, None])
        middles = np.einsum("nc,c->n", are_alike, cuts.thresholds) / are_alike.sum(axis=1)
        return cuts.inputs[best], np.where(is_allowed[nodes, best], middles + _MARGIN, NO_SPLIT)


def _cuts_for(sample: Sample) -> Cuts:
    """Cuts midway between each input's neighbouring values. Too many are thinned out evenly."""
    distinct = [np.unique(column) for column in sample.values]
    numbers = max(1, sum(len(values) > 2 for values in distinct))
    most = min(max(_CELLS // (numbers * len(sample.directions)), _FEWEST_CUTS), _MOST_CUTS)
    by_input = [(values[:-1] + values[1:]) / 2 for values in distinct]
    by_input = [own[np.linspace(0, len(own) - 1, min(len(own), most)).astype(int)] for own in by_input]
    return Cuts(inputs=np.repeat(sample.inputs, [*map(len, by_input)]), thresholds=np.concatenate(by_input))
