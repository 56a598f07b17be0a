"""How far a replayed answer is from the recorded one, and where two ledger entries first differ."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from alphatune.records.transcripts import SentAnswer

_INCIDENTAL = ("trained", "scored", "file")
"""Counts of work and a model file's hash, which any rounding may change."""


def gap(recorded: SentAnswer, replayed: SentAnswer) -> float:
    """The largest ‖recorded − replayed‖ / ‖replayed‖ over the arrays, with all other numbers as one more.

    It is infinite if the answers differ in anything but their numbers.
    """
    theirs, ours = (
        {path: value for path, value in leaves(json.loads(answer.body)) if path[-1] not in _INCIDENTAL}
        for answer in (recorded, replayed)
    )
    numbers = [path for path in ours if isinstance(ours[path], float) and isinstance(theirs.get(path), float)]
    forms = [
        (leaf | dict.fromkeys(numbers), {name: (a.dtype, a.shape) for name, a in answer.arrays.items()})
        for leaf, answer in ((theirs, recorded), (ours, replayed))
    ]
    if forms[0] != forms[1]:
        return math.inf
    of_numbers = _distance([theirs[path] for path in numbers], [ours[path] for path in numbers])
    return max([of_numbers, *(_distance(recorded.arrays[name], a) for name, a in replayed.arrays.items())])


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each plain value within JSON, with the keys and places that lead to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, str(key)))
    else:
        yield path, value


def _distance(recorded: ArrayLike, replayed: ArrayLike) -> float:
    theirs, ours = np.asarray(recorded, np.float64), np.asarray(replayed, np.float64)
    apart, length = float(np.linalg.norm(theirs - ours)), float(np.linalg.norm(ours))
    return apart / length if length and math.isfinite(apart) else math.inf if apart else 0.0
