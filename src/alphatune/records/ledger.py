"""The ledger's lines: hash-chained JSON that members sign, with private bodies replaced by salted hashes.

A member signs, with Ed25519, the UTF-8 of this JSON array, written without spaces or ASCII escapes:

    ["alphatune-line-1", anchor, kind, round, author, asked, body]

`anchor` is the hash of the last line before the step that the line belongs to. Through the chain it binds
the market's nonce, terms and keys and all that was recorded before. `asked` is the digest of the request.
`body` is the line's own, so for a sealed line it is the seal and anyone can check the signature.
"""

import json
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ValidationError

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen, unless_default, upgrade_advice
from alphatune.records.files import sha256

GENESIS = "0" * 64

Version = Literal[1, 2, 3]
"""The formats that this release reads; see `records.formats`."""
LATEST: Version = 3


class TornLine(VerificationError):
    """The ledger ends within a line, as it does after a crash."""


class _Content(Frozen):
    kind: str
    author: str | None = None
    """A member, or None for the coordinator."""
    round: int = 0
    body: str
    asked: str | None = None
    """The digest of the request that a signed line answers."""
    signature: str | None = None
    """The author's signature, in a deployed market, on what `line_statement` gives."""
    transcripts: dict[str, str] = unless_default({})
    """On the line that ends a step, the digest of each member's tasks; see `records.transcripts`."""


class Entry(_Content):
    """An entry that does not have its place in the chain yet."""

    salt: str | None = None
    """An author who signs a sealed entry chooses its salt, since the signature covers the seal."""


class Line(_Content):
    version: Version
    number: int
    previous: str
    """The SHA-256 of the line before, without its newline."""


class Opening(Frozen):
    """The body behind a sealed line."""

    version: Version
    number: int
    salt: str
    body: str

    @property
    def seal(self) -> str:
        return seal(self.salt, self.body)


@dataclass(frozen=True)
class Head:
    lines: int = 0
    digest: str = GENESIS


def seal(salt: str, body: str) -> str:
    return sha256((salt + body).encode())


def extend(
    head: Head, entries: Iterable[Entry], version: Version, sealed: Collection[str]
) -> tuple[str, str]:
    """Chain entries after `head`. Returns the text to add to the ledger and to the openings."""
    lines, openings = [], []
    for entry in entries:
        number, fields = head.lines + 1, dict(entry)
        salt = fields.pop("salt") or secrets.token_hex(32)
        if entry.kind in sealed:
            opening = Opening(version=version, number=number, salt=salt, body=entry.body)
            openings.append(opening.model_dump_json() + "\n")
            fields |= {"body": opening.seal}
        text = Line(version=version, number=number, previous=head.digest, **fields).model_dump_json()
        lines.append(text + "\n")
        head = Head(number, sha256(text.encode()))
    return "".join(lines), "".join(openings)


def read_lines(raw_lines: Iterable[bytes], head: Head = Head()) -> Iterator[tuple[Line, Head]]:
    """Each line with the head that it makes, once it is seen to follow the one before."""
    for raw in raw_lines:
        number = head.lines + 1
        if not raw.endswith(b"\n"):
            raise TornLine(
                f"ledger line {number} is torn; repeat the command that ran the market to repair it"
            )
        with reading(f"ledger line {number}"):
            line = Line.model_validate_json(raw)
        if line.number != number:
            raise VerificationError(
                f"ledger line {number} is numbered {line.number}: a line was dropped, added or moved"
            )
        if line.previous != head.digest:
            raise VerificationError(
                f"ledger line {number} does not follow line {number - 1}: one of the two was altered"
            )
        head = Head(number, sha256(raw[:-1]))
        yield line, head


def read_openings(raw_lines: Iterable[bytes]) -> Iterator[Opening]:
    for number, raw in enumerate(raw_lines, start=1):
        with reading(f"opening {number}"):
            yield Opening.model_validate_json(raw)


@contextmanager
def reading(what: object) -> Iterator[None]:
    """A stored value that does not validate within is a failed verification, with the reason."""
    try:
        yield
    except ValidationError as error:
        raise VerificationError(unreadable(what, error)) from error


def unreadable(what: object, error: ValueError) -> str:
    """Why something stored cannot be read: it is from a later release, or it is damaged."""
    reason = first_reason(error) if isinstance(error, ValidationError) else error
    return upgrade_advice(what, error) or f"{what} is damaged: {reason}"


def first_reason(error: ValidationError) -> str:
    detail = error.errors()[0]
    return f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}".removeprefix(": ")


def line_statement(anchor: str, kind: str, round: int, author: str, asked: str, body: str) -> bytes:
    fields = ["alphatune-line-1", anchor, kind, round, author, asked, body]
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def is_signed(message: bytes, signature: str, key: str) -> bool:
    """The signature and the public key are in hexadecimal."""
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True
