"""Applying a finished model to new rows."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from alphatune.errors import InputError
from alphatune.member.data import prepare_inputs
from alphatune.member.learning.network import Network
from alphatune.member.learning.scoring import in_label_units, outputs_for
from alphatune.schema import Schema


def predict(network: Network, schema: Schema, data: Any, **reading: Any) -> pd.DataFrame:
    inputs = prepare_inputs(Path(data) if isinstance(data, str | os.PathLike) else data, schema, **reading)
    outputs = outputs_for(network, inputs)
    if broken := (~outputs.isfinite()).any(dim=1).nonzero().flatten().tolist():
        raise InputError(f"the model gives no finite output for data row {broken[0] + 1}; check its values")
    columns: dict[str, Any] = {"file": inputs.names} if inputs.names else {}
    if schema.kind == "regression":
        return pd.DataFrame(columns | {"prediction": in_label_units(outputs[:, 0], schema)})
    probabilities = outputs.double().softmax(dim=1).numpy()
    columns["prediction"] = np.array(schema.classes)[probabilities.argmax(axis=1)]
    columns |= {f"probability_{name}": probabilities[:, i] for i, name in enumerate(schema.classes)}
    return pd.DataFrame(
        columns, index=data.index if isinstance(data, pd.DataFrame) and len(data) == len(inputs) else None
    )
