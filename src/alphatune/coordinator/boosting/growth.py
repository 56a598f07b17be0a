"""Growing trees from summed histograms, one level at a time.

One tree is under way for each level, so every exchange finishes a tree, where growing them in turn would take
an exchange for each level. A tree's upper splits were chosen a few trees earlier, but its leaves always come
from the present gradients. Until the first tree is deep enough, the exchanges find the base rate.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.frozen import Frozen
from alphatune.mechanism import boosting
from alphatune.mechanism.randomness import stream
from alphatune.mechanism.vectors import Vector
from alphatune.protocol.forest import NO_SPLIT, Cuts, Forest, Splits


class Growth(Frozen):
    cuts: Cuts
    forest: Forest
    growing: Splits
    """The trees under way. Tree j has its first j levels."""

    @staticmethod
    def start(cuts: Cuts, depth: int, outputs: int) -> "Growth":
        forest = Forest.constant(np.zeros((0, outputs)), depth)
        return Growth(cuts=cuts, forest=forest, growing=Splits.unsplit(depth, depth))


def advance(
    growth: Growth, sums: NDArray[Any], units: Vector, rows: float, directions: Vector, seed: int
) -> Growth:
    """Add a level to each tree under way, and so finish the oldest. `rows` is the rows' total weight."""
    cuts, forest, depth = growth.cuts, growth.forest, growth.growing.depth
    # The axes are gradient or Hessian, the direction, the node and the cut. The last cut is no split.
    by_bin, units = np.ascontiguousarray(sums.transpose(2, 3, 0, 1)), units[..., None, None]
    whole, layout = by_bin[..., -1:] * units, boosting.Layout(cuts.inputs)
    right = np.concatenate([layout.above(by_bin) * units, 0 * whole], axis=-1)
    left, average = whole - right, boosting.average_hessian(whole[1, :, 0], rows)
    gains = boosting.worth(left[0], left[1], average) + boosting.worth(right[0], right[1], average)
    lightest = np.minimum(left[1].mean(axis=0), right[1].mean(axis=0))[:, :-1]
    levels, nodes = np.repeat(np.arange(depth), 2 ** np.arange(depth)), np.arange(len(sums))
    is_drawn = layout.drawn(depth, stream(seed, "tree inputs", forest.size))[levels]
    gains[:, :-1][(lightest < boosting.LEAF_ROWS * average) | ~is_drawn] = -np.inf
    best = gains.argmax(axis=1)

    inputs, thresholds = growth.growing.inputs.copy(), growth.growing.thresholds.copy()
    inputs[levels, nodes] = np.append(cuts.inputs, 0)[best]
    thresholds[levels, nodes] = np.append(cuts.thresholds, NO_SPLIT)[best]
    if forest.size < depth - 1:
        tree = Forest.constant(
            boosting.newton_step(whole[0, :, 0], whole[1, :, 0], average).T @ directions, depth
        )
    else:
        last = nodes[levels == depth - 1]
        sides = np.stack([side[..., last, best[last]] for side in (left, right)], axis=-1).reshape(
            2, -1, 2**depth
        )
        leaves = boosting.RATE * boosting.newton_step(sides[0], sides[1], average).T @ directions
        tree = Forest(inputs=inputs[-1:], thresholds=thresholds[-1:], leaves=leaves[None].astype(np.float32))
    new = Splits.unsplit(1, depth)
    growing = Splits(
        inputs=np.vstack([new.inputs, inputs[:-1]]), thresholds=np.vstack([new.thresholds, thresholds[:-1]])
    )
    return Growth(cuts=cuts, forest=forest.followed_by(tree), growing=growing)
