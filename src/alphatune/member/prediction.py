"""Applying a finished model to new rows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from alphatune.errors import InputError
from alphatune.member.data import prepare_inputs
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.network import Network
from alphatune.member.learning.runtime import reporting_memory
from alphatune.member.learning.scoring import outputs_for
from alphatune.schema import Schema, fold, is_number


@reporting_memory()
def predict(network: Network, schema: Schema, data: Any, edition: int = 1, **reading: Any) -> pd.DataFrame:
    """The kind's columns for each row. From edition 2, a predicted class has the type of the labels."""
    inputs = prepare_inputs(Path(data) if isinstance(data, str | os.PathLike) else data, schema, **reading)
    outputs = outputs_for(network, inputs)
    if broken := (~outputs.isfinite()).flatten(1).any(dim=1).nonzero().flatten().tolist():
        raise InputError(f"the model gives no finite output for data row {broken[0] + 1}; check its values")
    if network.convention.any_shape:
        outputs = network.convention.from_logits(outputs)
    columns: dict[str, Any] = {"file": inputs.names} if inputs.names else {}
    columns |= KINDS[schema.kind].columns(outputs, schema)
    if edition > 1 and schema.classes and "prediction" in columns:
        columns["prediction"] = pd.Series(columns["prediction"]).map(_typed(schema.classes)).to_numpy()
    return pd.DataFrame(
        columns, index=data.index if isinstance(data, pd.DataFrame) and len(data) == len(inputs) else None
    )


def _typed(classes: Sequence[str]) -> Mapping[str, object]:
    """Each class as a Boolean or a number, if all of them are written as one, and otherwise as text."""
    if all(fold(name) in ("false", "true") for name in classes):
        return {name: fold(name) == "true" for name in classes}
    if all(map(is_number, classes)):
        return dict(zip(classes, pd.to_numeric(pd.Series(classes)), strict=True))
    return {name: name for name in classes}
