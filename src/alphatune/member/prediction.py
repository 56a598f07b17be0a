"""Applying a finished model to new rows."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from alphatune.errors import InputError
from alphatune.member.data import prepare_inputs
from alphatune.member.learning.kinds import KINDS
from alphatune.member.learning.network import Network
from alphatune.member.learning.runtime import reporting_memory
from alphatune.member.learning.scoring import outputs_for
from alphatune.schema import Schema


@reporting_memory()
def predict(network: Network, schema: Schema, data: Any, **reading: Any) -> pd.DataFrame:
    inputs = prepare_inputs(Path(data) if isinstance(data, str | os.PathLike) else data, schema, **reading)
    outputs = outputs_for(network, inputs)
    if broken := (~outputs.isfinite()).any(dim=1).nonzero().flatten().tolist():
        raise InputError(f"the model gives no finite output for data row {broken[0] + 1}; check its values")
    columns: dict[str, Any] = {"file": inputs.names} if inputs.names else {}
    columns |= KINDS[schema.kind].columns(outputs, schema)
    return pd.DataFrame(
        columns, index=data.index if isinstance(data, pd.DataFrame) and len(data) == len(inputs) else None
    )
