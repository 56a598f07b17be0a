"""The operator signs every call, and a node answers no other. This rests on neither FLARE nor TLS.

A node is first shown the operator's certificate, which it checks against its own root, and gives a random
challenge. A call is signed together with that challenge and the member's name, and the answer gives the
next challenge. So a call serves one node once, and cannot be replayed or passed on to another member.
"""

import hashlib
import json
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from alphatune.engines.link import Message, Send
from alphatune.enrolment import kits
from alphatune.frozen import Frozen
from alphatune.protocol.federation import BadReply

_SCHEME = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH), hashes.SHA256()


class _Request(Frozen):
    certificate: str = ""
    """The operator's, when it only asks for a challenge."""
    text: str = ""
    signature: str = ""


class _Response(Frozen):
    challenge: str
    text: str | None = None
    """None if the request was not passed on."""


def _statement(member: str, challenge: str, message: Message) -> bytes:
    digest = hashlib.sha256(message[1]).hexdigest()
    return json.dumps(["alphatune-call-1", member, challenge, message[0], digest]).encode()


class SignedCalls:
    """The operator's side: a `Send` that signs. Calls to one member must be made one at a time."""

    def __init__(self, send: Send, certificate: x509.Certificate, key: rsa.RSAPrivateKey) -> None:
        self._send, self._key = send, key
        self._introduction = _Request(certificate=certificate.public_bytes(Encoding.PEM).decode())
        self._challenges: dict[str, str] = {}

    def __call__(self, member: str, message: Message) -> Message | None:
        if member not in self._challenges:
            self._exchange(member, self._introduction, b"")
        if (challenge := self._challenges.pop(member, None)) is None:
            return None
        signature = self._key.sign(_statement(member, challenge, message), *_SCHEME).hex()
        return self._exchange(member, _Request(text=message[0], signature=signature), message[1])

    def _exchange(self, member: str, request: _Request, content: bytes) -> Message | None:
        if not (answer := self._send(member, (request.model_dump_json(), content))):
            return None
        try:
            response = _Response.model_validate_json(answer[0])
        except ValueError as error:
            raise BadReply(member, "it is not of this protocol") from error
        # A node that passes over a signed call has restarted, and needs to see the certificate again.
        if request.certificate or response.text is not None:
            self._challenges[member] = response.challenge
        return None if response.text is None else (response.text, answer[1])


class CheckedCalls:
    """A node's side: it passes on to `receive` only what the operator has signed for this member, now."""

    def __init__(self, receive: Callable[[Message], Message], member: str, root: x509.Certificate) -> None:
        self._receive, self._member, self._root = receive, member, root
        self._challenge, self._lock = secrets.token_hex(16), threading.Lock()
        self._operator: rsa.RSAPublicKey | None = None

    def __call__(self, message: Message) -> Message:
        with self._lock:
            call = self._authentic(message)
            text, content = self._receive(call) if call else (None, b"")
            return _Response(challenge=self._challenge, text=text).model_dump_json(), content

    def _authentic(self, message: Message) -> Message | None:
        with suppress(ValueError, InvalidSignature):
            request = _Request.model_validate_json(message[0])
            if request.certificate:
                self._meet(x509.load_pem_x509_certificate(request.certificate.encode()))
            elif self._operator:
                call, signature = (request.text, message[1]), bytes.fromhex(request.signature)
                self._operator.verify(signature, _statement(self._member, self._challenge, call), *_SCHEME)
                self._challenge = secrets.token_hex(16)
                return call
        return None

    def _meet(self, certificate: x509.Certificate) -> None:
        """Members' certificates come from the same root, so the role matters as much as the issuer."""
        if (
            kits.is_issued_by(certificate, self._root)
            and kits.is_in_date(certificate)
            and kits.holder(certificate)[1] == "server"
            and isinstance(key := certificate.public_key(), rsa.RSAPublicKey)
        ):
            self._operator = key
