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
from typing import Literal

from cryptography import x509
from pydantic import ValidationError

from alphatune.enrolment import kits
from alphatune.enrolment.keys import Signer
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.protocol.messages import Digest
from alphatune.records import ledger
from alphatune.records.files import sha256, write_atomically
from alphatune.terms.keys import MAX_MEMBERS

_MAX_BYTES = 2**20

_CLAIM = "alphatune.json"

ROSTER = "roster.json"

_LETTERS = 20


def read_archive(path: Path, what: str) -> dict[str, bytes]:
    """The files in an archive, by name. `what` is what the archive should be, for the message."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()[: 4 * MAX_MEMBERS]
            return {name: archive.open(name).read(_MAX_BYTES) for name in names}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:  # zipfile fails in many ways, which all mean the same here
        raise InputError(f"{path} is not {what}") from error


def write_archive(path: Path, contents: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    write_atomically(path, buffer.getvalue())


class _Claim(Frozen):
    format: Literal[1] = 1
    key: Digest
    signatures: tuple[str, ...]
    """By that key, and by the key that it replaces if there is one."""


@dataclass(frozen=True)
class Request:
    member: str
    files: Mapping[str, bytes]
    """The part that is FLARE's."""
    csr: x509.CertificateSigningRequest
    claim: _Claim

    @property
    def key(self) -> str:
        return self.claim.key

    def is_signed_by(self, key: str | None) -> bool:
        if not key:
            return False
        statement = _statement(self.member, self.files, self.claim.key)
        return any(ledger.is_signed(statement, signature, key) for signature in self.claim.signatures)

    def is_for(self, certificate: x509.Certificate) -> bool:
        return certificate.public_key() == self.csr.public_key()


def write_request(
    path: Path, member: str, files: Mapping[str, bytes], signer: Signer, *earlier: Signer
) -> None:
    statement = _statement(member, files, signer.public_key)
    claim = _Claim(key=signer.public_key, signatures=tuple(s.sign(statement) for s in (signer, *earlier)))
    write_archive(path, {**files, _CLAIM: claim.model_dump_json().encode()})


def read_request(path: Path, member: str) -> Request:
    """A request names its own type and role, so only this member's request for a client's is accepted."""
    files, site = read_archive(path, "a member's request"), kits.site(member)
    try:
        asked = dict(json.loads(files["request.json"]))
        fits = (asked.get("name"), asked.get("cert_type"), asked.get("kind")) == (site, "client", "site")
        csr = x509.load_pem_x509_csr(files[f"{site}.csr"]) if fits else None
        claim = _Claim.model_validate_json(files.pop(_CLAIM)) if _CLAIM in files else None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a member's request") from error
    if not csr:
        raise InputError(f'{path} is not a request to enrol as the member "{member}"; check the spelling')
    if not claim:
        raise InputError(
            f"{path} lacks the signing key of {member}; ask it to run `alphatune member request` again"
        )
    request = Request(member, files, csr, claim)
    if not request.is_signed_by(request.key):
        raise InputError(f"{path} was changed after {member} made it; ask for it again")
    return request


def _statement(member: str, files: Mapping[str, bytes], key: str) -> bytes:
    return json.dumps(
        ["alphatune-request-1", member, sha256(files[f"{kits.site(member)}.csr"]), key]
    ).encode()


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


def keys_in(folder: Path) -> dict[str, str]:
    """The keys on the roster in a party's directory. There are none until it has a roster."""
    path = folder / ROSTER
    return parse_roster(path.read_bytes(), path).keys if path.exists() else {}


def write_roster(folder: Path, roster: Roster) -> None:
    write_atomically(folder / ROSTER, roster.model_dump_json(indent=2))


def _letters(written: str) -> str:
    return re.sub(r"[\W_]", "", written).lower()
