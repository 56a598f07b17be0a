"""Who and what is kept out, by a real server and real clients that carry no market."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from alphatune.engines.flare import kits
from alphatune.errors import InputError
from tests.flare.processes import Consortium, Namespace, wait_until
from tests.flare.scenario import Scenario


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    """`a` is connected. `b` is enrolled, but what dials under its name is not."""
    scenario = Scenario(tmp_path_factory.mktemp("doors"), names=("a", "b"))
    with Namespace() as namespace:
        consortium, elsewhere = Consortium(namespace, scenario), scenario.folder / "elsewhere"
        office, home = consortium.office, scenario.home("a")
        server = namespace.prop(office, "administer", "consortium", "a", "b")
        namespace.prop(home, "echo", "node")
        stranger = namespace.prop(elsewhere, "unenrolled", home / "node", "b")
        namespace.prop(elsewhere, "administrator", office / "consortium").ends()
        server.says("b is out")
        yield SimpleNamespace(**locals())


def server_log(doors):
    return (doors.office / "consortium/kit/log.txt").read_text()


def test_an_unenrolled_node_is_refused(doors):
    log = doors.elsewhere / "node/kit/log.txt"
    wait_until(lambda: log.exists() and log.read_text().count("re-challenge") >= 3, doors.stranger)
    assert "b is in" not in doors.server.output
    assert kits.site("a") in server_log(doors) and kits.site("b") not in server_log(doors)


def submit(doors, kit, user):
    """What FLARE's own client says, once the server has logged that it turned this user away."""
    known = len(server_log(doors))
    process = doors.namespace.prop(doors.elsewhere, "submit", kit, user)
    turned_away = re.compile(f"SSL {user}] is created.*can only connect through an admin listener", re.DOTALL)
    wait_until(lambda: turned_away.search(server_log(doors)[known:]), process)
    return process.ends()


def test_a_job_from_a_members_kit_is_refused(doors):
    kit = shutil.copytree(doors.elsewhere / "admin/kit", doors.elsewhere / "borrowed")
    for name in ("client.crt", "client.key"):
        shutil.copy(doors.home / "node/kit/startup" / name, kit / "startup")
    assert "the job was refused" in submit(doors, kit, kits.site("a"))


def test_a_job_with_code_is_refused_by_the_server_even_from_the_operator(doors):
    assert "the job was refused" in submit(doors, doors.elsewhere / "admin/kit", "lead@example.org")
    assert not list(doors.office.rglob("greeting.py"))


def test_a_job_with_code_and_a_shell_command_are_refused_by_the_node_whatever_the_server_allows(doors):
    for topic in ("train.deploy", "sys.shell"):
        assert f"{topic} -> invalid_request" in doors.server.output
    assert not list(doors.home.rglob("greeting.py"))


def test_enrolment_refuses_what_is_not_in_order(doors):
    consortium, home, other = doors.office / "consortium", doors.home, doors.scenario.home("b")
    root = kits.read_party(consortium, "server").root
    approval, admin = (
        f"{consortium}/approved/{kits.site('a')}.zip",
        "admin/request/lead@example.org.request.zip",
    )
    attempts = {
        f"consortium approve {consortium} {admin} --name a": 'not a request to enrol as the member "a"',
        f"consortium approve {consortium} {other}/node/request.zip --name a": "not a request to enrol as",
        f"consortium approve {consortium} {home}/market.toml --name a": "is not a member's request",
        f"consortium approve {consortium} node/request.zip --name b": '"b" is already enrolled with another',
        f"consortium approve {home}/node node/request.zip --name b": "is not a directory that",
        f"consortium create {consortium} --host localhost": "keys are never overwritten",
        "consortium create new --host no_such/host": "host",
        f"member join {other}/node {approval} --root {root}": 'is not an approval of "b"',
        f"member join {home}/node {approval} --root {'0' * 64}": "has joined another consortium",
        "member request c --name c": None,
        f"consortium approve {consortium} c/request.zip --name c": None,
        f"member join c {consortium}/approved/{kits.site('c')}.zip --root {'0' * 64}": "fingerprint",
        f"member run c {home}/market.toml --out out": "has no kit yet",
        f"member run {home}/node {home}/market.toml --out out": "members.a.data: is required",
        f"member run {home}/node {home}/market.toml --out {home}/node/kit/out --data .": "outside it",
        f"member run {home}/node {doors.scenario.file} --out out": "members.b.key: give the 64 characters",
        f"member bid {home} 5": "is not the --out of a node",
        f"consortium run {consortium} {home}/market.toml --out out --deadline nan": "above zero",
    }
    output = doors.namespace.prop(
        doors.elsewhere, "commands", *(json.dumps(a.split()) for a in attempts)
    ).ends()
    for (attempt, refusal), said in zip(attempts.items(), output.split("exit "), strict=False):
        assert (refusal in said) if refusal else ("error" not in said), (attempt, said)
    assert [said[0] for said in output.split("exit ")[1:]] == ["2" if r else "0" for r in attempts.values()]
    assert not (doors.elsewhere / "new").exists()


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("loosen", "fault"),
    [
        (lambda kit: rewrite(kit / "local/authorization.json", '"byoc": "none"', '"byoc": "any"'), "author"),
        (
            lambda kit: rewrite(kit / "local/resources.json", 'streaming": false', 'streaming": true'),
            "resour",
        ),
        (lambda kit: (kit / "local/authorization.json").unlink(), "authorization.json was changed"),
        (lambda kit: (kit / "local/custom").mkdir(), "local/custom was added"),
        (lambda kit: (kit / "startup/x__resources.json").touch(), "x__resources.json was added"),
        (lambda kit: rewrite(kit / "startup/fed_client.json", "mtls", "clear"), "not mutual TLS"),
        (lambda kit: shutil.copy(kit / "startup/client.crt", kit / "startup/rootCA.pem"), "root certificate"),
        (lambda kit: (kit / "../signing.key").chmod(0o644), "others can read signing.key"),
        (lambda kit: shutil.rmtree(kit), "missing or damaged"),
    ],
)
def test_a_node_refuses_a_kit_that_is_not_locked_down(doors, tmp_path, loosen, fault):
    node = shutil.copytree(doors.scenario.home("b") / "node", tmp_path / "node")
    assert kits.inspect(node, "client").address == "localhost:8002"
    loosen(node / "kit")
    with pytest.raises(InputError, match=f"not locked down: .*{fault}"):
        kits.inspect(node, "client")


def test_a_node_refuses_a_certificate_that_is_foreign_or_out_of_date(doors, tmp_path, monkeypatch):
    node = shutil.copytree(doors.scenario.home("b") / "node", tmp_path / "node")
    monkeypatch.setattr(kits, "datetime", SimpleNamespace(now=lambda _: datetime.now(UTC) + timedelta(1096)))
    with pytest.raises(InputError, match="set this machine's clock, or enrol again"):
        kits.inspect(node, "client")
    doors.stranger.says("dialling")
    shutil.copy(doors.elsewhere / "node/kit/startup/client.crt", node / "kit/startup")
    with pytest.raises(InputError, match="is not from this consortium"):
        kits.inspect(node, "client")


def test_names_that_a_certificate_cannot_hold_stay_distinct():
    names = ["../up", "up", "Zürich 医院", "Zürich 大学", "医院", "server", "a" * 64, "a" * 63]
    sites = [kits.site(name) for name in names]
    assert len(set(sites)) == len(names)
    assert all(site.isascii() and site.replace("-", "").isalnum() and len(site) <= 64 for site in sites)
