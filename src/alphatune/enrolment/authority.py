"""The operator's part in enrolment: the certificate authority, its approvals, and the roster."""

import shutil
from pathlib import Path

from cryptography import x509

from alphatune.enrolment import documents, keys, kits, provisioning
from alphatune.enrolment.documents import Roster
from alphatune.enrolment.kits import Party
from alphatune.errors import InputError
from alphatune.records.files import sha256, write_atomically

PUBLISHED = "roster.zip"
"""The one file that every member is sent: the roster, and all the approvals."""

_MAX_HOST_LENGTH = 64

APPROVED = "approved"
_REVOKED = "revoked"


def create(folder: Path, host: str, port: int, passphrase: str | None = None) -> str:
    """Make the certificate authority and the server's kit, and return the root's fingerprint."""
    if len(host) > _MAX_HOST_LENGTH:
        raise InputError(
            f"--host: a certificate's name has at most {_MAX_HOST_LENGTH} characters, and this has "
            f"{len(host)}; give a shorter alias"
        )
    if ":" in host:
        raise InputError(
            "--host: give a host name or an IPv4 address, and the port as --port. "
            "For IPv6, give a name that resolves to the address"
        )
    with kits.new_directory(folder):
        provisioning.make_authority(folder, host, port, passphrase)
        root = kits.fingerprint(kits.load_certificate(folder / "ca" / kits.ROOT))
        kits.write_party(folder, Party(member=None, root=root))
        renew(folder)
    return root


def renew(folder: Path) -> None:
    """Give the server a new key and certificate under the same root, so that members need do nothing."""
    root = str(kits.read_party(folder, "server").root)
    passphrase = keys.passphrase_of(folder / provisioning.AUTHORITY_KEY)
    keys.read(folder / provisioning.AUTHORITY_KEY)
    shutil.rmtree(request := folder / provisioning.REQUEST_FOLDER, ignore_errors=True)
    provisioning.make_request(folder, provisioning.server_of(folder), passphrase)
    approval = provisioning.sign(folder, provisioning.read_request(folder))
    provisioning.package(folder, request, approval, "server", root)


def approve(folder: Path, path: Path, member: str) -> Roster:
    """Enrol a member, or replace its keys by those that it has signed for with its present one."""
    keys, site = roster_of(folder).keys, kits.site(member)
    request, approval = documents.read_request(path, member), approval_of(folder, site)
    if any(map(request.is_for, revoked_certificates(folder, site))):
        raise InputError(f"the key in {path} was revoked or replaced; ask {member} for a new request")
    if twin := next((name for name, key in keys.items() if key == request.key and name != member), None):
        raise InputError(f'{path} holds the key of "{twin}", and each member needs its own')
    present = certificate_in(approval, site) if approval.exists() else None
    is_known = bool(present and request.is_for(present))
    repeats = is_known and keys.get(member) in (None, request.key)
    if present and not repeats and not request.is_signed_by(keys.get(member)):
        raise InputError(
            f'"{member}" is already enrolled with another key. If that key is lost or is being replaced, '
            "run `alphatune consortium revoke` first"
        )
    if not is_known:
        signed = provisioning.sign(folder, request.files)
        if present:
            _withdraw_approval(folder, site)
        write_atomically(approval, signed)
    return _publish(folder, keys | {member: request.key})


def revoke(folder: Path, member: str) -> Roster:
    """Refuse a member's certificate from now on, and take the member off the roster."""
    keys, site = roster_of(folder).keys, kits.site(member)
    known = member in keys or approval_of(folder, site).exists() or is_revoked(folder, member)
    _withdraw_approval(folder, site)
    if not known:
        raise InputError(
            f'"{member}" has no approval in {folder}, so check the spelling. The roster has '
            f"{', '.join(keys) or 'nobody'}. Any certificate under the name that you gave is now refused"
        )
    return _publish(folder, {name: key for name, key in keys.items() if name != member})


def roster_of(folder: Path) -> Roster:
    return Roster(root=str(kits.read_party(folder, "server").root), keys=documents.keys_in(folder))


def _publish(folder: Path, keys: dict[str, str]) -> Roster:
    roster = roster_of(folder).model_copy(update={"keys": dict(sorted(keys.items()))})
    documents.write_roster(folder, roster)
    contents = [folder / documents.ROSTER, *sorted((folder / APPROVED).glob("*.zip"))]
    documents.write_archive(folder / PUBLISHED, {path.name: path.read_bytes() for path in contents})
    return roster


def approval_of(consortium: Path, site: str) -> Path:
    return consortium / APPROVED / f"{site}.zip"


def certificate_in(approval: Path, site: str) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(documents.read_archive(approval, "an approval")[f"{site}.crt"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{approval} is not an approval of {site}") from error


def is_admitted(consortium: Path, certificate: x509.Certificate) -> bool:
    """Whether a certificate from the consortium's root is a member's present one."""
    site, role = kits.holder(certificate)
    if role != "client":
        return False
    try:
        return certificate_in(approval_of(consortium, site), site) == certificate
    except InputError:
        # An operator may have moved an approval away in order to send it.
        return not (approval_of(consortium, site).exists() or (consortium / _REVOKED / site).exists())


def _withdraw_approval(consortium: Path, site: str) -> None:
    """Refuse every certificate that has been issued under this name so far."""
    (revoked := consortium / _REVOKED / site).mkdir(parents=True, exist_ok=True)
    if (approval := approval_of(consortium, site)).exists():
        approval.replace(revoked / f"{sha256(approval.read_bytes())[:16]}.zip")


def revoked_certificates(consortium: Path, site: str) -> list[x509.Certificate]:
    return [certificate_in(path, site) for path in (consortium / _REVOKED / site).glob("*.zip")]


def is_revoked(consortium: Path, member: str) -> bool:
    site = kits.site(member)
    return (consortium / _REVOKED / site).exists() and not approval_of(consortium, site).exists()


def expiry_warnings(consortium: Path, member: str) -> list[str]:
    if not (approval := approval_of(consortium, site := kits.site(member))).exists():
        return []
    remedy = "ask it to run `alphatune member renew` between markets"
    return kits.expiry_warnings(certificate_in(approval, site), f"the certificate of {member}", remedy)
