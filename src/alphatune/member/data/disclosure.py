"""What may be said about a column without giving a row away."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alphatune.member.data.cells import MISSING, Cells
from alphatune.schema import COMMON, Moments


def moments(values: NDArray[Any]) -> Moments | None:
    """The moments, without NaN and without a few exceptions to a constant, which they would give away."""
    if math.isnan(total := np.add.reduce(values)):
        total = np.add.reduce(values := values[~np.isnan(values)])
    if len(values) < COMMON:
        return None
    if len(set(values[: 8 * COMMON].tolist())) <= COMMON:  # Otherwise no value has so few exceptions.
        distinct, counts = np.unique(values, return_counts=True)
        most = int(counts.max())
        if most > 1 and len(values) - most < COMMON:
            return (
                Moments(count=most, mean=distinct[counts.argmax()], variance=0.0) if most >= COMMON else None
            )
    mean = float(total) / len(values)
    return Moments(
        count=len(values), mean=mean, variance=float(np.add.reduce(np.square(values - mean))) / len(values)
    )


def common_values(cells: Cells, rows: NDArray[Any], groups: NDArray[Any] | None) -> tuple[list[str], float]:
    """The values that enough rows share, or enough groups, and the share of the cells that they cover."""
    rows = rows[~cells.missing[rows]]
    codes, texts = cells.categories()
    codes = codes[rows]
    witnesses = codes if groups is None else np.unique(np.stack([codes, groups[rows]]), axis=1)[0]
    common = np.bincount(witnesses, minlength=len(texts)) >= COMMON
    values = sorted(texts[code] for code in np.flatnonzero(common) if texts[code] not in MISSING)
    return values, float(common[codes].mean()) if len(codes) else 1.0
