"""Keeping a member from gaining steps or weight by repeating its rows."""

import math
from collections.abc import Mapping
from statistics import median_low


def counted_rows(rows: Mapping[str, int], repetition: Mapping[str, float]) -> dict[str, int]:
    """How many training rows count, given each member's ratio of rows to distinct rows.

    Tables with few columns repeat rows honestly, so a member may repeat as much as the median member does.
    """
    usual = median_low(repetition.values())
    return {name: min(count, math.ceil(count * usual / repetition[name])) for name, count in rows.items()}
