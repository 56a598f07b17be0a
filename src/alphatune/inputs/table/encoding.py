"""Turning the cells of columns into the inputs that their features describe."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.data.cells import Cells, as_written, spell
from alphatune.data.columns import CLIP, Column
from alphatune.inputs.reading import Indices, Take, copy_batch
from alphatune.inputs.table.hashing import buckets_of
from alphatune.problems import Problems
from alphatune.schema import DATE_CYCLES, Feature, is_number

INFINITE = 4.0
"""An infinite cell counts as so many deviations from the mean, which is beyond nearly all the others."""


def encode(columns: Mapping[str, Column], features: Sequence[Feature], rows: NDArray[Any]) -> Take:
    """The way to take batches of these rows. Hashed codes stay sparse until then."""
    matrix = np.zeros((len(rows), sum(each.width - each.buckets for each in features)), np.float32)
    is_dense, hashed = np.ones(sum(each.width for each in features), bool), []
    problems, start, skipped = Problems(), 0, 0
    for feature in features:
        column, out = columns[feature.name], matrix[:, start : start + feature.width - feature.buckets]
        with problems.gathering():
            (_category if feature.kind == "category" else _quantity)(column, feature, rows, out)
        if feature.buckets:
            first = start + skipped + len(feature.categories) + len(feature.spellings)
            is_dense[first : first + feature.buckets] = False
            hashed.append((first, _buckets(column, feature)[rows]))
        start, skipped = start + out.shape[1], skipped + feature.buckets
    problems.refuse()
    return partial(_with_buckets, matrix, is_dense, hashed) if hashed else partial(copy_batch, matrix)


def _with_buckets(
    matrix: NDArray[Any], is_dense: NDArray[Any], hashed: list[tuple[int, NDArray[Any]]], batch: Indices
) -> NDArray[Any]:
    dense = matrix[batch]
    inputs = np.zeros((len(dense), len(is_dense)), np.float32)
    inputs[:, is_dense] = dense
    for first, buckets in hashed:
        for bucket in buckets[batch].T:
            inputs[np.flatnonzero(bucket >= 0), first + bucket[bucket >= 0]] += 1
    return inputs


def _category(column: Column, feature: Feature, rows: NDArray[Any], out: NDArray[Any]) -> None:
    """`out` starts as zeros, so a value that is no category has no slot."""
    cells = column.cells.without(feature.missing)
    _mark(out, slots_of(cells, feature)[rows])
    if feature.spellings:
        codes, texts = column.spellings()
        slot_of = {text: slot for slot, text in enumerate(feature.spellings, len(feature.categories))}
        _mark(out, np.array([slot_of.get(text, -1) for text in texts])[codes[rows]])
    if feature.flag_missing:
        out[:, -1] = cells.missing[rows]


def _mark(out: NDArray[Any], slots: NDArray[Any]) -> None:
    out[np.flatnonzero(slots >= 0), slots[slots >= 0]] = 1


def slots_of(cells: Cells, feature: Feature) -> NDArray[Any]:
    """Each cell's index among the feature's categories, or -1."""
    codes, texts = cells.categories()
    slot_of = {category: slot for slot, category in enumerate(feature.categories)}
    if cells.is_single_precision:  # A stored schema may spell these with all the float's digits.
        slot_of = {
            spell(as_written(float(text))): slot for text, slot in slot_of.items() if is_number(text)
        } | slot_of
    return np.asarray(np.array([slot_of.get(text, -1) for text in texts])[codes])


def _buckets(column: Column, feature: Feature) -> NDArray[Any]:
    """Each cell's two buckets, or -1 where it is missing or has a slot of its own."""
    cells = column.cells.without(feature.missing)
    codes, texts = cells.categories()
    is_hashed = (slots_of(cells, feature) < 0) & ~cells.missing
    return np.where(is_hashed[:, None], buckets_of(texts, feature.buckets)[codes], -1)


def _quantity(column: Column, feature: Feature, rows: NDArray[Any], out: NDArray[Any]) -> None:
    """`out` starts as zeros, so a missing cell is the mean."""
    values = column.read_as(feature)[rows]
    is_missing, is_infinite = np.isnan(values), np.isinf(values)
    within = values.clip(*feature.period) if feature.period else values
    standard = ((within - feature.mean) / feature.scale).clip(-CLIP, CLIP).astype(out.dtype)
    standard[is_missing] = 0
    standard[is_infinite] = np.copysign(INFINITE, values[is_infinite])
    out[:, 0] = standard
    if feature.ramps:
        knots = np.array(feature.knots)[:, None]
        ramps = (standard.astype(float) - knots[:-1]) / (knots[1:] - knots[:-1])
        out[:, 1 : len(knots)] = (ramps.clip(0, 1, out=ramps) - 0.5).T
    if feature.flag_infinite:
        out[:, 1 + feature.ramps : 3 + feature.ramps] = values[:, None] == (-np.inf, np.inf)
    if feature.kind == "date":
        days = np.where(feature.covered_cycles, values[:, None], within[:, None])
        angles = np.where(np.isin(DATE_CYCLES, feature.cycles), 2 * np.pi * (days / DATE_CYCLES % 1), np.nan)
        out[:, 1 : 1 + 2 * len(DATE_CYCLES)] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))
    if feature.flag_missing:
        out[:, -1] = is_missing
