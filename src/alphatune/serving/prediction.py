"""Applying a finished model to new rows."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from alphatune.data.cells import read_cells
from alphatune.data.columns import Column
from alphatune.data.readers import read_source
from alphatune.data.table import Reading, Table
from alphatune.errors import InputError
from alphatune.inputs.reading import reader_for
from alphatune.inputs.table.embedding import with_encoder_at
from alphatune.learners.network.network import Network
from alphatune.learners.network.scoring import outputs_for
from alphatune.records.model_card import ModelCard, OwnerData
from alphatune.rows.batches import Inputs, as_tensors
from alphatune.schema import Feature, Notation, Schema, fold
from alphatune.schema.notation import DateOrder
from alphatune.schema.thresholds import Aim, Decision
from alphatune.serving.misfits import NewRows, require_fit
from alphatune.tasks.regression.exposure import read_exposures
from alphatune.tasks.scores import Thresholds, scores_for
from alphatune.tasks.thresholds import applies_to
from alphatune.terms import MemberConfig
from alphatune.terms.database import as_source
from alphatune.torch_runtime import reporting_memory
from alphatune.wording import quoted

_NO_OWNER = OwnerData()
_SEPARATORS = re.compile(r"[ _.-]")
_PLAIN_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?")
"""A class with leading zeros is a code, and stays text."""


def prepared(schema: Schema, data: Any, **reading: Any) -> Inputs:
    """The inputs for rows that fit the model. `reading` is as for `fitting_rows`."""
    return _inputs(fitting_rows(schema, data, **reading))


def prepare_inputs(source: Any, schema: Schema, **reading: Any) -> Inputs:
    """The inputs for any rows that can be read, whether or not they fit the model."""
    return prepared(schema, source, allow_unusual=True, **reading)


def column_titles(schema: Schema, data: Any, query: str | None, own: OwnerData) -> dict[str, str]:
    """How `data` spells the name of each column that the model needs."""
    reading = replace(_reading_for(schema), rename=own.rename)
    table = read_source(as_source(data, query), reading)
    if lacking := [name for name in reading.features if name not in table.titles]:
        raise InputError(table.lacks(lacking[0], "which the model needs"))
    return {**table.titles, **table.own_titles}


@reporting_memory()
def predict(
    network: Network,
    card: ModelCard,
    data: Any,
    thresholds: Thresholds = None,
    **reading: Any,
) -> pd.DataFrame:
    """Each row's identifier, if it has one, and then the kind's columns."""
    schema = card.data_schema
    rows = fitting_rows(schema, data, **reading)
    inputs = _inputs(rows)
    outputs = outputs_for(network, inputs)
    if broken := (~outputs.isfinite()).flatten(1).any(dim=1).nonzero().flatten().tolist():
        raise InputError(f"the model gives no finite output for data row {broken[0] + 1}; check its values")
    if network.signature.any_shape:
        outputs = network.signature.from_logits(outputs)
    columns: dict[str, Any] = {"file": inputs.names} if inputs.names else {}
    columns |= scores_for(schema.kind).columns(outputs, schema, thresholds)
    if schema.exposure:
        rates = columns["prediction"]
        columns |= {"prediction": rates * _exposures(rows, schema.exposure), "rate": rates}
    if schema.classes and "prediction" in columns:
        columns["prediction"] = pd.Series(columns["prediction"]).map(predicted_classes(card)).to_numpy()
    index = data.index if isinstance(data, pd.DataFrame) and len(data) == len(inputs) else None
    frame = pd.DataFrame(columns, index=index)
    if schema.id and (name := _identifier_in(rows.table, schema.id)):
        _insert_identifiers(frame, rows.table, name, is_from_frame=index is not None)
    return frame


def _exposures(rows: NewRows, exposure: Feature) -> NDArray[Any] | float:
    if rows.exposures is not None:
        return rows.exposures
    logging.getLogger("alphatune").warning(
        "%s has no column %s, so each prediction is for an exposure of 1.",
        rows.table.origin,
        quoted(exposure.name),
    )
    return 1.0


def _identifier_in(table: Table, title: str) -> str | None:
    """The identifier's column. Since a file may lack it, no refusal would point to "claim id"."""
    alike = [name for name in table.titles if _SEPARATORS.sub("", name) == _SEPARATORS.sub("", fold(title))]
    return fold(title) if fold(title) in alike else next(iter(alike), None)


