"""A node answers only calls that the operator signed for it, whatever the pipe lets through."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from alphatune.engines.flare.authentication import CheckedCalls, SignedCalls
from alphatune.errors import RunError

HELLO = ("hello", b"content")


def issue(name, role, issuer=None, days=30):
    key, now = rsa.generate_private_key(65537, 1024), datetime.now(UTC)
    subject = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, name), x509.NameAttribute(NameOID.UNSTRUCTURED_NAME, role)]
    )
    certificate = x509.CertificateBuilder(
        issuer_name=issuer.certificate.subject if issuer else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=1,
        not_valid_before=now - timedelta(10),
        not_valid_after=now + timedelta(days),
    ).sign(issuer.key if issuer else key, hashes.SHA256())
    return SimpleNamespace(certificate=certificate, key=key)


ROOT = issue("alphatune", "root")
OPERATOR = issue("localhost", "server", ROOT)


class Node:
    def __init__(self, member="a"):
        self.received = []
        self.answer = CheckedCalls(lambda call: self.received.append(call) or call, member, ROOT.certificate)


def caller(send, party=OPERATOR):
    return SignedCalls(lambda _, message: send(message), party.certificate, party.key)


def test_the_operators_calls_are_answered():
    call = caller((node := Node()).answer)
    assert [call("a", HELLO), call("a", HELLO)] == node.received == [HELLO, HELLO]


@pytest.mark.parametrize(
    "party",
    [
        issue("localhost", "client", ROOT),
        issue("localhost", "server", issue("alphatune", "root")),
        issue("localhost", "server", ROOT, days=-1),
        SimpleNamespace(certificate=OPERATOR.certificate, key=issue("b", "client", ROOT).key),
    ],
    ids=[
        "a member",
        "another authority's server",
        "an expired certificate",
        "the certificate without its key",
    ],
)
def test_a_call_that_anyone_else_signed_is_not_answered(party):
    node = Node()
    caller(node.answer)("a", HELLO)
    assert caller(node.answer, party)("a", ("stop", b"")) is None
    assert node.received == [HELLO]


def test_a_call_cannot_be_replayed_at_the_node_or_at_its_successor():
    node, successor, heard = Node(), Node(), []
    caller(lambda message: heard.append(message) or node.answer(message))("a", HELLO)
    for message in heard:
        node.answer(message)
        successor.answer(message)
    assert (node.received, successor.received) == ([HELLO], [])


def test_a_member_cannot_pass_a_call_on_to_another_members_node():
    other = Node("b")
    assert caller(other.answer)("a", HELLO) is None
    assert other.received == []


@pytest.mark.parametrize(
    "change",
    [lambda text, content: (text.replace("hello", "stop"), content), lambda text, _: (text, b"other")],
)
def test_a_call_that_was_changed_on_its_way_is_not_answered(change):
    node = Node()
    assert caller(lambda message: node.answer(change(*message)))("a", HELLO) is None
    assert node.received == []


@pytest.mark.parametrize("text", ["", "hello", '{"certificate": "x"}', '{"text": "hello", "signature": "z"}'])
def test_nothing_of_a_message_that_is_refused_comes_back(text):
    answer, content = Node().answer((text, b"content"))
    assert json.loads(answer).keys() == {"challenge", "text"}
    assert (json.loads(answer)["text"], content) == (None, b"")


def test_calls_go_on_after_a_node_restarts():
    nodes = [Node()]
    call = caller(lambda message: nodes[-1].answer(message))
    call("a", HELLO)
    nodes.append(Node())
    assert [call("a", HELLO), call("a", HELLO)] == [None, HELLO]


def test_an_answer_that_is_not_of_the_protocol_stops_the_operator():
    with pytest.raises(RunError, match="the reply of a was refused: it is not of this protocol"):
        caller(lambda message: ("hello", b""))("a", HELLO)
