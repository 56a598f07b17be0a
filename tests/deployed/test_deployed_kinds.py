"""Each kind of task between an operator and nodes, which check the schema and every request."""

import pytest

import alphatune
from alphatune.api.market import resolved
from alphatune.coordinator.agreement import agree
from alphatune.records import files
from alphatune.rows.member_data import open_data
from alphatune.schema import Target, TensorProfile
from tests.deployed.bench import Bench
from tests.market.test_task_kinds import market, masks, only, rows

KINDS = {
    "survival": (
        {"kind": "survival", "label": "days", "event": "died"},
        lambda seed: only(rows(seed), "days", "died"),
    ),
    "weighted labels": (
        {"kind": "multilabel", "label": ["fever", "rash"], "weight": "cost"},
        lambda seed: only(rows(seed), "fever", "rash", "cost"),
    ),
    "masks": ({"model": "tests.market.test_task_kinds:segmenter", "loss": "torch.nn:BCELoss"}, masks),
}


def compare_with_a_plain_run(tmp_path, the_market, bids):
    with Bench.of(the_market, bids, tmp_path) as bench:
        bench.settle()
    plain = alphatune.run(the_market, tmp_path / "plain")
    assert alphatune.load(bench.run).payments == plain.payments
    at_node, at_home = bench.nodes["a"].out, files.home_of(plain.directory, "a")
    assert (at_node / files.PERSONAL).read_bytes() == (at_home / files.PERSONAL).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_deployed_market_gives_the_payments_and_personal_models_of_a_plain_one(tmp_path, kind):
    task, data = KINDS[kind]
    the_market, bids = (
        market([data(0), data(1)], task, rounds=2, appraisal={"folds": 2}),
        {"a": "50", "b": "0"},
    )
    compare_with_a_plain_run(tmp_path, the_market, bids)


def test_a_node_finds_a_schema_implausible_that_would_give_its_network_other_outputs():
    task, data = KINDS["weighted labels"]
    the_market = market([data(0), data(1)], task)
    profile = open_data("a", resolved(the_market).configs["a"], the_market.terms.task, 0).profile
    schema = agree({"a": profile}, the_market.terms.task).schema
    assert schema.is_plausible_for(profile)
    for excess in (
        {"labels": (*schema.labels, Target(name="more"))},
        {"target_array": TensorProfile(shape=(10**6, 10**6), dtype="float32")},
    ):
        assert not schema.model_copy(update=excess).is_plausible_for(profile)
