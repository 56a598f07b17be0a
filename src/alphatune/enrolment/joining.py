"""A member's part in enrolment: it makes its own keys, and only requests and approvals travel."""

import re
import shutil
from pathlib import Path

from cryptography import x509

from alphatune.enrolment import approvals, certificates, documents, keys, kits
from alphatune.enrolment.documents import Roster
from alphatune.enrolment.kits import Party
from alphatune.errors import InputError

REQUEST = "request.zip"

_NEXT = "next"
"""Holds new keys until a roster has them."""
_RETIRED = "retired"


def request(folder: Path, member: str, passphrase: str | None = None) -> str:
    """Make a member's two keys unless it has them, write its request, and return its public key."""
    if not _is_directory_of(folder, member):
        with kits.new_directory(folder):
            _make_keys(folder, member, passphrase)
            kits.write_party(folder, Party(member=member))
    elif passphrase:
        raise InputError(f"{folder} already has keys; `alphatune member passphrase` gives them a passphrase")
    signer = keys.read_signing_key(folder / kits.SIGNING_KEY)
    documents.write_request(folder / REQUEST, member, _signing_request(folder, member), signer)
    return signer.public_key


def renew(folder: Path) -> str:
    """Make new keys and a request for them, and return the new public key. The present ones still serve."""
    member, new = str(kits.read_party(folder, "client").member), folder / _NEXT
    present = keys.read_signing_key(folder / kits.SIGNING_KEY)
    if not (new / kits.SIGNING_KEY).exists():
        shutil.rmtree(new, ignore_errors=True)
        with kits.new_directory(new):
            _make_keys(new, member, keys.passphrase_of(folder / kits.SIGNING_KEY))
    signer = keys.read_signing_key(new / kits.SIGNING_KEY)
    documents.write_request(folder / REQUEST, member, _signing_request(new, member), signer, present)
    return signer.public_key


def join(folder: Path, published: Path, fingerprint: str) -> Roster:
    """Accept a roster that has this fingerprint and this member's key, and build the kit from it."""
    member = str(kits.read_party(folder, "client").member)
    contents = documents.read_archive(published, "a roster")
    if documents.ROSTER not in contents:
        raise InputError(f"{published} is not a roster; a single approval is accepted with --root")
    roster = documents.parse_roster(contents[documents.ROSTER], published)
    if not roster.has_fingerprint(fingerprint):
        raise InputError(
            f"{published} does not have the fingerprint {fingerprint}. Check the spelling, and that this is "
            "the latest roster. If both are right, do not go on: you were sent another roster than the others"
        )
    holders = {keys.read_signing_key(path / kits.SIGNING_KEY).public_key: path for path in _key_sets(folder)}
    if member not in roster.keys:
        raise InputError(
            f'{published} does not list "{member}". Run `alphatune member request` again, which keeps your '
            "keys, and send the operator that request"
        )
    if roster.keys[member] not in holders:
        raise InputError(f'{published} has a key for "{member}" that is not in {folder}; do not go on')
    _build_kit(folder, holders[roster.keys[member]], _approval(published, member), roster.root)
    documents.write_roster(folder, roster)
    return roster


def has_joined(folder: Path, fingerprint: str) -> bool:
    """Whether the roster that this member holds is the one with this fingerprint."""
    roster = documents.roster_in(folder)
    return roster is not None and roster.has_fingerprint(fingerprint)


def join_by_root(folder: Path, published: Path, root: str) -> None:
    """Build the kit from an approval under this root. The market file must then give every member's key."""
    member = str(kits.read_party(folder, "client").member)
    if not re.fullmatch(r"[0-9a-f]{64}", root := root.strip().lower()):
        raise InputError("--root: give the 64 characters that `alphatune consortium create` printed")
    _build_kit(folder, _key_sets(folder)[-1], _approval(published, member), root)


def _is_directory_of(folder: Path, member: str) -> bool:
    try:
        return kits.read_party(folder, "client").member == member
    except InputError:
        return False


def _make_keys(folder: Path, member: str, passphrase: str | None) -> None:
    keys.write(_certificate_key(folder, member), certificates.new_key(), passphrase)
    keys.create_signing_key(folder / kits.SIGNING_KEY, passphrase)


def _certificate_key(folder: Path, member: str) -> Path:
    return folder / "request" / f"{kits.site(member)}.key"


def _signing_request(folder: Path, member: str) -> x509.CertificateSigningRequest:
    key = certificates.read_key(_certificate_key(folder, member))
    return certificates.signing_request(kits.site(member), key)


def _key_sets(folder: Path) -> list[Path]:
    """The folder of the present keys, and that of the new ones if there are any."""
    return [folder, *([folder / _NEXT] if (folder / _NEXT / kits.SIGNING_KEY).exists() else [])]


def _approval(published: Path, member: str) -> bytes:
    """This member's approval, from a roster or from a file that holds nothing else."""
    contents, site = documents.read_archive(published, "a roster or an approval"), kits.site(member)
    if f"{site}.crt" in contents:
        return published.read_bytes()
    if f"{site}.zip" not in contents:
        raise InputError(f'{published} is not an approval of "{member}", and holds none')
    return contents[f"{site}.zip"]


def _build_kit(folder: Path, approved: Path, packed: bytes, root: str) -> None:
    """`approved` is the folder of the keys that were approved, which replace any others."""
    party = kits.read_party(folder, "client")
    if party.root not in (None, root):
        raise InputError(f"{folder} has joined another consortium; make a new request in a new directory")
    member = str(party.member)
    approval, path = approvals.unpack(packed, member, root), _certificate_key(approved, member)
    if (key := certificates.read_key(path)).public_key() != approval.certificate.public_key():
        raise InputError(f'the approval of "{member}" is for a key that is not in {folder}; do not go on')
    kits.write(folder, approval.address, approval.root, approval.certificate, key, keys.passphrase_of(path))
    if approved != folder:
        # The old signing key is kept, since the salts in the member's earlier markets derive from it.
        old = keys.read_signing_key(folder / kits.SIGNING_KEY).public_key
        (folder / _RETIRED).mkdir(mode=0o700, exist_ok=True)
        shutil.copy2(folder / kits.SIGNING_KEY, folder / _RETIRED / f"{old[:16]}.key")
        shutil.copytree(approved, folder, dirs_exist_ok=True)
        shutil.rmtree(approved)
    kits.write_party(folder, Party(member=party.member, root=root))
    kits.inspect(folder, "client")
