"""How many of a private member's rows count as new, which is public and so may not rest on any one row.

The count follows from public row counts if the member hands in all the rows that it has sold, or none of
them. Which of the two it does is plain from its record of rows sold, and no one row or group can turn the
one into the other. In between, the member does not join until it has declared a count.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.errors import InputError

_LEEWAY = 0.05
"""This share of the rows sold may since have been corrected or deleted, or be equal to new ones by chance."""


def new_share(
    name: str, is_new: NDArray[Any], groups: NDArray[Any] | None, sold: float, declared: int | None
) -> float:
    """The share of the member's `data` that is for sale.

    `is_new` is what its record says of each row, and `sold` is the public number of rows that it has sold.
    """
    rows, old = len(is_new), int(np.count_nonzero(~is_new))
    expected = min(sold, rows)
    leeway = _LEEWAY * expected
    if declared is not None and declared > rows - old + leeway:
        raise InputError(
            f"members.{name}.new_rows: it is {declared:,}, but your record of rows sold leaves only "
            f"{rows - old:,} of your {rows:,} rows new. Lower it"
        )
    if declared is not None:
        return min(declared / rows, 1.0)
    largest_group = 1 if groups is None else int(np.bincount(groups[:rows]).max())
    if not expected or largest_group < expected - 2 * leeway:
        if old <= leeway:
            return 1.0
        if math.isclose(old, expected, abs_tol=leeway):
            return 1 - expected / rows
    raise InputError(
        f"member {name}: {old:,} of its {rows:,} rows were sold to the earlier model, and under [privacy] "
        "such a count may not leave it unasked. Hand in all the rows that were sold or none of them, or "
        f"declare how many are new in members.{name}.new_rows. That number is public, so round it down from "
        f"{rows - old:,}"
    )
