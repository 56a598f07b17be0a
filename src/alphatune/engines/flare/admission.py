"""The operator's record of certificates: one approval for each member, and those that no longer count."""

from pathlib import Path

from cryptography import x509

from alphatune.engines.flare import archives, certificates, kits
from alphatune.errors import InputError
from alphatune.records.ledger import sha256

APPROVED = "approved"
_REVOKED = "revoked"


def approval_of(consortium: Path, site: str) -> Path:
    return consortium / APPROVED / f"{site}.zip"


def certificate_in(approval: Path, site: str) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(archives.read(approval, "an approval")[f"{site}.crt"])
    except (KeyError, ValueError) as error:
        raise InputError(f"{approval} is not an approval of {site}") from error


def is_admitted(consortium: Path, certificate: x509.Certificate) -> bool:
    """Whether a certificate from the consortium's root is a member's present one."""
    site, role = certificates.holder(certificate)
    if role != "client":
        return False
    try:
        return certificate_in(approval_of(consortium, site), site) == certificate
    except InputError:
        # An operator may have moved an approval away in order to send it.
        return not (approval_of(consortium, site).exists() or (consortium / _REVOKED / site).exists())


def revoke(consortium: Path, site: str) -> None:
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
    return certificates.expiry_warnings(
        certificate_in(approval, site), f"the certificate of {member}", remedy
    )
