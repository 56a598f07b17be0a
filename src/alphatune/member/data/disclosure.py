"""What may be said about a column without giving a row away."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from alphatune.member.data.cells import MISSING, Cells
from alphatune.schema import COMMON, Moments

_PERSONAL = re.compile(
    r"(.*[^a-z])?(id|uuid|guid|mrn|ssn|iban|e-?mail|phone|telephone|address|(first|last|full|sur|user)?name)"
    r"|id[^a-z].*|unnamed: \d+"
)
_NUMBERING = re.compile(
    r"(.*[^a-z])?(number|num|no|nr|index|idx|record|row|key|code|serial|case|patient)\.?|#"
)
_FLAGS = {"yes", "no", "y", "n", "true", "false"}
_CONVINCING_ROWS = 50


def moments(values: NDArray[Any]) -> Moments | None:
    """NaN is skipped. So are a few exceptions to a constant, which the mean would give away."""
    values = values[~np.isnan(values)]
    if len(values) < COMMON:
        return None
    distinct, counts = np.unique(values, return_counts=True)
    most = int(counts.max())
    if most > 1 and len(values) - most < COMMON:
        return Moments(count=most, mean=distinct[counts.argmax()], variance=0.0) if most >= COMMON else None
    return Moments(count=len(values), mean=float(values.mean()), variance=float(values.var()))


def common_values(cells: Cells, rows: NDArray[Any], groups: NDArray[Any] | None) -> tuple[list[str], float]:
    """The values that enough rows share, or enough groups, and the share of the cells that they cover."""
    rows = rows[~cells.missing[rows]]
    codes, texts = cells.categories()
    codes = codes[rows]
    witnesses = codes if groups is None else np.unique(np.stack([codes, groups[rows]]), axis=1)[0]
    common = np.bincount(witnesses, minlength=len(texts)) >= COMMON
    values = sorted(texts[code] for code in np.flatnonzero(common) if texts[code] not in MISSING)
    return values, float(common[codes].mean()) if len(codes) else 1.0


def is_identifier(title: str, cells: Cells) -> bool:
    """Whether a column names people or numbers records, going by its title and the pattern of its values."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", " ", title).lower()
    numbers = cells.numbers[~np.isnan(cells.numbers)]
    is_flag = (_FLAGS | MISSING).issuperset(cells.words) and np.isin(numbers, (0, 1)).all()
    if name.isdigit() or is_flag or (numbers % 1).any():
        return False
    if _PERSONAL.fullmatch(name):
        return True
    if len(numbers) < 2 * COMMON or cells.worded.any() or not pd.Index(numbers).is_unique:
        return False
    crowded = np.ptp(numbers) < 3 * len(numbers)
    one_length = numbers.min() >= 1e7 and len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    return bool(_NUMBERING.fullmatch(name) or (len(numbers) >= _CONVINCING_ROWS and (crowded or one_length)))
