"""Applying a finished model to new rows."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from alphatune.data.readers import read_source
from alphatune.data.table import Reading
from alphatune.errors import InputError
from alphatune.inputs.reading import reader_for
from alphatune.inputs.table.embedding import with_encoder_at
from alphatune.learners.network.network import Network
from alphatune.learners.network.scoring import outputs_for
from alphatune.records.model_card import ModelCard
from alphatune.rows.batches import Inputs, as_tensors
from alphatune.schema import Schema, fold, is_number
from alphatune.schema.thresholds import Aim, Decision
from alphatune.tasks.scores import Thresholds, scores_for
from alphatune.tasks.thresholds import applies_to
from alphatune.torch_runtime import reporting_memory
from alphatune.wording import quoted


def prepared(schema: Schema, data: Any, **reading: Any) -> Inputs:
    return prepare_inputs(_source(data), schema, **reading)


def column_titles(schema: Schema, data: Any) -> dict[str, str]:
    """How `data` spells the name of each column that the model needs."""
    names = tuple(feature.name for feature in schema.features)
    table = read_source(_source(data), Reading(schema.label, schema.columns, features=names, labelled=False))
    if lacking := [name for name in names if name not in table.titles]:
        raise InputError(table.lacks(lacking[0], "which the model needs"))
    return table.titles


def _source(data: Any) -> Any:
    return Path(data) if isinstance(data, str | os.PathLike) else data


@reporting_memory()
def predict(
    network: Network,
    card: ModelCard,
    data: Any,
    thresholds: Thresholds = None,
    **reading: Any,
) -> pd.DataFrame:
    """The kind's columns for each row."""
    schema = card.data_schema
    inputs = prepared(schema, data, **reading)
    outputs = outputs_for(network, inputs)
    if broken := (~outputs.isfinite()).flatten(1).any(dim=1).nonzero().flatten().tolist():
        raise InputError(f"the model gives no finite output for data row {broken[0] + 1}; check its values")
    if network.signature.any_shape:
        outputs = network.signature.from_logits(outputs)
    columns: dict[str, Any] = {"file": inputs.names} if inputs.names else {}
    columns |= scores_for(schema.kind).columns(outputs, schema, thresholds)
    if card.types_classes and schema.classes and "prediction" in columns:
        columns["prediction"] = pd.Series(columns["prediction"]).map(typed_classes(schema.classes)).to_numpy()
    return pd.DataFrame(
        columns, index=data.index if isinstance(data, pd.DataFrame) and len(data) == len(inputs) else None
    )


def thresholds_for(
    schema: Schema,
    decision: Decision | None,
    recall: float | None = None,
    precision: float | None = None,
    threshold: float | None = None,
) -> Thresholds:
    """The thresholds in a model's file, or those that one of the three options asks for."""
    given = {"recall": recall, "precision": precision, "threshold": threshold}
    asked = {name: value for name, value in given.items() if value is not None}
    if len(asked) > 1:
        raise InputError(f"give only one of {' and '.join(asked)}, since each sets the threshold")
    for name, value in asked.items():
        if not applies_to(schema):
            raise InputError(
                f"{name}: only a model of two classes or of several yes-or-no labels has a threshold"
            )
        if not 0 <= value <= 1:
            raise InputError(f"{name}: it should be between 0 and 1, such as 0.8, not {value}")
        if name != "threshold" and not decision:
            raise InputError(
                f"{name}: only a member's personal or solo model knows its {name}; name the "
                "member, or give a threshold"
            )
    if threshold is not None:
        return (threshold,) * (len(schema.labels) or 1)
    if not decision:
        return None
    aim = Aim(**asked) if asked else decision.aim
    points = [aim.point_on(curve) for curve in decision.curves]
    for name, point in zip(schema.label_columns, points, strict=False):
        if not aim.is_met_by(point):
            logging.getLogger("alphatune").warning(
                "No threshold for %s reached a precision of %g on the validation rows. The most precise, "
                "with %.2f, is used.",
                quoted(name),
                aim.precision,
                point.precision,
            )
    return tuple(point.threshold for point in points) if asked else decision.thresholds


def typed_classes(classes: Sequence[str]) -> Mapping[str, object]:
    """Each class as a Boolean or a number, if all of them are written as one, and otherwise as text."""
    if all(fold(name) in ("false", "true") for name in classes):
        return {name: fold(name) == "true" for name in classes}
    if all(map(is_number, classes)):
        return dict(zip(classes, pd.to_numeric(pd.Series(classes)), strict=True))
    return {name: name for name in classes}


def prepare_inputs(
    source: Any,
    schema: Schema,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    folder: Path = Path(),
    encoder: str | os.PathLike[str] | None = None,
) -> Inputs:
    """The rows of `source` in order, as the members' rows were prepared. A label, if any, is not read.

    `encoder` is the hub name or folder of the schema's encoder, if that is not where the schema says.
    """
    schema = with_encoder_at(schema, os.fspath(encoder)) if encoder else schema
    names = tuple(feature.name for feature in schema.features)
    how = (schema.columns, encoding, delimiter, decimal, sheet)
    reading = Reading(
        schema.label, *how, names, labelled=False, other_labels=schema.label_columns[1:], folder=folder
    )
    table, features = reader_for(schema.form).read_new(source, reading, schema)
    take = as_tensors(features.prepare(schema, np.arange(len(table))))
    index = table.frame.index
    return Inputs(len(table), take, tuple(index) if isinstance(index[0], str) else None)
