"""Hashing codes inside a graph, as `hashing` does outside it. It covers codes in Latin letters."""

import unicodedata
from functools import cache

import numpy as np

from alphatune.inputs.graph import Value
from alphatune.inputs.table.graph_spellings import escaped
from alphatune.inputs.table.hashing import LENGTH, PRIME, SYMBOL_BITS, WEIGHTS, symbols
from alphatune.schema import fold

_SPACE = r"\t-\r \x{a0}"
_LAST_LATIN = 0x17F
_RESPELT_NUMBER = rf"[{_SPACE}]*(\+[0-9.]+|-[0.][0-9.]*|0*\.0000[0-9]*[1-9][0-9]*)[{_SPACE}]*"
"""The plain numbers whose characters `predict` changes before it hashes them."""


def can_hash(cells: Value) -> Value:
    """Whether `buckets_of` gives each cell the buckets that `predict` does."""
    return cells.matches(f"[{_SPACE}{escaped(''.join(_letters()))}]*") & ~cells.matches(_RESPELT_NUMBER)


def buckets_of(cells: Value, buckets: int) -> Value:
    """The two buckets of each cell. Each binary digit of each character is one test."""
    weights = {}
    for index in range(LENGTH):
        for bit in range(SYMBOL_BITS):
            holders = "".join(letter for letter, symbol in _letters().items() if symbol >> bit & 1)
            weights[f"{_before(index, '')}[{escaped(holders)}].*"] = WEIGHTS[index].astype(float) * 2**bit
        weights[f"{_before(index, '.')}[^{_SPACE}.{'' if index else '0'}].*"] = WEIGHTS[-1].astype(float)
    found = cells.graph.stack([cells.matches(pattern) for pattern in weights]).cast(np.float64)
    sums = found.then("MatMul", np.array([*weights.values()])).cast(np.int64)
    return sums.then("Mod", PRIME).then("Mod", buckets)


def _before(index: int, excluded: str) -> str:
    """The pattern of what precedes the character with this index, and holds no `excluded` one."""
    if not index:
        return f"[{_SPACE}0]*"
    return f"[{_SPACE}0]*[^{_SPACE}0{excluded}](?:[{_SPACE}]*[^{_SPACE}{excluded}]){{{index - 1}}}[{_SPACE}]*"


@cache
def _letters() -> dict[str, int]:
    """The symbol of each character that folds to a single one, whatever stands beside it."""
    folded = {letter: fold(letter) for letter in map(chr, range(ord("!"), _LAST_LATIN + 1))}
    single = {k: v for k, v in folded.items() if len(v) == 1 and not unicodedata.combining(v)}
    return dict(zip(single, symbols(np.array([*map(ord, single.values())])).tolist(), strict=True))
