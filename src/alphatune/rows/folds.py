"""Which of a member's rows each pilot trains and validates on. No pilot sees a test row."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from alphatune.mechanism.randomness import stream
from alphatune.rows.batches import Rows, copy_rows
from alphatune.rows.member_data import MemberData
from alphatune.schema import Schema
from alphatune.terms import Terms

Places = NDArray[Any]
_THIRDS = 3


class Fold(NamedTuple):
    train: Places
    validation: Places


def fold(name: str, data: MemberData, terms: Terms, pilot: int) -> Fold:
    """The first pilot validates on the validation split, and each other on a third of the training rows.

    A member that names its own validation rows has said what it cares about, so each pilot takes a part of
    those, and none validates on others.
    """
    train, validation = data.splits["train"], data.splits["validation"]
    cycle, third = divmod(pilot - 1, _THIRDS)
    if data.own_validation:
        validation = _part(data, validation, pilot, terms.appraisal.folds, stream(terms.seed, "folds", name))
    elif pilot:
        held_out = _part(data, train, third, _THIRDS, stream(terms.seed, "folds", name, cycle))
        train, validation = np.setdiff1d(np.union1d(train, validation), held_out), held_out
    # All pilots rank the rows alike, so that together they give away little more than one sample.
    ranks = stream(terms.seed, "sample", name).permutation(len(data.strata))[train]
    kept = max(2, math.ceil(terms.appraisal.sample * len(train)))
    return Fold(np.sort(train[np.argsort(ranks)[:kept]]), validation)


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
    return [(_view(*for_training, each.train), _view(*for_validation, each.validation)) for each in chosen]


def _view(places: Places, rows: Rows, wanted: Places) -> Rows:
    within = np.searchsorted(places, wanted)
    return replace(rows, take=lambda batch: rows.take(within[batch]), targets=copy_rows(rows.targets, within))


def _part(data: MemberData, places: Places, which: int, parts: int, rng: np.random.Generator) -> Places:
    """The rows are dealt out class by class, a group at a time. With too few groups, parts repeat."""
    units = places if data.groups is None else data.groups[places]
    _, firsts, unit_of = np.unique(units, return_index=True, return_inverse=True)
    shuffled = rng.permutation(len(firsts))
    dealt = shuffled[np.argsort(data.strata[places[firsts[shuffled]]], kind="stable")]
    parts = min(parts, len(dealt))
    return np.asarray(places[np.isin(unit_of, dealt[which % parts :: parts])])
