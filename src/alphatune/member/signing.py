"""A member's signing key. It is no part of the certificate, so whoever runs the CA has no hold on it."""

import hmac
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from alphatune.errors import InputError
from alphatune.member import private_keys
from alphatune.protocol.federation import Reply, Signature
from alphatune.records import ledger, phases, signatures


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
        body = ledger.seal(salt, reply.body) if kind in phases.SEALED else reply.body
        said = signatures.statement(anchor, kind, reply.key.round, reply.key.member, asked, body)
        signature = Signature(asked=asked, salt=salt, value=self.sign(said))
        return reply.model_copy(update={"signature": signature})


def create_key(path: Path, passphrase: str | None = None) -> None:
    private_keys.write(path, Ed25519PrivateKey.generate(), passphrase)


def read_key(path: Path) -> Signer:
    if not isinstance(key := private_keys.read(path), Ed25519PrivateKey):
        raise InputError(f"{path} is not a signing key; restore it from your backup")
    return Signer(key)
