"""The small files that parties send each other to enrol: a member's request, and the roster."""

import base64
import hashlib
import io
import json
import re
import textwrap
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import ValidationError

from alphatune.enrolment import certificates, kits
from alphatune.enrolment.keys import Signer
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.market_file.consistency import name_problems
from alphatune.protocol.messages import Digest
from alphatune.records import ledger
from alphatune.records.files import sha256, write_atomically
from alphatune.terms.keys import MAX_MEMBERS

_MAX_BYTES = 2**20

_CLAIM = "alphatune.json"

ROSTER = "roster.json"

_LETTERS = 20


def files_in(source: Path | BinaryIO) -> dict[str, bytes]:
    with zipfile.ZipFile(source) as opened:
        return {name: opened.open(name).read(_MAX_BYTES) for name in opened.namelist()[: 4 * MAX_MEMBERS]}


def read_archive(path: Path, what: str) -> dict[str, bytes]:
    """The files in an archive, by name. `what` is what the archive should be, for the message."""
    try:
        return files_in(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # zipfile fails in many ways, which all mean the same here
        raise InputError(f"{path} is not {what}") from error


def archive(contents: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in contents.items():
            opened.writestr(name, content)
    return buffer.getvalue()


def write_archive(path: Path, contents: Mapping[str, bytes]) -> None:
    write_atomically(path, archive(contents))


class _Claim(Frozen):
    format: Literal[1, 2] = 2
    member: str | None = None
    """Format 1 does not give the name, so the operator must."""
    key: Digest
    signatures: tuple[str, ...]
    """The request is signed by that key, and by the key that it replaces if there is one."""


@dataclass(frozen=True)
class Request:
    """A member's request to enrol, which binds its name, its signing key and the key for its certificate."""

    path: Path
    member: str
    pem: bytes
    """The certificate signing request, as the member wrote it."""
    claim: _Claim

    @property
    def csr(self) -> x509.CertificateSigningRequest:
        return x509.load_pem_x509_csr(self.pem)

    @property
    def key(self) -> str:
        return self.claim.key

    def is_signed_by(self, key: str | None) -> bool:
        if not key:
            return False
        statement = _statement(self.member, self.pem, self.claim.key)
        return any(ledger.is_signed(statement, signature, key) for signature in self.claim.signatures)

    def is_for(self, certificate: x509.Certificate) -> bool:
        return certificate.public_key() == self.csr.public_key()


def write_request(
    path: Path, member: str, csr: x509.CertificateSigningRequest, signer: Signer, *earlier: Signer
) -> None:
    pem = csr.public_bytes(Encoding.PEM)
    statement = _statement(member, pem, signer.public_key)
    signatures = tuple(each.sign(statement) for each in (signer, *earlier))
    claim = _Claim(member=member, key=signer.public_key, signatures=signatures)
    write_archive(path, {f"{kits.site(member)}.csr": pem, _CLAIM: claim.model_dump_json().encode()})


def read_request(path: Path, member: str | None = None) -> Request:
    """The request in a file. It must be that of `member`, if the operator says whose it is."""
    files = read_archive(path, "a member's request")
    if not any(name.endswith(".csr") for name in files):
        raise InputError(f"{path} is not a member's request")
    if _CLAIM not in files:
        raise InputError(
            f"{path} lacks its member's signing key; ask it to run `alphatune member request` again"
        )
    try:
        claim = _Claim.model_validate_json(files[_CLAIM])
        requests = {name: x509.load_pem_x509_csr(pem) for name, pem in files.items() if name.endswith(".csr")}
    except ValueError as error:
        raise InputError(f"{path} is damaged, or is a request of a later release") from error
    if (member := member or claim.member) is None:
        raise InputError(f"{path} does not say whose it is; give the member's name with --name")
    if problems := list(name_problems(member)):
        raise InputError(*(f"{path}: {problem}" for problem in problems))
    csr = requests.get(file := f"{kits.site(member)}.csr")
    if csr is None or csr.subject != certificates.subject(kits.site(member), "client"):
        raise InputError(f'{path} is not a request to enrol as the member "{member}"; check the spelling')
    request = Request(path, member, files[file], claim)
    if not (csr.is_signature_valid and request.is_signed_by(request.key)):
        raise InputError(f"{path} was changed after {member} made it; ask for it again")
    return request


def _statement(member: str, pem: bytes, key: str) -> bytes:
    return json.dumps(["alphatune-request-1", member, sha256(pem), key]).encode()


class Roster(Frozen):
    format: Literal[1] = 1
    root: Digest
    keys: dict[str, Digest]

    @property
    def fingerprint(self) -> str:
        """100 bits of a slow hash, so that an operator cannot find two rosters with one fingerprint."""
        text = json.dumps([self.root, sorted(self.keys.items())])
        digest = hashlib.scrypt(text.encode(), salt=b"alphatune-roster-1", n=2**14, r=8, p=1)
        return "-".join(textwrap.wrap(base64.b32encode(digest).decode().lower()[:_LETTERS], 4))

    def has_fingerprint(self, written: str) -> bool:
        """Whether that is the fingerprint, in any case and spacing."""
        return _letters(written) == _letters(self.fingerprint)


def parse_roster(content: bytes, source: Path) -> Roster:
    try:
        return Roster.model_validate_json(content)
    except ValidationError as error:
        raise InputError(f"{source} is damaged, or is a roster of a later release") from error


def roster_in(folder: Path) -> Roster | None:
    """The roster in a party's directory, if it has one."""
    path = folder / ROSTER
    return parse_roster(path.read_bytes(), path) if path.exists() else None


def keys_in(folder: Path) -> dict[str, str]:
    """The keys on the roster in a party's directory. There are none until it has a roster."""
    return roster.keys if (roster := roster_in(folder)) else {}


def write_roster(folder: Path, roster: Roster) -> None:
    write_atomically(folder / ROSTER, roster.model_dump_json(indent=2))


def _letters(written: str) -> str:
    return re.sub(r"[\W_]", "", written).lower()
