"""The most that boosting can take, worked out before any training."""

from dataclasses import dataclass

from alphatune.coordinator.boosting.cuts import MOST_BINS
from alphatune.coordinator.context import RunContext
from alphatune.inputs.table.tree_inputs import grids
from alphatune.mechanism.boosting import depth_for
from alphatune.methods import boosting
from alphatune.records.boosting import has_trees

_BYTES_A_CELL = 8


@dataclass(frozen=True)
class BoostingCost:
    trees: int
    exchanges: int
    traffic: int
    """Bytes of sums, over all members. The trees that go the other way are far smaller."""


def boosting_cost(context: RunContext) -> BoostingCost | None:
    terms, schema = context.terms, context.agreed.data_schema
    rows = [counts.train for counts in context.agreed.rows.values()]
    if not (boosting.can_share(rows) and has_trees(terms, schema)):
        return None
    bins = 1 + sum(min(len(grid), MOST_BINS - 1) for grid in grids(schema).values())
    nodes = 2 ** depth_for(sum(rows)) - 1
    cells = min(nodes * bins * len(boosting.directions(schema)), boosting.MOST_CELLS)
    trees = boosting.most_trees(terms, sum(rows))
    exchanges = 1 + trees + boosting.most_rounds(terms, sum(rows))
    return BoostingCost(trees, exchanges, trees * len(terms.members) * cells * _BYTES_A_CELL)
