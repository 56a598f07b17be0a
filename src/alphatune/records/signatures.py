"""Members' signatures on ledger lines.

A member signs, with Ed25519, the UTF-8 of this JSON array, written without spaces or ASCII escapes:

    ["alphatune-line-1", anchor, kind, round, author, asked, body]

`anchor` is the hash of the last line before the step that the line belongs to. Through the chain it binds
the market's nonce, terms and keys and all that was recorded before. `asked` is the digest of the request.
`body` is the line's own, so for a sealed line it is the seal and anyone can check the signature.
"""

import json

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def statement(anchor: str, kind: str, round: int, author: str, asked: str, body: str) -> bytes:
    fields = ["alphatune-line-1", anchor, kind, round, author, asked, body]
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def is_signed(message: bytes, signature: str, key: str) -> bool:
    """The signature and the public key are in hexadecimal."""
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True
