"""An approval is a small archive with a member's certificate, the root and the operator's signed address."""

import base64
import io
import json
import zipfile
from dataclasses import dataclass

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from alphatune.enrolment import documents, kits
from alphatune.errors import InputError

_STATEMENT, _SIGNATURE = "signed.json", "signed.json.sig"
_SCHEME = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.MAX_LENGTH), hashes.SHA256()


@dataclass(frozen=True)
class Approval:
    certificate: x509.Certificate
    root: x509.Certificate
    address: str
    """The operator's host and port."""


def pack(approval: Approval, root_key: rsa.RSAPrivateKey) -> bytes:
    host, _, port = approval.address.rpartition(":")
    server = {"host": host, "fed_learn_port": int(port)}
    statement = json.dumps({"schema_version": "1", "server": server}).encode()
    return documents.archive(
        {
            f"{kits.holder(approval.certificate)[0]}.crt": approval.certificate.public_bytes(Encoding.PEM),
            kits.ROOT: approval.root.public_bytes(Encoding.PEM),
            _STATEMENT: statement,
            _SIGNATURE: base64.b64encode(root_key.sign(statement, *_SCHEME)),
        }
    )


def unpack(content: bytes, member: str, root_fingerprint: str) -> Approval:
    """The member's approval, provided that the root with this fingerprint vouches for all of it."""
    try:
        files = documents.files_in(io.BytesIO(content))
        root = x509.load_pem_x509_certificate(files[kits.ROOT])
        certificate = x509.load_pem_x509_certificate(files[f"{kits.site(member)}.crt"])
        if not isinstance(key := root.public_key(), rsa.RSAPublicKey):
            raise InvalidSignature
        certificate.verify_directly_issued_by(root)
        key.verify(base64.b64decode(files[_SIGNATURE]), files[_STATEMENT], *_SCHEME)
        server = json.loads(files[_STATEMENT])["server"]
        address = f"{server['host']}:{server['fed_learn_port']}"
    except (InvalidSignature, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f'the approval of "{member}" is damaged or was changed; ask for it again') from error
    if kits.fingerprint(root) != root_fingerprint:
        raise InputError(f"the approval's root does not have the fingerprint {root_fingerprint}")
    return Approval(certificate, root, address)
