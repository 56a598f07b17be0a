"""New data for a finished model, prepared from the schema alone."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np

from alphatune.member.data.batches import Inputs
from alphatune.member.data.forms import FORMS
from alphatune.member.data.free_text.embedding import with_encoder_at
from alphatune.member.data.table import Reading
from alphatune.schema import Schema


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
    table, features = FORMS[schema.form].read_new(source, reading, schema)
    take = features.prepare(schema, np.arange(len(table)))
    index = table.frame.index
    return Inputs(len(table), take, tuple(index) if isinstance(index[0], str) else None)
