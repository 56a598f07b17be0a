"""A table's preparation inside a graph, with one input for each column. It follows `encoding`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import MISSING, numbers_among
from alphatune.data.columns import CLIP
from alphatune.data.dates import NO_DATE
from alphatune.data.missing_codes import FIRST_DAY, agreed_codes, agreed_days
from alphatune.data.numerals import LARGEST
from alphatune.errors import InputError
from alphatune.inputs.graph import INSTEAD, SAMPLE_ROWS, Graph, GraphForm, Sample, Value, where
from alphatune.inputs.table import graph_dates, graph_hashing, graph_spellings
from alphatune.inputs.table.encoding import INFINITE
from alphatune.schema import DATE_CYCLES, Feature, Schema
from alphatune.wording import listed, quoted

_DEVIATIONS = np.array([np.nan, -1.7, -0.4, 0.1, 0.8, 2.3, 2 * CLIP])
_LARGEST_FLOAT = float(np.finfo(np.float64).max)


class TableGraph:
    def prepare(self, graph: Graph, schema: Schema, titles: Mapping[str, str]) -> Value:
        if others := [feature.name for feature in schema.features if feature.kind not in _COLUMNS]:
            raise InputError(
                f"this model reads text from {listed(map(quoted, others))}, which an ONNX graph cannot "
                f"prepare. {INSTEAD}"
            )
        blocks = []
        for feature in schema.features:
            column = _COLUMNS[feature.kind]
            cells = graph.input(titles.get(feature.name, feature.name), column.dtype, (), column.meaning)
            blocks += [column.encode(cells, feature)] if feature.width else []
        return graph.apply("Concat", *blocks, axis=1)

    def sample(self, schema: Schema) -> Sample:
        rows = max(SAMPLE_ROWS, *(len(_COLUMNS[feature.kind].sample(feature)) for feature in schema.features))
        columns = {
            feature.name: np.roll(np.resize(_COLUMNS[feature.kind].sample(feature), rows), place)
            for place, feature in enumerate(schema.features)
        }
        return Sample(pd.DataFrame(columns), list(columns.values()))

    def notes(self, schema: Schema) -> list[str]:
        note = (
            "The graph takes numbers as numbers. Convert cells such as 1.234,5 or $12 first, 5% to 0.05, "
            "<0.5 to 0.45 and >200 to 200.5."
        )
        return [note] if any(feature.kind == "number" for feature in schema.features) else []


def _number(cells: Value, feature: Feature) -> Value:
    is_missing = _is_among(cells, agreed_codes(feature), cells.then("IsNaN"))
    is_below, is_above = cells < -_LARGEST_FLOAT, cells > _LARGEST_FLOAT
    cells.graph.refuse(
        ~(is_missing | is_below | is_above | (cells.then("Abs") < LARGEST)),
        f"column {quoted(feature.name)} has a huge number; correct it, or give NaN",
    )
    finite = _standardised(cells, is_missing, feature)
    blocks = [where(is_below.as_column(), -INFINITE, where(is_above.as_column(), INFINITE, finite))]
    if feature.ramps:
        knots = np.array(feature.knots)
        blocks.append(((blocks[0] - knots[:-1]) / np.diff(knots)).then("Clip", 0.0, 1.0) - 0.5)
    blocks += [is_below.as_column(), is_above.as_column()] if feature.flag_infinite else []
    return _joined(blocks, is_missing, feature)


def _is_among(values: Value, codes: NDArray[Any], is_missing: Value) -> Value:
    """Whether each value is one of the codes, or is missing already."""
    return is_missing | _any(values.as_column().then("Equal", codes)) if len(codes) else is_missing


def _any(flags: Value) -> Value:
    return flags.cast(np.int64).then("ReduceSum", [1], keepdims=0) > 0


def _date(cells: Value, feature: Feature) -> Value:
    texts, indices = cells.distinct()
    is_missing = texts.matches(graph_spellings.any_of({*MISSING, *NO_DATE, *feature.missing}))
    low, high = agreed_days(feature)
    if low > FIRST_DAY:
        is_missing |= texts.matches(graph_dates.EARLIEST)
    days = graph_dates.read_days(texts, is_missing, quoted(feature.name), feature.notation)
    whole = days.then("Floor")
    is_missing = _is_among(whole, agreed_codes(feature), is_missing | (whole < low) | (whole > high))
    within = days.then("Clip", *feature.period) if feature.period else days
    turns = texts.graph.stack([days if is_covered else within for is_covered in feature.covered_cycles])
    turns /= np.array(DATE_CYCLES)
    angles = ((turns - turns.then("Floor")) * (2 * np.pi)).cast(np.float32)
    is_unused = is_missing.as_column().then("Or", ~np.isin(DATE_CYCLES, feature.cycles))
    waves = [where(is_unused, np.float32(0), angles.then(wave)) for wave in ("Sin", "Cos")]
    blocks = [_standardised(within, is_missing, feature), *waves]
    return _joined(blocks, is_missing, feature).then("Gather", indices)


def _category(cells: Value, feature: Feature) -> Value:
    graph, (texts, indices) = cells.graph, cells.distinct()
    gaps = {*MISSING, *feature.missing}
    is_missing = texts.matches(graph_spellings.any_of(gaps))
    slots = [texts.matches(graph_spellings.any_of([category])) for category in feature.categories]
    is_known = _any(graph.stack([is_missing, *slots]))
    is_doubtful = texts.matches(graph_spellings.beyond([*feature.categories, *gaps]))
    if feature.buckets:
        is_doubtful |= ~graph_hashing.can_hash(texts)
    has_numbers = feature.buckets or any(map(graph_spellings.is_number, [*feature.categories, *gaps]))
    if has_numbers:
        is_plain = texts.matches(graph_spellings.PLAIN_NUMBER)
        is_doubtful |= texts.matches(graph_spellings.ANY_NUMBER) & ~is_plain
    is_doubtful &= ~is_known
    notation = feature.notation
    if has_numbers and notation and notation.decimal and notation.decimal_mark_of(".") != ".":
        is_doubtful |= texts.matches(graph_spellings.POINT_IN_DOUBT)
    graph.refuse(
        is_doubtful,
        f"column {quoted(feature.name)} has a cell that may be a known category in a rare spelling; write "
        "numbers plainly, as 1234.5, and normalise text to Unicode's NFKC without invisible characters"
        + ("; only codes in Latin letters can be hashed" if feature.buckets else ""),
    )
    slots += [texts.matches(graph_spellings.exactly(spelling)) for spelling in feature.spellings]
    blocks = [graph.stack(slots)] if slots else []
    if not feature.buckets:
        return _joined(blocks, is_missing, feature).then("Gather", indices)
    buckets = where(is_known.as_column(), -1, graph_hashing.buckets_of(texts, feature.buckets))
    every = graph.apply("Range", 0, feature.buckets, 1)
    first, second = (buckets.then("Gather", [i], axis=1).then("Equal", every) for i in (0, 1))
    blocks.append(first.cast(np.float32) + second.cast(np.float32))
    return _joined(blocks, is_missing, feature).then("Gather", indices)


def _standardised(values: Value, is_missing: Value, feature: Feature) -> Value:
    known = where(is_missing, feature.mean, values)
    return ((known - feature.mean) / feature.scale).then("Clip", -CLIP, CLIP).as_column()


def _joined(blocks: list[Value], is_missing: Value, feature: Feature) -> Value:
    flag = [is_missing.as_column()] if feature.flag_missing else []
    return is_missing.graph.apply("Concat", *(block.cast(np.float32) for block in blocks + flag), axis=1)


def _sample_numbers(feature: Feature) -> NDArray[Any]:
    infinities = [-np.inf, np.inf] if feature.flag_infinite else []
    return np.array(
        [*(feature.mean + feature.scale * _DEVIATIONS), *numbers_among(feature.missing), *infinities]
    )


def _sample_categories(feature: Feature) -> NDArray[Any]:
    known = [f" {name}" for name in (*feature.categories, *feature.spellings)]
    return np.array([*known, "", "an unseen value"], object)


def _sample_dates(feature: Feature) -> NDArray[Any]:
    days = (feature.mean + feature.scale * _DEVIATIONS).clip(-100_000, 100_000)
    return np.array([str(stamp) for stamp in (days * 86_400).astype("datetime64[s]")], object)


@dataclass(frozen=True)
class _Column:
    dtype: type
    meaning: str
    encode: Callable[[Value, Feature], Value]
    sample: Callable[[Feature], NDArray[Any]]


_COLUMNS = {
    "number": _Column(np.float64, "a number, or NaN if missing", _number, _sample_numbers),
    "date": _Column(object, 'a date, or "" if missing', _date, _sample_dates),
    "category": _Column(object, 'a category, or "" if missing', _category, _sample_categories),
}


GRAPH: GraphForm = TableGraph()
