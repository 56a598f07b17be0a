"""Distributions kept in logs, so that an exponentiated-gradient step cannot overflow."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


def normalise_logs(logs: Vector) -> tuple[float, ...]:
    shifted = logs - logs.max()
    return tuple((shifted - np.log(np.exp(shifted).sum())).tolist())
