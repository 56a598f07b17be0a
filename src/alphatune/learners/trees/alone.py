"""Boosted trees that a member fits to its own rows, from nothing or on top of shared ones.

The leaves come from the task's own loss, as in shared trees.
"""

import math

import numpy as np

from alphatune.learners.trees.sample import Sample
from alphatune.learners.trees.splitter import Splitter
from alphatune.mechanism import boosting
from alphatune.mechanism.vectors import Vector
from alphatune.protocol.forest import Forest

_PATIENCE, _LEAST_PROGRESS = 15, 0.001
"""Growth ends once so many trees in a row have not lowered the validation loss by this share."""
_DOUBT = 0.5
"""A fall in the validation loss counts for so many of its standard errors less."""
_BASE_STEPS = 4
_CHANCE = 2.0
"""A shift of the base rate counts only as far as its square is over so many times its variance."""


def grow(
    train: Sample, validation: Sample, start: Forest | None, most: int, rng: np.random.Generator
) -> Forest:
    """`start`, then the member's own base rate, and then as many of `most` trees as validation supports."""
    forest = start or Forest.constant(np.zeros((0, train.schema.outputs)), boosting.depth_for(train.count))
    forest = forest.followed_by(_base_rate(train, train.outputs(forest), forest.depth, start is not None))
    fitted, held_out, splitter = train.outputs(forest), validation.outputs(forest), Splitter(train, rng)
    before, trees, lowest, kept = validation.losses(held_out), list[Forest](), 0.0, 0
    while len(trees) < min(most, kept + _PATIENCE):
        trees.append(tree := _tree(train, fitted, splitter, forest.depth, rng))
        fitted, held_out = fitted + train.added_by(tree, 0), held_out + validation.added_by(tree, 0)
        changes = validation.losses(held_out) - before
        change = changes.mean() + _DOUBT * changes.std() / math.sqrt(len(changes))
        if change < lowest - _LEAST_PROGRESS * abs(before.mean() + lowest):
            lowest, kept = change, len(trees)
    return forest.followed_by(*trees[:kept])


def _base_rate(train: Sample, outputs: Vector, depth: int, has_start: bool) -> Forest:
    """Earlier trees have a base rate from many rows. A shift from it is shrunk by what chance explains."""
    shift = np.zeros((1, len(train.directions)))
    for _ in range(_BASE_STEPS):
        gradients, hessians = train.derivatives(outputs + shift @ train.directions).sum(axis=0)
        shift = shift + boosting.newton_step(
            gradients, hessians, boosting.average_hessian(hessians, train.count)
        )
    if has_start:
        by_row = train.derivatives(outputs)[:, 0]
        found, by_chance = by_row.sum(axis=0) ** 2, _CHANCE * np.square(by_row).sum(axis=0)
        shift = shift * np.divide(found - by_chance, found, out=np.zeros(len(found)), where=found > by_chance)
    return Forest.constant(shift @ train.directions, depth)


def _tree(train: Sample, outputs: Vector, splitter: Splitter, depth: int, rng: np.random.Generator) -> Forest:
    derivatives = train.derivatives(outputs)
    splits = splitter.splits(derivatives[:, 0], depth, rng)
    reached, columns = train.nodes(splits, 0, depth), derivatives.reshape(train.count, -1).T
    sums = np.array([np.bincount(reached, each, 2**depth) for each in columns], float)
    sums = sums.T.reshape(2**depth, 2, -1)
    average = boosting.average_hessian(sums[:, 1].sum(axis=0), train.count)
    leaves = boosting.RATE * boosting.newton_step(sums[:, 0], sums[:, 1], average) @ train.directions
    return Forest(**dict(splits), leaves=leaves[None].astype(np.float32))
