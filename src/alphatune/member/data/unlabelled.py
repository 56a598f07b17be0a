"""New data for a finished model, prepared from the schema alone."""

from typing import Any, Literal

import numpy as np
import torch

from alphatune.errors import InputError
from alphatune.member.data.batches import Inputs
from alphatune.member.data.cells import read_cells
from alphatune.member.data.columns import Column, Columns
from alphatune.member.data.images import Images
from alphatune.member.data.member_data import Features, form_of
from alphatune.member.data.sources import read_source
from alphatune.member.data.table import Reading, Table
from alphatune.member.data.tensors import Tensors
from alphatune.schema import Schema


def prepare_inputs(
    source: Any,
    schema: Schema,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> Inputs:
    """The rows of `source` in order, as the members' rows were prepared. A label, if any, is not read."""
    names = tuple(feature.name for feature in schema.features)
    reading = Reading(
        schema.label, schema.columns, encoding, delimiter, decimal, sheet, names, labelled=False
    )
    table = read_source(_in_form(source, schema), reading)
    take = _features(table, schema, decimal).prepare(schema, np.arange(len(table)))
    index = table.frame.index
    return Inputs(len(table), take, tuple(index) if isinstance(index[0], str) else None)


def _in_form(source: Any, schema: Schema) -> Any:
    """Here the schema says whether an array is to be prepared, and its library does not."""
    array = source[0] if isinstance(source, tuple) and len(source) == 2 else source
    if isinstance(array, np.ndarray) and schema.form == "tensors" and array.dtype.kind in "biuf":
        return torch.tensor(np.ascontiguousarray(array))
    if isinstance(array, torch.Tensor) and schema.form != "tensors":
        return (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)
    return source


def _features(table: Table, schema: Schema, decimal: str | None) -> Features:
    if schema.form == "table":
        names = [feature.name for feature in schema.features]
        if lacking := [name for name in names if name not in table.titles]:
            raise InputError(*(table.lacks(name, "which the model needs") for name in lacking[:10]))
        cells = read_cells([table], names, decimal)
        return Columns({name: Column(name, cells[name], [table]) for name in names})
    if form_of(table) != schema.form:
        raise InputError(f"{table.origin}: the model was trained on {schema.form}, and this holds none.")
    if schema.form == "images":
        return Images.read([table])
    found = table.tensors.profile
    if found.shape != schema.input_shape or (found.dtype == "float32") > (schema.input_dtype == "float32"):
        raise InputError(
            f"{table.origin}: the model takes {schema.input_dtype} inputs of shape {schema.input_shape}, "
            f"and these are {found.dtype} of shape {found.shape}."
        )
    return Tensors.read([table])
