"""A member's rows as keyed digests, from which the operator counts the rows that two members share.

The members hold the key and the operator does not, so it can test no guess at a row. Only rows that could
not be equal by chance are listed. The others are summed into a tally, which shows no single row.
"""

from typing import Any, Protocol

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from alphatune.data.identity import Identity
from alphatune.mechanism.overlap import TALLY_LENGTH
from alphatune.protocol.messages import RowDigests

_FEWEST_VALUES, _FEWEST_TALLIED = 20, 50
"""A tally of fewer different rows would show how often each occurs, and one of fewer rows proves nothing."""


class KeyRing(Protocol):
    """The secrets that members hold and the operator does not. One of them deals a key to all."""

    def deal(self, dealer: str | None = None) -> dict[str, str]:
        """The key, sealed for each member. It is empty unless this is the dealer, by default the first."""

    def open(self, sealed: str, dealer: str | None = None) -> bytes:
        """The key in what was sealed for this member."""

    def shared_with(self, name: str) -> bytes:
        """The secret that only this member and the named one hold."""


class OneMachine:
    """Whoever runs all the members has their rows already, so here the key need be no secret."""

    def deal(self, dealer: str | None = None) -> dict[str, str]:
        return {}

    def open(self, sealed: str, dealer: str | None = None) -> bytes:
        return bytes(32)

    def shared_with(self, name: str) -> bytes:
        return bytes(32)


def row_digests(
    identity: Identity, sections: NDArray[Any], key: bytes, is_new: NDArray[Any] | None = None
) -> RowDigests:
    """`is_new` marks the rows for sale. The digests are sorted, so that their order says nothing more."""
    blocks, is_listed = np.column_stack([identity.content, identity.labels]), identity.is_distinctive
    is_new = np.ones(len(blocks), bool) if is_new is None else is_new
    digests = _hidden(blocks, key)[:, 0]
    sold, offered = (
        _distinct(np.flatnonzero(is_listed & which), digests, sections) for which in (~is_new, is_new)
    )
    listed = np.concatenate([sold, offered])
    _, firsts, counts = np.unique(digests[~is_listed], return_index=True, return_counts=True)
    if len(counts) < _FEWEST_VALUES or counts.sum() < _FEWEST_TALLIED:
        firsts, counts = firsts[:0], counts[:0]
    return RowDigests(
        digests=digests[listed],
        sections=sections[listed],
        sold=len(sold),
        unlisted=int(np.count_nonzero(~is_listed & is_new)),
        tally=_tally(blocks[~is_listed][firsts], counts, key),
        tallied=int(counts.sum()),
    )


def _distinct(rows: NDArray[Any], digests: NDArray[Any], sections: NDArray[Any]) -> NDArray[Any]:
    """One of these rows for each digest, in the digests' order. A copy that is trained on comes first."""
    rows = rows[np.argsort(sections[rows], kind="stable")]
    return np.asarray(rows[np.unique(digests[rows], return_index=True)[1]])


def _hidden(blocks: NDArray[Any], key: bytes) -> NDArray[Any]:
    """A block cipher on a single block is a keyed permutation, which is all that is wanted here."""
    hidden = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.astype("<u8").tobytes())
    return np.frombuffer(hidden, "<i8").reshape(-1, 2)


def _tally(blocks: NDArray[Any], counts: NDArray[Any], key: bytes) -> NDArray[Any]:
    """The sum, over the rows, of a list of signs that the key draws for each value of a row."""
    signs, sums = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) - 1, []
    for _ in range(TALLY_LENGTH // 128):
        blocks = _hidden(blocks, key)
        sums += [np.bincount(byte, counts, 256) @ signs for byte in blocks.view(np.uint8).T]
    return np.concatenate(sums).astype(np.int64)
