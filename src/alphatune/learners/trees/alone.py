"""Boosted trees that a member fits to its own rows, from nothing or on top of shared ones.

scikit-learn chooses the splits of each tree. The leaves come from the task's own loss, as in shared trees.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.learners.trees.sample import Sample
from alphatune.mechanism import boosting
from alphatune.mechanism.vectors import Vector
from alphatune.protocol.forest import Forest, Splits

_PATIENCE = 15
"""Growth ends once so many trees in a row have not lowered the validation loss."""
_DOUBT = 0.5
"""A fall in the validation loss counts for so many of its standard errors less."""
_BASE_STEPS = 4
_ROW_SHARE, _MOST_ROWS = 0.7, 5_000
"""The rows on which one tree's splits are chosen."""
_MARGIN = 1e-5
"""A threshold lies midway between two values, as a new value may too. Rounding must not decide its side."""


def grow(
    train: Sample, validation: Sample, start: Forest | None, most: int, rng: np.random.Generator
) -> Forest:
    """`start`, then the member's own base rate, and then as many of `most` trees as validation supports."""
    forest = start or Forest.constant(np.zeros((0, train.schema.outputs)), boosting.depth_for(train.count))
    forest = forest.followed_by(_base_rate(train, train.outputs(forest), forest.depth))
    before = validation.losses(validation.outputs(forest))
    lowest, kept = 0.0, forest.size
    for _ in range(most):
        forest = forest.followed_by(_tree(train, train.outputs(forest), forest.depth, rng))
        changes = validation.losses(validation.outputs(forest)) - before
        if (change := changes.mean() + _DOUBT * changes.std() / math.sqrt(len(changes))) < lowest:
            lowest, kept = change, forest.size
        if forest.size - kept >= _PATIENCE:
            break
    return forest.part(0, kept)


def _base_rate(train: Sample, outputs: Vector, depth: int) -> Forest:
    shift = np.zeros((1, outputs.shape[1]))
    for _ in range(_BASE_STEPS):
        gradients, hessians = train.derivatives(outputs + shift).sum(axis=0)
        average = boosting.average_hessian(hessians, train.count)
        shift = shift + boosting.newton_step(gradients, hessians, average) @ train.directions
    return Forest.constant(shift, depth)


def _tree(train: Sample, outputs: Vector, depth: int, rng: np.random.Generator) -> Forest:
    derivatives = train.derivatives(outputs)
    splits = _splits(train, derivatives[:, 0], depth, rng)
    sums = np.zeros((2**depth, *derivatives.shape[1:]))
    np.add.at(sums, train.nodes(splits, 0, depth), derivatives)
    average = boosting.average_hessian(sums[:, 1].sum(axis=0), train.count)
    leaves = boosting.RATE * boosting.newton_step(sums[:, 0], sums[:, 1], average) @ train.directions
    return Forest(**dict(splits), leaves=leaves[None].astype(np.float32))


def _splits(train: Sample, gradients: NDArray[Any], depth: int, rng: np.random.Generator) -> Splits:
    from sklearn.tree import DecisionTreeRegressor

    rows = rng.permutation(train.count)[: min(_MOST_ROWS, math.ceil(_ROW_SHARE * train.count))]
    regressor = DecisionTreeRegressor(
        max_depth=min(depth, boosting.depth_for(train.count)),
        min_samples_leaf=math.ceil(_ROW_SHARE * boosting.LEAF_ROWS),
        max_features=boosting.COLUMN_SHARE,
        random_state=int(rng.integers(2**32)),
    )
    fitted = regressor.fit(train.values[:, rows].T, gradients[rows], check_input=False).tree_
    splits, pending = Splits.unsplit(1, depth), [(0, 0)]
    while pending:
        theirs, ours = pending.pop()
        if (left := fitted.children_left[theirs]) >= 0:
            splits.inputs[0, ours] = train.inputs[fitted.feature[theirs]]
            splits.thresholds[0, ours] = fitted.threshold[theirs] + _MARGIN
            pending += [(left, 2 * ours + 1), (fitted.children_right[theirs], 2 * ours + 2)]
    return splits