def _insert_identifiers(frame: pd.DataFrame, table: Table, name: str, is_from_frame: bool) -> None:
    """The identifiers go first, under the source's own title. A caller's frame keeps their type."""
    title, cells = table.own_titles.get(name, table.titles[name]), table.frame[name]
    if title in frame.index.names:
        return
    while title in frame:
        title += "_id"
    if not is_from_frame and cells.dtype.kind == "f":  # SAS, SPSS and Stata keep whole numbers as floats.
        cells = cells.convert_dtypes()
    frame.insert(0, title, cells.array)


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


def predicted_classes(card: ModelCard) -> Mapping[str, object]:
    """Each class as a Boolean or a number, if all of them are written as one, and otherwise as text."""
    classes = card.data_schema.written_classes
    if card.types_classes and all(fold(name) in ("false", "true") for name in classes):
        return {name: fold(name) == "true" for name in classes}
    if card.types_classes and all(map(_PLAIN_NUMBER.fullmatch, classes)):
        numbers = pd.to_numeric(pd.Series(classes))
        if numbers.is_unique:
            return dict(zip(classes, numbers, strict=True))
    return {name: name for name in classes}


def fitting_rows(
    schema: Schema,
    data: Any,
    *,
    own: OwnerData = _NO_OWNER,
    allow_unusual: bool = False,
    query: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: DateOrder | None = None,
    sheet: str | None = None,
    rename: Mapping[str, str] | None = None,
    missing: object = None,
    folder: Path = Path(),
    encoder: str | os.PathLike[str] | None = None,
    read_table: Callable[[Any, Reading], Any] = lambda source, _: source,
) -> NewRows:
    """The rows of `data` in order, as the members' rows were prepared. A label, if any, is not read.

    `rename` and `missing` add to the owner's. `encoder` is the hub name or folder of the schema's encoder,
    if that is not where the schema says. `read_table` may read the source first, to choose among its rows.
    """
    schema = with_encoder_at(schema, os.fspath(encoder)) if encoder else schema
    keys = _as_member_keys(rename=rename, missing=missing, decimal=decimal, dates=dates)
    given = OwnerData(rename=own.rename | keys.rename, missing=keys.missing or ())
    reading = replace(
        _reading_for(schema),
        encoding=encoding,
        delimiter=delimiter,
        decimal=keys.decimal or own.decimal,
        dates=keys.dates or own.dates,
        sheet=sheet,
        folder=folder,
        rename=given.rename,
        missing=_codes(schema, own, given),
    )
    source = read_table(as_source(data, query), reading)
    table, features = reader_for(schema.form).read_new(source, reading, schema)
    rows = NewRows(schema, table, features, features.prepare(schema, np.arange(len(table))))
    if (exposure := schema.exposure) and exposure.name in table.titles:
        notations = {exposure.name: exposure.notation or Notation()}
        cells = read_cells([table], [exposure.name], reading.decimal, notations)[exposure.name]
        rows = replace(rows, exposures=read_exposures(Column(exposure.name, cells, [table], is_new=True)))
    if not allow_unusual:
        require_fit(rows, own.usual)
    return rows


def _reading_for(schema: Schema) -> Reading:
    return Reading(
        schema.label,
        schema.columns,
        features=tuple(feature.name for feature in schema.features),
        categories={feature.name: feature.categories for feature in schema.features},
        labelled=False,
        other_labels=schema.label_columns[1:],
    )


def _codes(schema: Schema, own: OwnerData, given: OwnerData) -> dict[str, tuple[str, ...]] | tuple[str, ...]:
    """The codes for a missing cell that the owner or the caller gives for the model's columns."""
    if isinstance(own.missing, tuple) and isinstance(given.missing, tuple):
        return own.missing + given.missing
    names = [feature.name for feature in (*schema.features, schema.exposure) if feature]
    known = {*names, *map(fold, (*given.rename, *schema.label_columns))}
    if isinstance(given.missing, dict) and (unknown := [n for n in given.missing if fold(n) not in known]):
        raise InputError(f"missing: the model reads no column {quoted(unknown[0])}")
    return {name: codes for name in names if (codes := own.codes_in(name) + given.codes_in(name))}


def _as_member_keys(**keys: object) -> MemberConfig:
    """The arguments, checked as the same keys of a market file are."""
    try:
        return MemberConfig.model_validate({"data": None} | {k: v for k, v in keys.items() if v is not None})
    except ValidationError as error:
        raise InputError(*(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())) from None


def _inputs(rows: NewRows) -> Inputs:
    index = rows.table.frame.index
    return Inputs(len(index), as_tensors(rows.take), tuple(index) if isinstance(index[0], str) else None)
