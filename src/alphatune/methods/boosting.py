"""What the terms and the schema say of boosting, and what it will ask."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from alphatune.mechanism.vectors import Vector
from alphatune.schema import Schema
from alphatune.terms import Terms

FEWEST_TRAINERS = 3
"""With two, either one and the operator together could read the other's part of a sum."""
FEWEST_ROWS = 300
"""Among fewer training rows most bins hold one row or none, so that a sum would hide little."""
TREES_A_ROUND = 20
_SMALL_TABLE = 2_000
MOST_CELLS = 2**17
"""The most that a histogram holds of nodes times cuts times directions."""


def can_share(rows: Collection[int]) -> bool:
    """Whether members with these numbers of training rows may grow trees together."""
    return len(rows) >= FEWEST_TRAINERS and sum(rows) >= FEWEST_ROWS


def most_rounds(terms: Terms, rows: int = 0) -> int:
    """The most rounds for so many training rows in all. A small table's are cheap, so it may have more."""
    return math.ceil(2 * terms.rounds / 3 if rows < _SMALL_TABLE else terms.rounds / 4)


def most_trees(terms: Terms, rows: int = 0) -> int:
    return most_rounds(terms, rows) * TREES_A_ROUND


def most_own_trees(terms: Terms) -> int:
    return math.ceil(terms.rounds / 3) * TREES_A_ROUND


def requests(t: int) -> Mapping[str, int]:
    return {"count-rows": t == 1, "grow-trees": TREES_A_ROUND, "score-trees": 1}


def directions(schema: Schema) -> Vector:
    """The ways in which a leaf can move the outputs, one in each row. Two classes need only one."""
    return np.array([[-0.5, 0.5]]) if len(schema.classes) == 2 else np.eye(schema.outputs)
