"""Secret and repeatable randomness for noise and sampling. The market's seed is public and plays no part."""

import hmac
import json
from typing import Any

import numpy as np
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from numpy.typing import NDArray


def keyed(secret: bytes, purpose: str, *context: object) -> bytes:
    return hmac.digest(secret, json.dumps([purpose, *context], sort_keys=True).encode(), "sha256")


class SecretStream:
    """ChaCha20's key stream. NumPy's and torch's generators can be worked out from their outputs."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor()

    def uniform(self, count: int) -> NDArray[Any]:
        """Numbers strictly between 0 and 1."""
        words = np.frombuffer(self._cipher.update(bytes(8 * count)), "<u8")
        return np.asarray(((words >> 12) + 0.5) / 2**52)

    def normal(self, count: int) -> torch.Tensor:
        values: torch.Tensor = torch.special.ndtri(torch.from_numpy(self.uniform(count)))
        return values
