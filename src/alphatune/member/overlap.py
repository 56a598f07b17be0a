"""A member's rows as keyed digests, from which the operator counts the rows that two members share.

The members hold the key and the operator does not, so it can test no guess at a row. Only rows that could
not be equal by chance are listed.
"""

from typing import Any, Protocol

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from alphatune.data.identity import Identity
from alphatune.protocol.messages import RowDigests


class KeyRing(Protocol):
    """How the members come to hold one key. The first of them by name deals it."""

    def deal(self) -> dict[str, str]:
        """The key, sealed for each member. It is empty unless this member deals."""

    def open(self, sealed: str) -> bytes:
        """The key in what was sealed for this member."""


class OneMachine:
    """Whoever runs all the members has their rows already, so here the key need be no secret."""

    def deal(self) -> dict[str, str]:
        return {}

    def open(self, sealed: str) -> bytes:
        return bytes(32)


def row_digests(identity: Identity, key: bytes) -> RowDigests:
    """The digests are sorted, so that their order says nothing."""
    blocks = np.column_stack([identity.content, identity.labels])[identity.is_distinctive].astype("<u8")
    # A block cipher on a single block is a keyed permutation, which is all that is wanted here.
    hidden = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.tobytes())
    digests: NDArray[Any] = np.unique(np.frombuffer(hidden, "<i8")[::2])
    return RowDigests(digests=digests, unlisted=int(np.count_nonzero(~identity.is_distinctive)))
