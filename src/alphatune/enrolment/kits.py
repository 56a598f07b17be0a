"""A party's directory, the kit in it, and whether the kit's certificates can be believed."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID
from pydantic import ValidationError

from alphatune.enrolment import keys
from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.records.files import write_atomically

WARNING_PERIOD = timedelta(days=120)
"""A party that runs one market a quarter is warned at least once."""

Side = Literal["server", "client"]

KIT = "kit"
ROOT = "rootCA.pem"
SIGNING_KEY = "signing.key"
_PARTY = "party.json"
_DAMAGED = "files are missing or damaged; restore them from your backup"
_RENEW = {"server": "run `alphatune consortium renew`", "client": "run `alphatune member renew`"}


def load_certificate(path: Path) -> x509.Certificate:
    return x509.load_pem_x509_certificate(path.read_bytes())


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def holder(certificate: x509.Certificate) -> tuple[str, str]:
    """The name and the role, "server" or "client", for which the authority issued the certificate."""
    name, role = (
        " ".join(str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid))
        for oid in (NameOID.COMMON_NAME, NameOID.UNSTRUCTURED_NAME)
    )
    return name, role


def is_issued_by(certificate: x509.Certificate, root: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(root)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def is_in_date(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def expiry_warnings(certificate: x509.Certificate, what: str, remedy: str) -> list[str]:
    """One warning if the certificate is near its end or past it, and otherwise none."""
    end, now = certificate.not_valid_after_utc, datetime.now(UTC)
    if end - now > WARNING_PERIOD:
        return []
    return [f"{what} {'expires' if end > now else 'expired'} on {end:%Y-%m-%d}; {remedy}"]


class Party(Frozen):
    format: Literal[1] = 1
    member: str | None
    """None for the operator."""
    root: str | None = None
    """The SHA-256 of the root certificate, once the party has accepted one."""

    @property
    def side(self) -> Side:
        return "server" if self.member is None else "client"


@dataclass(frozen=True)
class Kit:
    """A kit that has passed inspection."""

    folder: Path
    party: Party
    address: str
    """The operator's host and port."""
    root: x509.Certificate
    certificate: x509.Certificate

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0]

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def certificate_file(self) -> Path:
        return self.folder / "startup" / f"{self.party.side}.crt"

    @property
    def key_file(self) -> Path:
        return self.certificate_file.with_suffix(".key")

    @property
    def warnings(self) -> list[str]:
        renew = f"{_RENEW[self.party.side]} between markets"
        return [
            *expiry_warnings(self.certificate, "your certificate", renew),
            *expiry_warnings(
                self.root, "the consortium's root", "the operator must create a new consortium by then"
            ),
        ]


def site(member: str) -> str:
    """A member's name in its certificate, which allows few characters and reserves some names."""
    plain = re.sub(r"[^A-Za-z0-9]+", "-", member).strip("-")[:24]
    return "-".join(filter(None, ["member", plain, hashlib.sha256(member.encode()).hexdigest()[:16]]))


def read_party(folder: Path, side: Side) -> Party:
    command = "consortium create" if side == "server" else "member request"
    try:
        party = Party.model_validate_json((folder / _PARTY).read_bytes())
    except (OSError, ValidationError):
        party = None
    if party is None or party.side != side:
        raise InputError(f"{folder} is not a directory that `alphatune {command}` made")
    return party


def write_party(folder: Path, party: Party) -> None:
    write_atomically(folder / _PARTY, party.model_dump_json())


@contextmanager
def new_directory(folder: Path) -> Iterator[None]:
    """Make a directory for keys, and remove it again if filling it fails."""
    if folder.exists():
        raise InputError(f"{folder} exists, and keys are never overwritten; choose a new directory")
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder)
        raise


def write(
    folder: Path,
    address: str,
    root: x509.Certificate,
    certificate: x509.Certificate,
    key: PrivateKeyTypes,
    passphrase: str | None,
) -> None:
    """Write the kit of the party that holds this certificate into its directory."""
    startup, side = folder / KIT / "startup", holder(certificate)[1]
    settings = {"format_version": 2, "servers": [{"service": {"target": address}}]}
    write_atomically(startup / f"fed_{side}.json", json.dumps(settings))
    write_atomically(startup / ROOT, root.public_bytes(Encoding.PEM))
    write_atomically(startup / f"{side}.crt", certificate.public_bytes(Encoding.PEM))
    keys.write(startup / f"{side}.key", key, passphrase)


def read_address(folder: Path, side: Side) -> str:
    """The operator's host and port, as a party's kit has them."""
    try:
        settings = json.loads((folder / KIT / "startup" / f"fed_{side}.json").read_bytes())
        return str(settings["servers"][0]["service"]["target"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"the kit in {folder} cannot be used: {_DAMAGED}") from error


def inspect(folder: Path, side: Side) -> Kit:
    """The kit in a party's directory, or `InputError` with every way in which it cannot be trusted."""
    party, startup = read_party(folder, side), folder.absolute() / KIT / "startup"
    if party.root is None:
        raise InputError(
            f"{folder} has no kit yet; give --fingerprint with the letters that the operator read out"
        )
    address = read_address(folder, side)
    try:
        root, own = load_certificate(startup / ROOT), load_certificate(startup / f"{side}.crt")
        problems = _faults(kit := Kit(startup.parent, party, address, root, own))
    except (OSError, ValueError):
        problems = [_DAMAGED]
    if problems:
        raise InputError(*(f"the kit in {folder} cannot be used: {problem}" for problem in problems))
    return kit


def _faults(kit: Kit) -> list[str]:
    faults, own = [], kit.certificate
    if not 0 < kit.port < 2**16:
        faults.append(f"{kit.address} is not a host and port")
    if fingerprint(kit.root) != kit.party.root:
        faults.append("its root certificate is not the one that was accepted")
    elif not is_issued_by(own, kit.root):
        faults.append("its certificate is not from this consortium")
    elif not is_in_date(own):
        faults.append(
            f"its certificate holds from {own.not_valid_before_utc} to {own.not_valid_after_utc}; "
            f"set this machine's clock, or {_RENEW[kit.party.side]}"
        )
    secret = [kit.key_file, *([kit.folder.parent / SIGNING_KEY] if kit.party.member else [])]
    return faults + [
        f"others can read {key.name}; chmod it to 600" for key in secret if key.stat().st_mode & 0o77
    ]
