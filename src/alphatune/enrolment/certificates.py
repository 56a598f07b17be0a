"""The X.509 certificates of a consortium: its root, the operator's, and one for each member.

A certificate's subject holds a name and a role, which is "server" for the operator and "client" for a member.
"""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from alphatune.enrolment import keys
from alphatune.enrolment.kits import Side
from alphatune.errors import InputError

_ROOT_LIFE = timedelta(days=3650)
_LIFE = timedelta(days=1095)
_CLOCK_SKEW = timedelta(hours=1)
"""A certificate holds from this long before it is issued, since the parties' clocks may differ."""

_PURPOSE = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def read_key(path: Path) -> rsa.RSAPrivateKey:
    if not isinstance(key := keys.read(path), rsa.RSAPrivateKey):
        raise InputError(f"{path} is not the key of a certificate; restore it from your backup")
    return key


def subject(name: str, side: Side) -> x509.Name:
    return x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, name),
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, "alphatune"),
            x509.NameAttribute(NameOID.UNSTRUCTURED_NAME, side),
        ]
    )


def signing_request(site: str, key: rsa.RSAPrivateKey) -> x509.CertificateSigningRequest:
    """A member's request for a certificate, which proves that it holds the key."""
    builder = x509.CertificateSigningRequestBuilder().subject_name(subject(site, "client"))
    return builder.sign(key, hashes.SHA256())


def make_root(key: rsa.RSAPrivateKey) -> x509.Certificate:
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "alphatune")])
    builder = _builder(name, key.public_key(), key, is_root=True).issuer_name(name)
    return builder.not_valid_after(datetime.now(UTC) + _ROOT_LIFE).sign(key, hashes.SHA256())


def issue(
    name: str, side: Side, key: CertificatePublicKeyTypes, root: x509.Certificate, root_key: rsa.RSAPrivateKey
) -> x509.Certificate:
    """The certificate for a party's key. It serves that side of a connection alone."""
    if root.not_valid_after_utc <= (now := datetime.now(UTC)):
        raise InputError("the consortium's root has expired; create a new consortium")
    if root.public_key() != root_key.public_key():
        raise InputError("the authority's key is not that of its root; restore both from your backup")
    return (
        _builder(subject(name, side), key, root_key, is_root=False)
        .issuer_name(root.subject)
        .not_valid_after(min(now + _LIFE, root.not_valid_after_utc))
        .add_extension(x509.ExtendedKeyUsage([_PURPOSE[side]]), critical=False)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(name)]), critical=False)
        .sign(root_key, hashes.SHA256())
    )


def _builder(
    name: x509.Name, key: CertificatePublicKeyTypes, issuer_key: rsa.RSAPrivateKey, *, is_root: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_root,
        crl_sign=is_root,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.now(UTC) - _CLOCK_SKEW)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(issuer, critical=False)
        .add_extension(x509.BasicConstraints(ca=is_root, path_length=None), critical=True)
        .add_extension(usage, critical=True)
    )


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
