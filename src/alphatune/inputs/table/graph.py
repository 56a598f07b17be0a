"""A table's preparation inside a graph, with one input for each column. It follows `Column.encode`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.data.cells import MISSING
from alphatune.data.columns import CLIP
from alphatune.data.numerals import LARGEST
from alphatune.errors import InputError
from alphatune.inputs.graph import INSTEAD, SAMPLE_ROWS, Graph, GraphForm, Sample, Value, where
from alphatune.inputs.table import graph_dates, graph_spellings
from alphatune.schema import DATE_CYCLES, Feature, Schema
from alphatune.wording import listed, quoted

_DEVIATIONS = np.array([np.nan, -1.7, -0.4, 0.1, 0.8, 2.3, 2 * CLIP])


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
        rows = max(SAMPLE_ROWS, *(len(feature.categories) + 2 for feature in schema.features))
        columns = {
            feature.name: np.roll(np.resize(_COLUMNS[feature.kind].sample(feature), rows), place)
            for place, feature in enumerate(schema.features)
        }
        return Sample(pd.DataFrame(columns), list(columns.values()))

    def notes(self, schema: Schema) -> list[str]:
        note = (
            "The graph takes numbers as numbers. Convert cells such as 1.234,5 or $12 first, and 5% to 0.05."
        )
        return [note] if any(feature.kind == "number" for feature in schema.features) else []


def _number(cells: Value, feature: Feature) -> Value:
    is_missing = cells.then("IsNaN")
    cells.graph.refuse(
        ~(is_missing | (cells.then("Abs") < LARGEST)),
        f"column {quoted(feature.name)} has an infinite or huge number; correct it, or give NaN",
    )
    standard = _standardised(cells, is_missing, feature)
    if not feature.ramps:
        return _joined([standard], is_missing, feature)
    knots = np.array(feature.knots)
    ramps = ((standard - knots[:-1]) / np.diff(knots)).then("Clip", 0.0, 1.0) - 0.5
    return _joined([standard, ramps], is_missing, feature)


def _date(cells: Value, feature: Feature) -> Value:
    texts, places = cells.distinct()
    is_missing = texts.matches(graph_spellings.any_of(MISSING))
    days = graph_dates.read_days(texts, is_missing, quoted(feature.name))
    turns = days.as_column() / np.array(DATE_CYCLES)
    angles = ((turns - turns.then("Floor")) * (2 * np.pi)).cast(np.float32)
    waves = [where(is_missing.as_column(), np.float32(0), angles.then(wave)) for wave in ("Sin", "Cos")]
    return _joined([_standardised(days, is_missing, feature), *waves], is_missing, feature).then(
        "Gather", places
    )


def _category(cells: Value, feature: Feature) -> Value:
    graph, (texts, places) = cells.graph, cells.distinct()
    is_missing = texts.matches(graph_spellings.any_of(MISSING))
    slots = [texts.matches(graph_spellings.any_of([category])) for category in feature.categories]
    is_known = graph.stack([is_missing, *slots]).cast(np.int64).then("ReduceSum", [1], keepdims=0) > 0
    is_doubtful = texts.matches(graph_spellings.beyond([*feature.categories, *MISSING]))
    if any(map(graph_spellings.is_number, feature.categories)):
        is_doubtful |= texts.matches(graph_spellings.ANY_NUMBER) & ~texts.matches(
            graph_spellings.PLAIN_NUMBER
        )
    graph.refuse(
        is_doubtful & ~is_known,
        f"column {quoted(feature.name)} has a cell that may be a known category in a rare spelling; write "
        "numbers plainly, as 1234.5, and normalise text to Unicode's NFKC without invisible characters",
    )
    return _joined([graph.stack(slots)] if slots else [], is_missing, feature).then("Gather", places)


def _standardised(values: Value, is_missing: Value, feature: Feature) -> Value:
    known = where(is_missing, feature.mean, values)
    return ((known - feature.mean) / feature.scale).then("Clip", -CLIP, CLIP).as_column()


def _joined(blocks: list[Value], is_missing: Value, feature: Feature) -> Value:
    flag = [is_missing.as_column()] if feature.flag_missing else []
    return is_missing.graph.apply("Concat", *(block.cast(np.float32) for block in blocks + flag), axis=1)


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
    "number": _Column(
        np.float64, "a number, or NaN if missing", _number, lambda f: f.mean + f.scale * _DEVIATIONS
    ),
    "date": _Column(object, 'a date, or "" if missing', _date, _sample_dates),
    "category": _Column(
        object,
        'a category, or "" if missing',
        _category,
        lambda f: np.array([*(f" {name}" for name in f.categories), "", "an unseen value"], object),
    ),
}


GRAPH: GraphForm = TableGraph()
