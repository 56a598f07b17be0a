"""A member's request to enrol: FLARE's request for a certificate, with the member's signing key beside it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cryptography import x509

from alphatune.engines.flare import archives, kits
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.member.signing import Signer
from alphatune.protocol.messages import Digest
from alphatune.records import signatures
from alphatune.records.ledger import sha256

_CLAIM = "alphatune.json"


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
    claim: _Claim | None
    """None in a request that release 0.1 made."""

    @property
    def key(self) -> str | None:
        return self.claim.key if self.claim else None

    def is_signed_by(self, key: str | None) -> bool:
        if not (key and self.claim):
            return False
        statement = _statement(self.member, self.files, self.claim.key)
        return any(signatures.is_signed(statement, signature, key) for signature in self.claim.signatures)

    def is_for(self, certificate: x509.Certificate) -> bool:
        return certificate.public_key() == self.csr.public_key()


def write(path: Path, member: str, files: Mapping[str, bytes], signer: Signer, *earlier: Signer) -> None:
    statement = _statement(member, files, signer.public_key)
    claim = _Claim(key=signer.public_key, signatures=tuple(s.sign(statement) for s in (signer, *earlier)))
    archives.write(path, {**files, _CLAIM: claim.model_dump_json().encode()})


def read(path: Path, member: str) -> Request:
    """A request names its own type and role, so only this member's request for a client's is accepted."""
    files, site = archives.read(path, "a member's request"), kits.site(member)
    try:
        asked = dict(json.loads(files["request.json"]))
        fits = (asked.get("name"), asked.get("cert_type"), asked.get("kind")) == (site, "client", "site")
        csr = x509.load_pem_x509_csr(files[f"{site}.csr"]) if fits else None
        claim = _Claim.model_validate_json(files.pop(_CLAIM)) if _CLAIM in files else None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a member's request") from error
    if not csr:
        raise InputError(f'{path} is not a request to enrol as the member "{member}"; check the spelling')
    request = Request(member, files, csr, claim)
    if request.key and not request.is_signed_by(request.key):
        raise InputError(f"{path} was changed after {member} made it; ask for it again")
    return request


def _statement(member: str, files: Mapping[str, bytes], key: str) -> bytes:
    return json.dumps(
        ["alphatune-request-1", member, sha256(files[f"{kits.site(member)}.csr"]), key]
    ).encode()
