"""The secrets that deployed members share without the operator, which rest on their keys in the roster."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from alphatune.enrolment.keys import Signer
from alphatune.errors import RunError


@dataclass(frozen=True)
class RosterKeyRing:
    signer: Signer
    keys: Mapping[str, str]
    """Each member's public key."""
    terms: str
    """The terms as JSON, so that digests from two markets cannot be compared."""

    def deal(self, dealer: str | None = None) -> dict[str, str]:
        if self.keys.get(dealer or min(self.keys)) != self.signer.public_key:
            return {}
        key = self.signer.derive(b"alphatune-overlap-1" + self.terms.encode())
        return {name: aes_key_wrap(self.shared_with(name), key).hex() for name in self.keys}

    def open(self, sealed: str, dealer: str | None = None) -> bytes:
        dealer = dealer or min(self.keys)
        try:
            return aes_key_unwrap(self.shared_with(dealer), bytes.fromhex(sealed))
        except (InvalidUnwrap, KeyError, ValueError):
            raise RunError(f"refused a key for comparing rows that {dealer} did not seal") from None

    def shared_with(self, name: str) -> bytes:
        purpose = b"alphatune-pair-1" + hashlib.sha256(self.terms.encode()).digest()
        return hmac.digest(self.signer.agree_with(self.keys[name]), purpose, "sha256")
