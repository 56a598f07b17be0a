"""Private keys on disk, and the key with which a member signs.

Keys are PKCS #8 files that only their owner can read, with or without a passphrase. The signing key is no
part of the certificate, so whoever runs the certificate authority has no hold on it.
"""

import functools
import getpass
import hashlib
import hmac
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from alphatune.errors import InputError
from alphatune.protocol.federation import Reply, Signature
from alphatune.records import ledger, phases

PASSPHRASE = "ALPHATUNE_PASSPHRASE"
NEW_PASSPHRASE = "ALPHATUNE_NEW_PASSPHRASE"
_PRIME = 2**255 - 19


def write(path: Path, key: PrivateKeyTypes, passphrase: str | None = None) -> None:
    """Write a key in one step, so that a crash leaves the file as it was or whole."""
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read(path: Path) -> PrivateKeyTypes:
    passphrase = passphrase_of(path)
    try:
        return serialization.load_pem_private_key(
            path.read_bytes(), passphrase.encode() if passphrase else None
        )
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if passphrase:
            raise InputError(f"the passphrase does not open {path}") from error
        raise InputError(f"{path} is not a private key; restore it from your backup") from error


def read_all(folder: Path) -> dict[Path, PrivateKeyTypes]:
    return {path: read(path) for path in sorted(folder.rglob("*.key"))}


def passphrase_of(path: Path) -> str | None:
    """The passphrase that the user gives for this key, or None if the key has none."""
    try:
        if b"ENCRYPTED PRIVATE KEY" not in path.read_bytes():
            return None
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing; restore it from your backup") from error
    if not (passphrase := os.environ.get(PASSPHRASE) or _typed("Passphrase: ")):
        raise InputError(f"{path} has a passphrase; type it at a terminal, or set {PASSPHRASE}")
    return passphrase


def new_passphrase(variable: str) -> str:
    """A passphrase to lock keys with, from the environment or else typed twice."""
    if passphrase := os.environ.get(variable):
        return passphrase
    if not (passphrase := _typed("New passphrase: ")):
        raise InputError(f"no passphrase was given; type one at a terminal, or set {variable}")
    if _typed("The same again: ") != passphrase:
        raise InputError("the two passphrases differ, and nothing was changed")
    return passphrase


@functools.cache
def _typed(prompt: str) -> str:
    return getpass.getpass(prompt) if sys.stdin.isatty() else ""


@dataclass(frozen=True)
class Signer:
    _key: Ed25519PrivateKey

    @property
    def public_key(self) -> str:
        return self._key.public_key().public_bytes_raw().hex()

    def sign(self, message: bytes) -> str:
        return self._key.sign(message).hex()

    def derive(self, purpose: bytes) -> bytes:
        """A secret that only this key's owner can work out, and that is the same each time."""
        return hmac.digest(self._key.private_bytes_raw(), purpose, "sha256")

    def agree_with(self, public_key: str) -> bytes:
        """The Diffie-Hellman secret with another signer. RFC 7748 maps Ed25519's curve onto X25519's."""
        y = int.from_bytes(bytes.fromhex(public_key), "little") % 2**255
        theirs = X25519PublicKey.from_public_bytes(
            ((1 + y) * pow(1 - y, -1, _PRIME) % _PRIME).to_bytes(32, "little")
        )
        scalar = hashlib.sha512(self._key.private_bytes_raw()).digest()[:32]
        return X25519PrivateKey.from_private_bytes(scalar).exchange(theirs)

    def sign_reply(self, reply: Reply, kind: str, anchor: str, asked: str) -> Reply:
        """The salt is secret yet repeatable, so that asking again gives the very same line."""
        salt = hmac.digest(self._key.private_bytes_raw(), f"salt {anchor} {asked}".encode(), "sha256").hex()
        body = ledger.seal(salt, reply.body) if kind in phases.SEALED else reply.body
        said = ledger.line_statement(anchor, kind, reply.key.round, reply.key.member, asked, body)
        signature = Signature(asked=asked, salt=salt, value=self.sign(said))
        return reply.model_copy(update={"signature": signature})


def create_signing_key(path: Path, passphrase: str | None = None) -> None:
    write(path, Ed25519PrivateKey.generate(), passphrase)


def read_signing_key(path: Path) -> Signer:
    if not isinstance(key := read(path), Ed25519PrivateKey):
        raise InputError(f"{path} is not a signing key; restore it from your backup")
    return Signer(key)
