"""Which of a member's rows each pilot trains and validates on. No pilot sees a test row."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.mechanism.randomness import derive_seed, stream
from alphatune.rows.batches import Rows, copy_rows
from alphatune.rows.member_data import MemberData
from alphatune.schema import Schema
from alphatune.terms import Terms

Indices = NDArray[Any]
_THIRDS = 3


class Fold(NamedTuple):
    train: Indices
    validation: Indices


def fold(name: str, data: MemberData, terms: Terms, pilot: int) -> Fold:
    """The first pilot validates on the validation split, and each other on a third of the training rows.

    A member that names its own validation rows has said what it cares about, so each pilot takes a part of
    those, and none validates on others. Rows that were sold to an earlier model are in no pilot.
    """
    train, validation = data.splits["train"], data.splits["validation"]
    if data.is_new is not None and data.is_new[train].any():
        train = train[data.is_new[train]]
    cycle, third = divmod(pilot - 1, _THIRDS)
    if data.own_validation:
        validation = _part(data, validation, pilot, terms.appraisal.folds, derive_seed(terms.seed, "folds"))
    elif pilot and (data.is_new is None or _can_rotate(data, train, validation)):
        held_out = _part(data, train, third, _THIRDS, derive_seed(terms.seed, "folds", cycle))
        train, validation = np.setdiff1d(np.union1d(train, validation), held_out), held_out
    # All pilots rank the rows alike, so that together they give away little more than one sample.
    ranks = stream(terms.seed, "sample", name).permutation(len(data.units.strata))[train]
    kept = max(2, math.ceil(terms.appraisal.sample * len(train)))
    return Fold(np.sort(train[np.argsort(ranks)[:kept]]), validation)


def _can_rotate(data: MemberData, train: Indices, validation: Indices) -> bool:
    """Whether a pilot can train on the validation rows in place of some of these, and see only new rows."""
    assert data.is_new is not None
    return bool(data.is_new[validation].all()) and len(np.unique(data.units.of_row[train])) >= 2 * _THIRDS


def rows_by_pilot(
    name: str, data: MemberData, terms: Terms, schema: Schema, device: torch.device
) -> list[tuple[Rows, Rows]]:
    """Each pilot's training and validation rows, as views of rows that are prepared once for all of them."""
    splits = data.splits
    if data.own_validation:
        for_training = splits["train"], data.rows(schema, "train", device)
        for_validation = splits["validation"], data.rows(schema, "validation", device)
    else:
        both = np.union1d(splits["train"], splits["validation"])
        for_training = for_validation = both, data.prepare(schema, both, device)
    chosen = (fold(name, data, terms, pilot) for pilot in range(terms.appraisal.folds))
    return [(view(*for_training, each.train), view(*for_validation, each.validation)) for each in chosen]


def view(indices: Indices, rows: Rows, wanted: Indices) -> Rows:
    """Some of the rows that were prepared for these indices, which are in rising order."""
    within = np.searchsorted(indices, wanted)
    return replace(rows, take=lambda batch: rows.take(within[batch]), targets=copy_rows(rows.targets, within))


def _part(data: MemberData, rows: Indices, which: int, parts: int, seed: int) -> Indices:
    """One of so many equal parts of the rows. With too few groups, parts repeat."""
    parts = min(parts, len(np.unique(data.units.of_row[rows])))
    return np.asarray(rows[data.units.deal(rows, [1] * parts, seed) == which % parts])
