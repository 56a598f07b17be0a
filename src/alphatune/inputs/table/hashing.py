"""Hashing a code to two of a column's buckets, so that a model learns from codes that nobody discloses.

ONNX has no hash of a text, but it can test a pattern. So this hash is a weighted sum of the code's characters
modulo a prime, which `graph_hashing` builds from patterns. Stored models rely on every detail of it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LENGTH = 32
"""Only so many characters count, apart from spaces and leading zeros."""
SYMBOL_BITS = 7
PRIME = 2**31 - 1
WEIGHTS = (
    np.frombuffer(hashlib.shake_128(b"alphatune").digest(8 * (LENGTH + 1)), "<u4").reshape(-1, 2) % PRIME
)
"""For both hashes, the weight of each character, and then that of the length before any point."""


def symbols(points: NDArray[Any]) -> NDArray[Any]:
    """The value of each code point. A zero and a point have none, so that 250 and 250.0 are one code."""
    return np.where(np.isin(points, (0, ord("0"), ord("."))), 0, points % (2**SYMBOL_BITS - 1) + 1)


def buckets_of(texts: Sequence[str], buckets: int) -> NDArray[Any]:
    """The two buckets of each folded text."""
    keys = [text.replace(" ", "").lstrip("0")[:LENGTH] for text in texts]
    points = np.array(keys, f"<U{LENGTH}").view("<u4").reshape(len(keys), LENGTH)
    lengths = np.array([len(key.partition(".")[0]) for key in keys], np.int64)
    terms = np.column_stack([symbols(points), lengths]).astype(np.int64)
    return np.asarray(terms @ WEIGHTS.astype(np.int64) % PRIME % buckets)
