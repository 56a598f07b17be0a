"""The operator's part in enrolment: the certificate authority, and the roster that it keeps."""

import shutil
from pathlib import Path

from alphatune.engines.flare import admission, archives, certificates, kits, provisioning, requests, rosters
from alphatune.engines.flare.kits import Party
from alphatune.engines.flare.rosters import Roster
from alphatune.errors import InputError
from alphatune.member import private_keys
from alphatune.records.files import write_atomically

PUBLISHED = "roster.zip"
"""The one file that every member is sent: the roster, and all the approvals."""

_MAX_HOST_LENGTH = 64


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
        root = certificates.fingerprint(certificates.load(folder / "ca" / kits.ROOT))
        kits.write_party(folder, Party(member=None, root=root))
        renew(folder)
    return root


def renew(folder: Path) -> None:
    """Give the server a new key and certificate under the same root, so that members need do nothing."""
    root = str(kits.read_party(folder, "server").root)
    passphrase = private_keys.passphrase_of(folder / provisioning.AUTHORITY_KEY)
    private_keys.read(folder / provisioning.AUTHORITY_KEY)
    shutil.rmtree(request := folder / provisioning.REQUEST_FOLDER, ignore_errors=True)
    provisioning.make_request(folder, provisioning.server_of(folder), passphrase)
    approval = provisioning.sign(folder, provisioning.read_request(folder))
    provisioning.package(folder, request, approval, "server", root)


def approve(folder: Path, path: Path, member: str) -> Roster:
    """Enrol a member, or replace its keys by those that it has signed for with its present one."""
    keys, site = roster_of(folder).keys, kits.site(member)
    request, approval = requests.read(path, member), admission.approval_of(folder, site)
    if any(map(request.is_for, admission.revoked_certificates(folder, site))):
        raise InputError(f"the key in {path} was revoked or replaced; ask {member} for a new request")
    if twin := next((name for name, key in keys.items() if key == request.key and name != member), None):
        raise InputError(f'{path} holds the key of "{twin}", and each member needs its own')
    present = admission.certificate_in(approval, site) if approval.exists() else None
    is_known = bool(present and request.is_for(present))
    repeats = is_known and (request.key is None or keys.get(member) in (None, request.key))
    if present and not repeats and not request.is_signed_by(keys.get(member)):
        raise InputError(
            f'"{member}" is already enrolled with another key. If that key is lost or is being replaced, '
            "run `alphatune consortium revoke` first"
        )
    if not is_known:
        signed = provisioning.sign(folder, request.files)
        if present:
            admission.revoke(folder, site)
        write_atomically(approval, signed)
        keys.pop(member, None)
    return _publish(folder, keys | ({member: request.key} if request.key else {}))


def revoke(folder: Path, member: str) -> Roster:
    """Refuse a member's certificate from now on, and take the member off the roster."""
    keys, site = roster_of(folder).keys, kits.site(member)
    known = (
        member in keys or admission.approval_of(folder, site).exists() or admission.is_revoked(folder, member)
    )
    admission.revoke(folder, site)
    if not known:
        raise InputError(
            f'"{member}" has no approval in {folder}, so check the spelling. The roster has '
            f"{', '.join(keys) or 'nobody'}. Any certificate under the name that you gave is now refused"
        )
    return _publish(folder, {name: key for name, key in keys.items() if name != member})


def roster_of(folder: Path) -> Roster:
    return Roster(root=str(kits.read_party(folder, "server").root), keys=rosters.keys_in(folder))


def _publish(folder: Path, keys: dict[str, str]) -> Roster:
    roster = roster_of(folder).model_copy(update={"keys": dict(sorted(keys.items()))})
    rosters.write(folder, roster)
    contents = [folder / rosters.ROSTER, *sorted((folder / admission.APPROVED).glob("*.zip"))]
    archives.write(folder / PUBLISHED, {path.name: path.read_bytes() for path in contents})
    return roster
