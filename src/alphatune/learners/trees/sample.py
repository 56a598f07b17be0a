"""Some of a member's rows as trees see them: their inputs, their loss, and its derivatives."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alphatune.errors import RunError
from alphatune.inputs.table.tree_inputs import tree_inputs
from alphatune.mechanism.vectors import Vector
from alphatune.methods.boosting import directions
from alphatune.protocol.forest import Forest, Splits
from alphatune.rows.batches import Rows
from alphatune.schema import Schema

_VALUES_AT_ONCE = 2**22
_NUDGE = 1e-5
"""A Hessian is measured by the change in the gradient over a step of this length."""


class RowLoss(Protocol):
    """What trees need of the market's loss."""

    def per_row(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def gradients(self, targets: Tensor) -> Callable[[Vector, slice], Vector]: ...


class Sample:
    def __init__(self, schema: Schema, rows: Rows, loss: RowLoss, offsets: Vector | float = 0.0) -> None:
        """`offsets` are added to the trees' outputs before the loss is taken."""
        self.schema, self.rows, self.count, self._loss = schema, rows, len(rows), loss
        self._offsets, self._gradients = offsets, loss.gradients(rows.targets)
        self.inputs, self.directions = np.array(tree_inputs(schema), np.int32), directions(schema)
        size = max(1, _VALUES_AT_ONCE // schema.input_shape[0])
        parts = (rows.take(slice(start, start + size)) for start in range(0, len(rows), size))
        self.values = np.ascontiguousarray(np.hstack([part.cpu().numpy().T[self.inputs] for part in parts]))
        """One row for each of the `inputs`."""
        self._index = np.zeros(schema.input_shape[0], np.intp)
        self._index[self.inputs] = np.arange(len(self.inputs))
        self._every = np.arange(self.count)
        self._reached: dict[bytes, NDArray[Any]] = {}
        """The latest results of `nodes`, by the splits above. A tree under way needs only one more level."""
        self._last: tuple[Forest, Vector] | None = None

    def drawn(self, count: int, rng: np.random.Generator) -> tuple[NDArray[Any], "Sample"]:
        """The indices of `count` random rows, and the sample of those rows without any offsets."""
        kept, rows = np.sort(rng.permutation(self.count)[:count]), self.rows
        return kept, Sample(
            self.schema, Rows(lambda some: rows.take(kept[some]), rows.targets[kept]), self._loss
        )

    def column(self, index: int) -> NDArray[Any]:
        return np.asarray(self.values[self._index[index]])

    def nodes(self, splits: Splits, tree: int, level: int) -> NDArray[Any]:
        """The node that each row reaches at a level of a tree, counted from the first of that level."""
        if not level:
            return np.zeros(self.count, np.intp)
        inputs, thresholds = splits.inputs[tree, : 2**level - 1], splits.thresholds[tree, : 2**level - 1]
        if (key := inputs.tobytes() + thresholds.tobytes()) not in self._reached:
            parents, last = self.nodes(splits, tree, level - 1), slice(2 ** (level - 1) - 1, None)
            values = self.values.take((self._index[inputs[last]] * self.count).take(parents) + self._every)
            self._reached[key] = 2 * parents + (values > thresholds[last].take(parents))
            if len(self._reached) > 2 * splits.depth:
                del self._reached[next(iter(self._reached))]
        return self._reached[key]

    def outputs(self, forest: Forest) -> Vector:
        """Trees are added one by one, so going on from the last forest changes no bit of the result."""
        done, outputs = 0, np.zeros((self.count, self.schema.outputs))
        if self._last and forest.starts_with(self._last[0]):
            done, outputs = self._last[0].size, self._last[1]
        for tree in range(done, forest.size):
            outputs = outputs + self.added_by(forest, tree)
        self._last = forest, outputs
        return outputs

    def added_by(self, forest: Forest, tree: int) -> NDArray[Any]:
        return np.asarray(forest.leaves[tree].take(self.nodes(forest, tree, forest.depth), axis=0))

    def losses(self, outputs: Vector) -> Vector:
        given = torch.from_numpy(outputs + self._offsets).to(self.rows.targets.device)
        return self._loss.per_row(given, self.rows.targets).cpu().numpy()

    def derivatives(self, outputs: Vector) -> Vector:
        """Each row's gradient and Hessian along each direction, with the shape (rows, 2, directions)."""
        outputs, both = outputs + self._offsets, np.empty((self.count, 2, len(self.directions)))
        with np.errstate(all="ignore"):
            both[:, 0] = np.einsum("ro,do->rd", self._gradients(outputs, slice(None)), self.directions)
            for k, direction in enumerate(self.directions):
                nudged = np.einsum(
                    "ro,o->r", self._gradients(outputs + _NUDGE * direction, slice(None)), direction
                )
                both[:, 1, k] = np.maximum(nudged - both[:, 0, k], 0) / _NUDGE
        # The loss of several labels is their mean, and each label's trees should see the whole of theirs.
        both *= max(1, len(self.schema.labels))
        if not np.isfinite(both).all():
            raise RunError("the trees give a loss that is not finite; set personal.trees = false")
        return both
