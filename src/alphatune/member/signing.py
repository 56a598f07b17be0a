"""A member's signing key. It is no part of the certificate, so whoever runs the CA has no hold on it."""

import hmac
import os
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from alphatune.errors import InputError
from alphatune.protocol.federation import Reply, Signature
from alphatune.records import ledger, signatures


@dataclass(frozen=True)
class Signer:
    _key: Ed25519PrivateKey

    @property
    def public_key(self) -> str:
        return self._key.public_key().public_bytes_raw().hex()

    def sign(self, message: bytes) -> str:
        return self._key.sign(message).hex()

    def sign_reply(self, reply: Reply, kind: str, anchor: str, asked: str) -> Reply:
        """The salt is secret yet repeatable, so that asking again gives the very same line."""
        salt = hmac.digest(self._key.private_bytes_raw(), f"salt {anchor} {asked}".encode(), "sha256").hex()
        body = ledger.seal(salt, reply.body) if kind in ledger.SEALED else reply.body
        said = signatures.statement(anchor, kind, reply.key.round, reply.key.member, asked, body)
        signature = Signature(asked=asked, salt=salt, value=self.sign(said))
        return reply.model_copy(update={"signature": signature})


def create_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())


def read_key(path: Path) -> Signer:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (OSError, TypeError, ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is missing or is not a signing key; restore it from your backup")
    return Signer(key)
