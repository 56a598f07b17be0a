"""Kits that the released code made, in a real market of edition 2 whose market file gives the keys."""

import json
import shutil
from types import SimpleNamespace

import pytest
from tests.release import released_source

import alphatune
from alphatune.engines.flare import RELEASE
from alphatune.enrolment import authority, documents, kits
from alphatune.learners.network.builder import ModelBuilder
from alphatune.protocol import codec
from alphatune.records import files
from alphatune.records.store import read_state
from alphatune.terms.plugins import Plugins
from tests.flare.processes import Consortium, Namespace, wait_until
from tests.flare.scenario import Scenario
from tests.markets import command, outcome

RELEASED_ENROLMENT = """
import sys
from pathlib import Path
from alphatune.engines.flare import enrolment
office, *homes = map(Path, sys.argv[1:])
root = enrolment.create(office / "consortium", "localhost", 8002)
for home in homes:
    enrolment.request(home / "node", home.name)
    if home.name != "applicant":
        approval = enrolment.approve(office / "consortium", home / "node/request.zip", home.name)
        enrolment.join(home / "node", approval, root)
"""


class ReleasedConsortium(Consortium):
    """Besides the members, an `applicant` has made its request and is not approved yet."""

    def enrol(self):
        folder, self.source = self.scenario.folder, released_source(self.scenario.folder / "released")
        homes = map(self.scenario.home, (*self.scenario.names, "applicant"))
        self.namespace.python(
            folder, "-c", RELEASED_ENROLMENT, self.office, *homes, PYTHONPATH=str(self.source)
        ).ends()
        assert (self.office / "consortium/kit/local/resources.json").exists()

    def table(self, name):
        return {"key": self.keys[name]}


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    scenario = Scenario(
        tmp_path_factory.mktemp("released"),
        rounds=3,
        names=("buyer", "seller", "dear"),
        model='model = "linear"',
        training="lr = 0.2",
        edition=2,
        asks={"dear": "5000"},
    )
    with Namespace() as namespace:
        yield ReleasedConsortium(namespace, scenario)


@pytest.fixture(scope="module")
def market(consortium):
    """`dear` asks more than is bid."""
    names = consortium.scenario.names
    parties = [consortium.operator(), *(consortium.node(name, recording=name == "dear") for name in names)]
    for name in names:
        consortium.bid(name)
    return SimpleNamespace(said=[party.ends() for party in parties], state=read_state(consortium.run))


def test_released_kits_settle_a_market_as_one_machine_does(consortium, market):
    assert outcome(consortium.run) == consortium.scenario.plain_outcome()
    for name in consortium.scenario.names:
        assert alphatune.verify(consortium.out(name)).payments == alphatune.load(consortium.run).payments


def test_a_member_that_is_left_out_is_sent_no_model_after_the_pilot(consortium, market):
    state, run = market.state, consortium.run
    assert "buyer" in state.cleared.took_part and "dear" not in state.cleared.took_part
    spec = ModelBuilder(state.terms, Plugins(run)).spec(state.agreed.data_schema)
    pilot, delivered = (
        codec.fingerprint(spec.restore((run / name).read_bytes()).parameters)
        for name in (files.FEDAVG, files.MODEL)
    )
    log = (consortium.scenario.home("dear") / "received.jsonl").read_text().splitlines()
    after = {item for is_after_the_pilot, item in map(json.loads, log) if is_after_the_pilot}
    assert after == {pilot, files.FEDAVG} and pilot != delivered
    assert not (consortium.out("dear") / files.MODEL).exists()
    assert (consortium.out("buyer") / files.MODEL).read_bytes() == (run / files.MODEL).read_bytes()


@pytest.mark.parametrize("name", ["buyer", "dear"])
def test_a_member_predicts_with_its_personal_model_from_its_own_directory(consortium, market, capsys, name):
    out, rows = consortium.out(name), consortium.scenario.data(name)
    status, predicted, _ = command(capsys, "predict", out, rows, "--model", "personal")
    assert status == 0 and len(predicted.splitlines()) == len(rows.read_text().splitlines())
    consortium.scenario.plain_outcome()
    plain = consortium.scenario.folder / "plain"
    assert predicted == command(capsys, "predict", plain, rows, "--member", name)[1]
    assert not list(consortium.office.rglob("personal*"))


def test_released_members_come_onto_a_roster_with_the_certificates_that_they_have(consortium, tmp_path):
    copy = consortium.copied_to(tmp_path)
    node = copy.scenario.home("buyer") / "node"
    before = kits.inspect(node, "client").certificate
    assert "approved but not on the roster" in copy.approve("applicant")
    copy.as_member("buyer", "request", "node", "--name", "buyer")
    copy.join("buyer", copy.approve("buyer"))
    assert documents.keys_in(node) == {"buyer": consortium.keys["buyer"]}
    assert kits.inspect(node, "client").certificate == before
    root = kits.read_party(node, "client").root
    shutil.copy(copy.office / "consortium/roster.zip", copy.scenario.home("applicant"))
    copy.as_member("applicant", "join", "node", "roster.zip", "--root", root)
    copy.as_operator("revoke", "consortium", "--name", "buyer")
    assert not authority.is_admitted(copy.office / "consortium", before)


@pytest.fixture
def of_edition_1(consortium, tmp_path):
    """The same parties with terms that the released code reads, and the variable that makes it run."""
    copy = consortium.copied_to(tmp_path)
    for folder in (copy.office, *map(copy.scenario.home, copy.scenario.names)):
        terms = (folder / "market.toml").read_text()
        (folder / "market.toml").write_text(terms.replace("edition = 2", "").replace('ask = "5000"', ""))
    return copy, {"PYTHONPATH": str(consortium.source)}


@pytest.mark.slow
def test_parties_of_the_released_version_and_of_this_one_say_why_they_cannot_work_together(of_edition_1):
    copy, released = of_edition_1
    old_node, operator = copy.node("buyer", out="second", **released), copy.operator(out="second")
    assert f"buyer runs alphatune 0.1 and the operator runs {RELEASE}" in operator.ends(2)
    log = copy.scenario.home("buyer") / "node/kit/log.txt"
    assert f"its log is {log}" in old_node.ends(1)
    assert f"the operator runs alphatune {RELEASE} and this node runs 0.1" in log.read_text()
    old_operator, node = copy.operator(out="third", **released), copy.node("buyer", out="third")
    node.says(f"Refused the operator, who runs alphatune 0.1 and not {RELEASE}.")
    for process in (old_operator, node):
        process.stop()


@pytest.mark.slow
def test_a_market_that_the_released_code_began_is_finished_once_all_have_upgraded(of_edition_1):
    copy, released = of_edition_1
    names, outs = copy.scenario.names, [copy.scenario.home(name) / "begun" for name in copy.scenario.names]
    (operator := copy.operator(out="begun", **released)).says("Listening")
    parties = [operator]
    # One at a time, since on a busy machine FLARE's client gives up if it is slow to start.
    for count, name in enumerate(names, start=1):
        parties.append(copy.node(name, out="begun", **released))
        operator.says(f"{count} of 3 members connected")
    wait_until(lambda: all((out / files.PREVIEW).exists() for out in outs), *parties)
    for party in parties:
        party.stop()
    assert "cannot record a withdrawal" in copy.as_member("dear", "withdraw", "begun", status=2)
    parties = [copy.operator(out="begun"), *(copy.node(name, out="begun") for name in names)]
    for name in names:
        copy.bid(name, "begun")
    for party in parties:
        party.ends()
    assert alphatune.verify(outs[0]).payments == alphatune.load(copy.office / "begun").payments
