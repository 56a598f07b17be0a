"""Keeping a member's held-out rows out of other members' training, without telling anyone which they are.

A split by time, a group or a member's own file can overrule a row's lot. Where that puts shared rows on both
sides, the members concerned narrow those sections of their rows to the ones whose lot agrees with their side.
A member that was told the very rows could test guesses at the others' records.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.splits import FEWEST_HELD_OUT, SHARES, lots_of
from alphatune.mechanism.overlap import TEST, UNUSED, VALIDATION
from alphatune.rows.member_data import MemberData
from alphatune.schema import Schema

_TRAINED = SHARES["train"] / sum(SHARES.values())


def sections_of(data: MemberData) -> NDArray[np.uint8]:
    """Each row's section. Dated training rows have several, so that narrowing costs only a short period."""
    sections, train = np.full(len(data.units.of_row), UNUSED, np.uint8), data.splits["train"]
    sections[train], sections[data.splits["validation"]], sections[data.splits["test"]] = 0, VALIDATION, TEST
    if data.times is not None:
        in_order = train[np.argsort(data.times[train], kind="stable")]
        sections[in_order] = np.arange(len(train)) * VALIDATION // len(train)
    return sections


def narrowed(data: MemberData, schema: Schema, sections: Collection[int]) -> MemberData:
    """The data without those rows of these sections whose lot is for the other side."""
    if not sections:
        return data
    is_narrowed = np.isin(sections_of(data), list(sections))
    may_train = lots_of(data.identity_under(schema).keys, data.split_seed) < _TRAINED

    def kept(rows: NDArray[Any], is_trained: bool) -> NDArray[Any]:
        rest = rows[~is_narrowed[rows] | (may_train[rows] == is_trained)]
        return rest if len(np.unique(data.units.of_row[rest])) > FEWEST_HELD_OUT else rows

    return data.with_splits({split: kept(rows, split == "train") for split, rows in data.splits.items()})
