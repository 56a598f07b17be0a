"""Who and what is kept out, by real servers and nodes that carry no market."""

import shutil
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.x509.oid import NameOID

from alphatune.consortium.transfer import Status
from alphatune.engines.link import RELEASE
from alphatune.enrolment import keys, kits
from tests.deployed.processes import Consortium, Namespace, wait_until
from tests.deployed.scenario import Scenario
from tests.deployed.tripwire import MARKER

HELLO = ("hello", b"\x00\xff")
UNTRUSTED = "what answers there does not hold the operator's certificate"


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    """The server's market has `a`, `b` and `c`, and `a` is connected. `other` is another consortium.

    Every party's system trusts the other consortium's root, as it would a public authority.
    """
    with Namespace() as namespace:
        ours = Consortium(namespace, Scenario(tmp_path_factory.mktemp("ours"), names=("a", "b", "c", "d")))
        other = Consortium(namespace, Scenario(tmp_path_factory.mktemp("other"), names=("a", "b")))
        system = {"SSL_CERT_FILE": str(other.office / "consortium/ca/rootCA.pem")}
        home, elsewhere = ours.scenario.home, other.office
        for folder in (ours.office, home("a")):
            (folder / "marker.txt").write_text(f"{MARKER} is inside")

        def echo(name, *address, **variables):
            return namespace.prop(home(name), "echo", "node", *address, **system | variables)

        server, node = namespace.relay(ours.office, "a", "b", "c", **system), echo("a")
        wait_until(lambda: server.send("a", HELLO) == HELLO, server, node)
        yield SimpleNamespace(**locals())


def test_a_node_with_a_certificate_from_another_authority_is_refused(doors):
    home = doors.other.scenario.home("b")
    stranger = doors.namespace.rogue(home, "foreign_node", "node", doors.home("a") / "node")
    stranger.says("as it is for a certificate that is not accepted")
    assert doors.server.send("b", HELLO) is None
    stranger.stop()


@pytest.fixture(scope="module")
def rogue_member(doors):
    """`b` has given the name of `a` when it connected, and has made calls of its own."""
    rogue = doors.namespace.rogue(doors.home("b"), "member", "node", "a", doors.ours.office / "marker.txt")
    rogue.says("all sent")
    wait_until(lambda: doors.server.send("b", HELLO) == HELLO, rogue)
    rogue.stop()
    return rogue.output


def test_a_member_can_neither_reach_anothers_node_nor_take_its_place(doors, rogue_member):
    assert "all sent" in rogue_member
    assert doors.server.send("a", ("still here", b"")) == ("still here", b"")
    assert doors.node.output.count("Connected") == 1
    assert set(doors.node.output.split("received ")[1:]) <= {"hello ", "still here", "still here "}


def test_the_server_neither_echoes_a_members_request_nor_opens_a_file_that_it_names(doors, rogue_member):
    assert "frame" in rogue_member and "marker.txt" not in rogue_member
    assert f"{MARKER} is inside" not in rogue_member and "opened" not in doors.server.output


def test_a_node_repeats_nothing_of_a_call_that_is_not_of_the_protocol(bench):
    (marker := bench.scenario.folder / "marker.txt").write_text(f"{MARKER} is inside")
    text, content = bench.send("clinic", (f'{{"command": "cat", "file": "{marker}"}}', bytes(marker)))
    status = Status.model_validate_json(text)
    assert (status, content) == (Status(node=status.node), b"")


def test_a_node_does_not_answer_a_members_certificate_even_for_the_operators_host(doors):
    consortium = doors.ours.office / "consortium"
    shutil.copytree(consortium / "kit", consortium / "demoted")
    genuine = kits.load_certificate(path := consortium / "demoted/startup/server.crt")
    demoted = x509.CertificateBuilder(
        genuine.issuer,
        x509.Name(
            x509.NameAttribute(part.oid, "client") if part.oid == NameOID.UNSTRUCTURED_NAME else part
            for part in genuine.subject
        ),
        genuine.public_key(),
        x509.random_serial_number(),
        genuine.not_valid_before_utc,
        genuine.not_valid_after_utc,
        list(genuine.extensions),
    ).sign(keys.read(consortium / "ca/rootCA.key"), genuine.signature_hash_algorithm)
    path.write_bytes(demoted.public_bytes(serialization.Encoding.PEM))
    impostor = doors.namespace.rogue(doors.ours.office, "operator", "consortium", 8003, "b", "demoted")
    (node := doors.echo("b", "localhost:8003")).says(f"{UNTRUSTED} (it is a member's)")
    for process in (node, impostor):
        process.stop()
    assert "received" not in node.output


