"""Random streams that depend on what they are for and on nothing else, so any round can be replayed."""

import hashlib
import json

import numpy as np


def derive_seed(seed: int, purpose: str, *context: str | int) -> int:
    """A 63-bit seed from the market's seed, a purpose, and a context such as the round and the member."""
    digest = hashlib.sha256(json.dumps([seed, purpose, *context]).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1


def stream(seed: int, purpose: str, *context: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, purpose, *context))
