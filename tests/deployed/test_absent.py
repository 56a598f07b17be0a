"""Real parties, of which one is gone for good or is revoked."""

import json
import re

import pytest

import alphatune
from alphatune.records import files
from tests.deployed.processes import Consortium, Namespace, wait_until
from tests.deployed.scenario import Scenario

MORE = "appraisal = { folds = 1 }\npersonal = { enabled = false }"


@pytest.fixture
def namespace():
    with Namespace() as opened:
        yield opened


def test_a_market_settles_without_a_buyer_that_is_killed_in_tuning_and_serves_it_when_it_returns(
    namespace, tmp_path
):
    rules = 'reserve = "5", grace = "20s", fee = 0.1'
    scenario = Scenario(
        tmp_path, rounds=2, names=("a", "b", "c"), training="lr = 0.2", rules=rules, more=MORE
    )
    consortium = Consortium(namespace, scenario)
    nodes = consortium.nodes()
    for node in nodes.values():
        node.says("is ready")
    operator = consortium.operator()
    wait_until(lambda: all((consortium.out(name) / files.PREVIEW).exists() for name in nodes), operator)
    (scenario.home("b") / "stall").write_text("0")
    for name in nodes:
        consortium.bid(name)
    wait_until((scenario.home("b") / "stalled").exists, operator)
    nodes.pop("b").stop()
    (scenario.home("b") / "stall").unlink()

    operator.says("Waiting for b (not connected). Unless it answers, b is dropped in")
    told = "b was dropped in round 1 of tuning, as it was not connected for "
    said = operator.ends()
    assert told in said and "When its node is back, run this command again with --resend b." in said
    assert all(told in node.ends() and "have 14 days" in node.output for node in nodes.values())
    result, now = (
        alphatune.load(consortium.run),
        json.loads(consortium.as_operator("status", "run", "--json")),
    )
    assert result.payments["b"] == result.spent["b"] and result.absent["b"]["forfeited"] > 0
    assert now["waiting_for"] == {"b": "not-told"} and told in consortium.as_operator("status", "run")

    returned = consortium.node("b")
    assert not re.search(r"\b[ac] \(not connected", consortium.operator("--resend", "b").ends())
    assert f"c also owes the operator a fee of {result.fees['c']} USD." in nodes["c"].output
    assert told in returned.ends()
    for name in scenario.names:
        found = alphatune.verify(consortium.out(name))
        assert found.payments == result.payments and files.MODEL in found.checked
        assert not [line for line in found.unchecked if "dropped" in line]


@pytest.mark.slow
def test_a_revoked_member_is_dropped_at_once_and_the_one_that_is_left_hears_why_the_market_is_void(
    namespace, tmp_path
):
    consortium = Consortium(namespace, Scenario(tmp_path, rounds=1, names=("a", "b"), more=MORE))
    nodes, operator = consortium.nodes(), consortium.operator()
    operator.says("(no bid yet)")
    consortium.as_operator("revoke", "consortium", "--name", "b")
    for party in (operator, nodes["a"]):
        said = party.ends(1)
        assert "b was dropped before it made an offer, as its certificate was revoked." in said
        assert "void, so nobody pays: b was dropped as absent, which leaves only a" in said
