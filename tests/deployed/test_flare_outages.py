"""Real markets on a real FLARE deployment, whose every party is killed in turn."""

import json
import os
import subprocess
import sys

import pytest

import alphatune
from alphatune.engines.flare import trial
from alphatune.records import files
from tests.deployed.flare_parties import FlareConsortium
from tests.deployed.processes import Namespace, wait_until
from tests.deployed.scenario import LEAN, Scenario
from tests.deployed.test_outages import ends_as_the_unbroken_market, kinds

pytestmark = pytest.mark.slow

REACHED, SUBMITTED = "reaches every site", "Submitted the FLARE job"


@pytest.fixture
def namespace():
    with Namespace() as opened:
        yield opened


def test_killing_a_node_the_operator_a_flare_client_or_the_flare_server_changes_no_result(
    namespace, tmp_path
):
    consortium = FlareConsortium(namespace, Scenario(tmp_path, names=("a", "b"), more=LEAN))
    home = consortium.scenario.home("b")

    def stall_after(rounds):
        """Let the market go on until `b` is in the middle of the next round."""
        (home / "draft").write_text(str(rounds))
        (home / "draft").replace(home / "stall")
        wait_until(lambda: kinds(consortium.out("b")).count("appraisal-round") == rounds, operator)
        (home / "stalled").unlink(missing_ok=True)
        wait_until((home / "stalled").exists, operator)

    (home / "stall").write_text("1")
    consortium.start_flare()
    nodes, operator = consortium.nodes(), consortium.operator()
    for name in nodes:
        consortium.bid(name)
    stall_after(1)
    nodes["b"].stop()
    nodes["b"] = consortium.node("b")
    stall_after(2)
    assert operator.output.count(SUBMITTED) == 1
    operator.stop()
    operator = consortium.operator()
    stall_after(3)
    assert REACHED in operator.output and SUBMITTED not in operator.output
    for rounds, party in ((4, consortium.sites["b"]), (5, trial.SERVER)):
        before = operator.output.count(SUBMITTED)
        consortium.kill_flare(party)
        wait_until(lambda: not consortium.is_connected("b"), operator)
        consortium.start_flare(party)
        stall_after(rounds)
        assert operator.output.count(SUBMITTED) > before
    (home / "stall").unlink()
    assert ends_as_the_unbroken_market(consortium, operator, nodes)


def test_a_member_whose_site_is_gone_for_good_is_dropped_once_flare_has_said_so(namespace, tmp_path):
    rules = 'reserve = "5", grace = "5s", offer_deadline = "1h"'
    scenario = Scenario(tmp_path, rounds=2, names=("a", "b"), training="lr = 0.2", rules=rules, more=LEAN)
    consortium, home = FlareConsortium(namespace, scenario), scenario.home("b")
    consortium.start_flare()
    nodes, operator = consortium.nodes(), consortium.operator()
    wait_until(lambda: all((consortium.out(name) / files.PREVIEW).exists() for name in nodes), operator)
    (home / "stall").write_text("0")
    for name in nodes:
        consortium.bid(name)
    wait_until((home / "stalled").exists, operator)
    consortium.kill_flare(consortium.sites["b"])
    said = operator.ends()
    assert "The clocks stand still until the nodes have had a last minute" in said
    assert "b was dropped in round 1 of tuning" in said and "The records verify" in nodes["a"].ends()
    assert alphatune.load(consortium.run).absent["b"]["served"] == 0


def test_an_admin_submits_the_job_with_flares_own_tool_whenever_the_operator_says_so(namespace, tmp_path):
    """One site is down at first. The last job ends by itself once the market has."""
    pytest.importorskip("nvflare", minversion="2.9")
    scenario = Scenario(tmp_path, rounds=1, names=("a", "b"), more=LEAN)
    consortium = FlareConsortium(namespace, scenario, submits=False)

    def nvflare(*words):
        kit = consortium.flare.kit(trial.ADMIN)
        command = [
            sys.executable,
            "-m",
            "nvflare.cli",
            "job",
            *words,
            "--startup-kit",
            kit,
            "--format",
            "json",
        ]
        variables = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        return json.loads(subprocess.check_output([*namespace.prefix, *command], env=variables))["data"]

    consortium.start_flare(trial.SERVER, consortium.sites["a"])
    nodes, operator = consortium.nodes(), consortium.operator()
    for name in nodes:
        consortium.bid(name)
    operator.says(f"No FLARE job is relaying, so have a FLARE admin submit the job in {consortium.job}.")
    wait_until(lambda: consortium.is_registered("a"))
    nvflare("submit", "-j", consortium.job)
    operator.says(f"The FLARE job does not reach {consortium.sites['b']}.")
    consortium.start_flare(consortium.sites["b"])
    wait_until(lambda: consortium.is_registered("b"))
    last = nvflare("submit", "-j", consortium.job)["job_id"]
    assert ends_as_the_unbroken_market(consortium, operator, nodes)
    assert nvflare("wait", last, "--timeout", "120")["status"] == "FINISHED:COMPLETED"


def test_a_site_that_has_not_approved_the_relay_never_runs_it_and_the_operator_says_so(namespace, tmp_path):
    consortium = FlareConsortium(namespace, Scenario(tmp_path, rounds=1, names=("a", "b"), more=LEAN))
    site = consortium.sites["b"]
    (consortium.flare.kit(site) / "local/resources.json").unlink()
    consortium.start_flare()
    consortium.operator().says("One site that has not approved the relay is enough to end it.")
    assert "not in allow_list" in consortium.flare.log(site).read_text()
    assert not list(consortium.flare.sockets(site).iterdir())
