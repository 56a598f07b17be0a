"""Sums over a member's rows, by node and by bin.

Bin j holds the rows that are above cut j and not above the next cut of that input. The rows below an input's
first cut are in none of its bins, so a category costs only its own rows. One last bin holds every row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.learners.trees.sample import Sample
from alphatune.protocol.forest import Cuts, Splits


class Bins:
    def __init__(self, sample: Sample, cuts: Cuts) -> None:
        self._sample, self._cuts, self._width = sample, cuts, len(cuts.inputs) + 1
        rows, bins = [np.arange(sample.count)], [np.full(sample.count, self._width - 1)]
        for index, first, count in zip(*np.unique(cuts.inputs, True, return_counts=True), strict=True):
            passed = np.searchsorted(cuts.thresholds[first : first + count], sample.column(index))
            rows.append(np.flatnonzero(passed))
            bins.append(first + passed[rows[-1]] - 1)
        by_row = np.concatenate(rows)
        self._bins = np.concatenate(bins)[np.argsort(by_row, kind="stable")].astype(np.int32)
        self._counts, self._ones = np.bincount(by_row), np.ones(len(by_row), np.int32)
        self._starts = np.concatenate([[0], self._counts.cumsum()]).astype(np.int32)
        self._cells, self._by_level = self._bins.copy(), dict[int, Any]()

    def are_for(self, cuts: Cuts) -> bool:
        return all(np.array_equal(array, getattr(cuts, name)) for name, array in self._cuts)

    def counts(self) -> NDArray[Any]:
        return np.bincount(self._bins, minlength=self._width).astype(np.int32)

    def of_rows(self, rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each pair of one of these rows and a bin that holds it, as two arrays."""
        counts = self._counts[rows]
        skipped = np.repeat(self._starts[rows] - (counts.cumsum() - counts), counts)
        return np.repeat(rows, counts), self._bins[skipped + np.arange(len(skipped))]

    def sums(self, growing: Splits, values: NDArray[Any]) -> NDArray[Any]:
        """The sums of each row's whole numbers for the nodes at level j of tree j, for each j in turn."""
        sample, levels = self._sample, []
        for level in range(growing.depth):
            firsts = (sample.nodes(growing, level, level) * self._width).astype(np.int32)
            np.add(np.repeat(firsts, self._counts), self._bins, out=self._membership(level).indices)
            levels.append(self._membership(level) @ values.reshape(sample.count, -1))
        return np.concatenate(levels).reshape(-1, self._width, *values.shape[1:])

    def _membership(self, level: int) -> Any:
        """A matrix from rows to the bins of a level's nodes. To build it takes longer than to fill it in."""
        if level not in self._by_level:
            from scipy import sparse

            shape = 2**level * self._width, self._sample.count
            self._by_level[level] = sparse.csc_array((self._ones, self._cells, self._starts), shape)
        return self._by_level[level]
