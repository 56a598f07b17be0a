"""Members whose only input is the column "x", and new rows for their schema."""

import numpy as np
import pandas as pd

from alphatune.serving.prediction import prepare_inputs
from alphatune.terms import MemberConfig

ROWS = 300


def coins(rows):
    return np.random.default_rng(7).permutation(rows) % 2


def member(values, beside=None, **keys):
    """A member that trains on every row, in order."""
    frame = pd.DataFrame({"x": values, **(beside or {}), "label": coins(len(values))})
    return MemberConfig(data=frame, validation=frame, test=frame, **keys)


def holding(values, *codes):
    """The values, with each code in every twentieth row."""
    cells = np.array(values, object)
    for first, code in enumerate(codes):
        cells[first::20] = code
    return cells


def feature_of(market):
    return market.schema.features[0]


def new_inputs(market, cells, **reading):
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object), "beside": 1})
    return prepare_inputs(frame, market.schema, **reading).take(slice(None))