def test_parties_of_this_release_recognise_those_of_the_last(doors):
    assert "answered 426" in doors.namespace.rogue(doors.home("b"), "old_node", "node").ends()
    assert (
        f"b runs alphatune 0.2 or earlier and the operator runs {RELEASE}" in doors.server.send("b", HELLO)[0]
    )
    genuine = doors.ours.office / "consortium/kit/startup/server.crt"
    old_server = doors.namespace.rogue(doors.elsewhere, "web_server", 8007, genuine, 404)
    (node := doors.echo("b", "localhost:8007")).says(
        f"it runs alphatune 0.2 or earlier and this node runs {RELEASE}"
    )
    upgraded = doors.echo("b")
    wait_until(lambda: doors.server.send("b", HELLO) == HELLO, upgraded)
    for process in (node, old_server, upgraded):
        process.stop()


def test_a_node_accepts_only_the_operators_certificate_at_first_and_on_reconnecting(doors):
    def server(certificate):
        return doors.namespace.rogue(doors.elsewhere, "web_server", 8004, certificate)

    def next_says(text):
        heard = len(node.output)
        wait_until(lambda: text in node.output[heard:], node)

    public = doors.other.office / "consortium/kit/startup/server.crt"
    impostors, node = [server(public)], doors.echo("b", "localhost:8004")
    node.says(UNTRUSTED)
    impostors[-1].stop()
    doors.namespace.rogue(doors.ours.office, "operator", "consortium", 8004, "b").ends()
    assert "Connected to the operator" in node.output
    impostors.append(server(public))
    next_says(UNTRUSTED)
    impostors[-1].stop()
    impostors.append(server(doors.home("a") / "node/kit/startup/client.crt"))
    next_says(f"{UNTRUSTED} (unsuitable certificate purpose")
    for process in (impostors[-1], node):
        process.stop()
    assert node.output.count("Connected") == 1
    assert not any("asked for" in impostor.output for impostor in impostors)


def test_a_node_follows_no_redirect(doors):
    genuine = doors.ours.office / "consortium/kit/startup/server.crt"
    server = doors.namespace.rogue(doors.elsewhere, "web_server", 8005, genuine)
    (node := doors.echo("b", "localhost:8005")).says("it answered 307")
    for process in (server, node):
        process.stop()
    assert "asked for /link" in server.output and "/elsewhere" not in server.output


def https_proxy(doors, port, party):
    """Start a proxy with the server's certificate of a consortium, and return it with its address."""
    certificate, root = (party.office / "consortium/kit/startup/server.crt", "consortium/ca/rootCA.pem")
    accepted = {"SSL_CERT_FILE": str(doors.ours.office / root)}
    (proxy := doors.namespace.prop(doors.elsewhere, "proxy", port, "inf", certificate, **accepted)).says(
        "listening"
    )
    return proxy, {"HTTPS_PROXY": f"https://user:secret@localhost:{port}"}


def test_a_node_connects_through_an_https_proxy_that_its_system_trusts(doors):
    proxy, through = https_proxy(doors, 3128, doors.other)
    node, long = doors.echo("b", **through), ("long", bytes(range(256)) * 4000)
    node.says("Connected to the operator at localhost:8002 through the proxy localhost:3128")
    wait_until(lambda: doors.server.send("b", long) == long, node)
    proxy.stop()
    node.says("the proxy does not answer. Still dialling")
    node.stop()
    assert "CONNECT localhost:8002" in proxy.output and "was shown a certificate" not in proxy.output
    assert "secret" not in node.output


def test_the_system_does_not_vouch_for_the_operator_behind_an_https_proxy(doors):
    public = doors.other.office / "consortium/kit/startup/server.crt"
    impostor = doors.namespace.rogue(doors.elsewhere, "web_server", 8006, public)
    proxy, through = https_proxy(doors, 3129, doors.other)
    (node := doors.echo("b", "localhost:8006", **through)).says("Still dialling")
    for process in (node, proxy, impostor):
        process.stop()
    # Early releases of Python 3.11 lose the reason when TLS fails within TLS.
    assert UNTRUSTED in node.output or "a certificate that is not accepted" in node.output
    assert "CONNECT localhost:8006" in proxy.output and "asked for" not in impostor.output


def test_the_consortiums_root_does_not_vouch_for_a_proxy(doors):
    proxy, through = https_proxy(doors, 3130, doors.ours)
    (node := doors.echo("b", **through)).says("this system does not trust the proxy's certificate")
    for process in (node, proxy):
        process.stop()
    assert "CONNECT" not in proxy.output


def test_a_revoked_member_is_cut_off_and_refused_and_the_others_are_not(doors):
    node = doors.echo("c")
    wait_until(lambda: doors.server.send("c", HELLO), node)
    doors.ours.as_operator("revoke", "consortium", "--name", "c")
    assert "stopped: the operator has revoked or replaced this member's certificate" in node.ends()
    assert doors.server.send("c", HELLO) is None
    assert doors.server.send("a", HELLO) == HELLO


def test_an_enrolled_member_that_is_not_in_the_market_is_told_so_and_sent_nothing(doors):
    (node := doors.echo("d")).says("this member is not in the market that is running")
    assert doors.server.send("d", HELLO) is None
    node.stop()
