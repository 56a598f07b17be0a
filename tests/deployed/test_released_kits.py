"""Kits of formats 1 and 2 in real markets, and the signed runs that their releases left unfinished."""

import json
import shutil
from types import SimpleNamespace

import pytest

import alphatune
from alphatune.engines.link import RELEASE
from alphatune.enrolment import authority, documents, keys, kits
from alphatune.learners.network.builder import ModelBuilder
from alphatune.protocol import codec
from alphatune.records import files
from alphatune.records.store import read_state
from alphatune.terms.plugins import Plugins
from tests.deployed import old_runs
from tests.deployed.processes import Consortium, Namespace
from tests.deployed.scenario import LEAN, Scenario
from tests.markets import command, outcome

NAMES = BUYER, _, DEAR = "a", "b", "c"


class ReleasedConsortium(Consortium):
    """Besides the members, an `applicant` has made its request and is not approved yet."""

    def __init__(self, namespace, folder, directories):
        self.directories = directories
        terms = {"rounds": 3, "model": 'model = "linear"', "training": "lr = 0.2", "more": LEAN}
        super().__init__(namespace, Scenario(folder, names=NAMES, asks={DEAR: "5000"}, **terms))

    def enrol(self):
        shutil.copytree(self.directories / "consortium", self.office / "consortium")
        for name in (*NAMES, "applicant"):
            shutil.copytree(self.directories / name, self.scenario.home(name) / "node")

    def table(self, name):
        """Format 1 has no roster, so its market files give the keys."""
        return {} if documents.keys_in(self.office / "consortium") else {"key": self.keys[name]}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A function that gives new parties with kits of a format."""
    pytest.importorskip("nvflare", "2.9", reason="the kits of earlier releases are made by FLARE 2.9")
    folder = tmp_path_factory.mktemp("kits")
    with Namespace() as namespace:
        namespace.python(folder, "tests.deployed.old_kits", "both", folder, *NAMES, "applicant").ends()
        yield lambda version: ReleasedConsortium(
            namespace, tmp_path_factory.mktemp("released"), folder / str(version)
        )


@pytest.fixture(scope="module")
def consortium(released):
    return released(1)


@pytest.fixture(scope="module")
def market(consortium):
    """The last member asks more than is bid."""
    names = consortium.scenario.names
    (operator := consortium.operator()).says("Listening")
    parties = [operator, *(consortium.node(name, recording=name == DEAR) for name in names)]
    for name in names:
        consortium.bid(name)
    return SimpleNamespace(said=[party.ends() for party in parties], state=read_state(consortium.run))


def test_released_kits_settle_a_market_as_one_machine_does(consortium, market):
    assert outcome(consortium.run) == consortium.scenario.plain_outcome()
    for name in consortium.scenario.names:
        assert alphatune.verify(consortium.out(name)).payments == alphatune.load(consortium.run).payments


def test_a_member_that_is_left_out_is_sent_no_model_after_the_pilot(consortium, market):
    state, run = market.state, consortium.run
    assert BUYER in state.cleared.took_part and DEAR not in state.cleared.took_part
    spec = ModelBuilder(state.terms, Plugins(run)).spec(state.agreed.data_schema)
    pilot, delivered = (
        codec.fingerprint(spec.restore((run / name).read_bytes()).parameters)
        for name in (files.FEDAVG, files.MODEL)
    )
    log = (consortium.scenario.home(DEAR) / "received.jsonl").read_text().splitlines()
    after = {item for is_after_the_pilot, item in map(json.loads, log) if is_after_the_pilot}
    assert after == {pilot, files.FEDAVG} and pilot != delivered
    assert not (consortium.out(DEAR) / files.MODEL).exists()
    assert (consortium.out(BUYER) / files.MODEL).read_bytes() == (run / files.MODEL).read_bytes()


@pytest.mark.parametrize("name", [BUYER, DEAR])
def test_a_member_predicts_with_its_personal_model_from_its_own_directory(consortium, market, capsys, name):
    out, rows = consortium.out(name), consortium.scenario.data(name)
    status, predicted, _ = command(capsys, "predict", out, rows, "--model", "personal")
    assert status == 0 and len(predicted.splitlines()) == len(rows.read_text().splitlines())
    consortium.scenario.plain_outcome()
    plain = consortium.scenario.folder / "plain"
    assert predicted == command(capsys, "predict", plain, rows, "--member", name)[1]
    assert not list(consortium.office.rglob("personal*"))


def test_members_of_format_1_come_onto_a_roster_with_the_certificates_that_they_have(released):
    copy = released(1)
    node = copy.scenario.home(BUYER) / "node"
    before = kits.inspect(node, "client").certificate
    assert "ask it to run `alphatune member request` again" in copy.approve("applicant", status=2)
    copy.as_member("applicant", "request", "node", "--name", "applicant")
    copy.approve("applicant")
    copy.as_member(BUYER, "request", "node", "--name", BUYER)
    copy.join(BUYER, copy.approve(BUYER))
    assert documents.keys_in(node).keys() == {BUYER, "applicant"}
    assert documents.keys_in(node)[BUYER] == copy.keys[BUYER]
    assert kits.inspect(node, "client").certificate == before
    root = kits.read_party(node, "client").root
    shutil.copy(copy.office / "consortium/roster.zip", copy.scenario.home("applicant"))
    copy.as_member("applicant", "join", "node", "roster.zip", "--root", root)
    copy.as_operator("revoke", "consortium", "--name", BUYER)
    assert not authority.is_admitted(copy.office / "consortium", before)


def test_the_roster_and_the_requests_of_format_2_serve_as_they_are(released):
    consortium = released(2)
    node = consortium.scenario.home(BUYER) / "node"
    before = kits.inspect(node, "client").certificate
    unnamed = ("approve", "consortium", consortium.scenario.home("applicant") / "node/request.zip")
    assert "give the member's name with --name" in consortium.as_operator(*unnamed, status=2)
    announcement = consortium.approve("applicant")
    for name in (BUYER, "applicant"):
        consortium.join(name, announcement)
    assert documents.keys_in(node).keys() == {*NAMES, "applicant"}
    assert documents.keys_in(node).items() > consortium.keys.items()
    assert kits.inspect(node, "client").certificate == before


def test_the_operator_voids_the_stored_unfinished_run_and_cannot_continue_it(released):
    consortium = released(2)
    shutil.copytree(old_runs.UNFINISHED, consortium.run)
    before = (consortium.run / files.LEDGER).read_bytes()
    refusal = consortium.as_operator("run", "consortium", "market.toml", "--out", "run", status=2)
    assert "Finish it with alphatune 0.2.0" in refusal and "alphatune consortium void" in refusal
    assert "Not yet told: a, b, c." in void(consortium, "--deadline", "0.1").ends()
    assert (consortium.run / files.LEDGER).read_bytes().startswith(before)
    assert (state := read_state(consortium.run)).version == 2 and state.voided.reason == "upgraded"
    assert set(alphatune.verify(consortium.run).payments.values()) == {0}


@pytest.mark.parametrize("version", [1, 2])
def test_a_node_learns_that_a_run_of_an_earlier_release_is_void(released, version):
    consortium = released(version)
    home, out = consortium.scenario.home, consortium.out("a")
    signers = {name: keys.read_signing_key(home(name) / "node" / kits.SIGNING_KEY) for name in NAMES}
    old_runs.signed_again(version, signers, consortium.run, out)
    sent, release = (out / files.SENT).read_bytes(), f"alphatune 0.{version}.0"
    assert release in consortium.as_member("a", "bid", "out", "5", status=2)
    for name in NAMES[1:]:  # The operator does not wait to tell a member that is revoked.
        consortium.as_operator("revoke", "consortium", "--name", name)
    (operator := void(consortium)).says("Listening")
    said = consortium.node("a").ends(1)
    assert release in said and "the market is void, so nobody pays: upgraded" in said
    assert "Not yet told" not in operator.ends()
    assert (out / files.LEDGER).read_bytes() == (consortium.run / files.LEDGER).read_bytes()
    assert (out / files.SENT).read_bytes() == sent and read_state(out).version == version
    assert set(alphatune.verify(out).payments.values()) == {0}
    assert "which is void" in consortium.node("a").ends(2)


def void(consortium, *options):
    words = ["consortium", "void", "consortium", "--out", "run", "--reason", "upgraded", *options]
    return consortium.namespace.alphatune(consortium.office, *words)


@pytest.mark.slow
def test_parties_of_two_releases_say_why_they_cannot_work_together(released):
    consortium = released(2)
    home, rows = consortium.scenario.home(BUYER), consortium.scenario.data(BUYER)
    words = ["member", "run", "node", "market.toml", "--out", "out", "--data", rows]
    node, operator = consortium.namespace.prop(home, "as_release", "0.2", *words), consortium.operator()
    assert f"{BUYER} runs alphatune 0.2 and the operator runs {RELEASE}" in operator.ends(2)
    node.says(f"it runs alphatune {RELEASE} and this node runs 0.2.")
    node.stop()
