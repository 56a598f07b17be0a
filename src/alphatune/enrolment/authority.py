"""The operator's part in enrolment: the certificate authority, its approvals, and the roster."""

import itertools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from alphatune.enrolment import approvals, certificates, documents, keys, kits
from alphatune.enrolment.approvals import Approval
from alphatune.enrolment.documents import Request, Roster
from alphatune.enrolment.kits import Party
from alphatune.errors import InputError
from alphatune.records.files import sha256, write_atomically

PUBLISHED = "roster.zip"
"""The one file that every member is sent: the roster, and all the approvals."""

_MAX_HOST_LENGTH = 64
_HOST = re.compile(r"([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?\.)*[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?")

_ROOT, _ROOT_KEY = Path("ca", kits.ROOT), Path("ca", "rootCA.key")
APPROVED = "approved"
_REVOKED = "revoked"


def create(folder: Path, host: str, port: int, passphrase: str | None = None) -> str:
    """Make the certificate authority and the operator's kit, and return the root's fingerprint."""
    _require_host(host)
    with kits.new_directory(folder):
        root = certificates.make_root(root_key := certificates.new_key())
        keys.write(folder / _ROOT_KEY, root_key, passphrase)
        write_atomically(folder / _ROOT, root.public_bytes(Encoding.PEM))
        kits.write_party(folder, Party(member=None, root=kits.fingerprint(root)))
        _write_kit(folder, f"{host}:{port}", root_key, passphrase)
    return kits.fingerprint(root)


def _require_host(host: str) -> None:
    if len(host) > _MAX_HOST_LENGTH:
        raise InputError(
            f"--host: a certificate's name has at most {_MAX_HOST_LENGTH} characters, and this has "
            f"{len(host)}; give a shorter alias"
        )
    if not _HOST.fullmatch(host):
        raise InputError(
            "--host: give a host name or an IPv4 address, and the port as --port. "
            "For IPv6, give a name that resolves to the address"
        )


def renew(folder: Path) -> None:
    """Give the operator a new key and certificate under the same root, so that members need do nothing."""
    kits.read_party(folder, "server")
    root_key, passphrase = certificates.read_key(folder / _ROOT_KEY), keys.passphrase_of(folder / _ROOT_KEY)
    _write_kit(folder, kits.read_address(folder, "server"), root_key, passphrase)


def _write_kit(folder: Path, address: str, root_key: RSAPrivateKey, passphrase: str | None) -> None:
    key, root = certificates.new_key(), kits.load_certificate(folder / _ROOT)
    certificate = certificates.issue(address.rpartition(":")[0], "server", key.public_key(), root, root_key)
    kits.write(folder, address, root, certificate, key, passphrase)


def approve(folder: Path, *requests: Request) -> Roster:
    """Enrol members, or replace a member's keys by those that it has signed for with its present one.

    If any request is refused, none is approved.
    """
    before = roster_of(folder).keys
    after = before | {request.member: request.key for request in requests}
    problems = [problem for request in requests for problem in _objections(folder, request, before, after)]
    for first, second in itertools.combinations(requests, 2):
        if first.member == second.member:
            problems.append(f'{first.path} and {second.path} both ask to be "{first.member}"; give only one')
    if problems:
        raise InputError(*problems)
    if new := [request for request in requests if not _has_certificate(folder, request)]:
        root, root_key = kits.load_certificate(folder / _ROOT), certificates.read_key(folder / _ROOT_KEY)
        address = kits.read_address(folder, "server")
        for request in new:
            site = kits.site(request.member)
            certificate = certificates.issue(site, "client", request.csr.public_key(), root, root_key)
            if (path := approval_of(folder, site)).exists():
                _withdraw_approval(folder, site)
            write_atomically(path, approvals.pack(Approval(certificate, root, address), root_key))
    return _publish(folder, after)


def _has_certificate(folder: Path, request: Request) -> bool:
    approval = approval_of(folder, site := kits.site(request.member))
    return approval.exists() and request.is_for(certificate_in(approval, site))


def _objections(
    folder: Path, request: Request, before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[str]:
    """Why a request cannot be approved. `before` and `after` are the roster's keys around the approval."""
    member, site = request.member, kits.site(request.member)
    twins = [name for name, key in (*before.items(), *after.items()) if key == request.key and name != member]
    repeats = _has_certificate(folder, request) and before.get(member) in (None, request.key)
    if any(map(request.is_for, revoked_certificates(folder, site))):
        yield f"the key in {request.path} was revoked or replaced; ask {member} for a new request"
    elif twins:
        yield f'{request.path} holds the key of "{twins[0]}", and each member needs its own'
    elif approval_of(folder, site).exists() and not repeats and not request.is_signed_by(before.get(member)):
        yield (
            f'"{member}" is already enrolled with another key. If that key is lost or is being replaced, '
            "run `alphatune consortium revoke` first"
        )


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
