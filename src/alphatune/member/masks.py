"""Masks that hide a member's part of a sum, and cancel in the whole (Bonawitz et al. 2017).

Two neighbours derive one stream from the secret that they share. One adds it and the other subtracts it,
modulo 2³². The stream also depends on the whole request, so no two requests share a mask, and members who are
sent different requests give a sum of noise. Each member has a few neighbours (Bell et al. 2020).
"""

import hmac
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from alphatune.frozen import Frozen
from alphatune.member.overlap import KeyRing
from alphatune.protocol import codec
from alphatune.protocol.codec import Array
from alphatune.protocol.messages import Digest
from alphatune.records import files

_REACH = 4
"""The members form a ring, and each one's neighbours are so many on either side of it."""
_ROUNDING = 1e-3
"""Kept outputs must be this near the true ones, or a member could pass an audit with others."""


class MaskKeys(Frozen):
    format: Literal[1] = 1
    by_neighbour: Mapping[str, Digest]


class _KeptOutputs(Frozen):
    format: Literal[1] = 1
    outputs: Array


def neighbours(name: str, members: Collection[str], market: str) -> list[str]:
    ring = sorted(members, key=lambda each: files.sha256(f"{market} {each}".encode()))
    own = ring.index(name)
    return sorted({ring[(own + step) % len(ring)] for step in range(-_REACH, _REACH + 1)} - {name})


def keys_for(name: str, members: Collection[str], market: str, key_ring: KeyRing, home: Path) -> MaskKeys:
    """The keys of this market alone. They are kept in the member's folder, where an audit needs them."""
    path = home / f".masks-{market[:16]}.json"
    if kept := files.read_if_checked(path):
        return MaskKeys.model_validate_json(kept)

    def key(other: str) -> str:
        purpose = "\n".join(["alphatune-masks-1", market, *sorted([name, other])])
        return hmac.digest(key_ring.shared_with(other), purpose.encode(), "sha256").hex()

    keys = MaskKeys(by_neighbour={other: key(other) for other in neighbours(name, members, market)})
    files.write_with_checksum(path, keys.model_dump_json().encode())
    return keys


def as_first_found(outputs: NDArray[Any], source: str, home: Path) -> NDArray[Any]:
    """A network's outputs as the member first worked them out. `source` is a digest of what they come from.

    Another processor rounds them otherwise. Two answers under one mask would then differ by a single row.
    """
    path = home / f".masks-{source[:16]}.outputs"
    if kept := files.read_if_checked(path):
        first = codec.unpack(_KeptOutputs, kept).outputs
        if first.shape == outputs.shape and np.allclose(first, outputs, rtol=_ROUNDING, atol=_ROUNDING):
            return first
    files.write_with_checksum(path, codec.pack(_KeptOutputs(outputs=outputs)))
    return outputs


def masked(values: NDArray[Any], name: str, keys: MaskKeys, asked: str) -> NDArray[Any]:
    """`asked` is the digest of the request."""
    hidden, zeros = values.astype(np.uint32), bytes(4 * values.size)
    for other, key in keys.by_neighbour.items():
        once = hmac.digest(bytes.fromhex(key), asked.encode(), "sha256")
        stream = Cipher(algorithms.AES(once), modes.CTR(bytes(16))).encryptor().update(zeros)
        mask = np.frombuffer(stream, "<u4").reshape(values.shape)
        (np.add if name < other else np.subtract)(hidden, mask, out=hidden)
    return hidden
