"""What a consortium's certificates say, and whether they can be believed."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import NameOID

WARNING_PERIOD = timedelta(days=120)
"""A party that runs one market a quarter is warned at least once."""


def load(path: Path) -> x509.Certificate:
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
