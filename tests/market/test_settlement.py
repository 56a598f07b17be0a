import json
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

import alphatune
from alphatune.mechanism.rules import Offers, earned, paper
from alphatune.records.flags import flags
from benchmarks import cheats
from tests.markets import (
    LEAN,
    appraised,
    flagged,
    ledger_state,
    market,
    market_file,
    member_data,
    outcome,
    pair,
)


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    return alphatune.run(pair(), tmp_path_factory.mktemp("settled"), bids={"b": Decimal("0.10")})


def test_the_result_has_the_promised_fields_and_loads_with_money_as_decimals(settled):
    stored = json.loads((settled.directory / "result.json").read_text())
    assert (stored["format"], stored["members"]) == (3, ["a", "b"])
    assert stored["bids"] == {"a": "100.00", "b": "0.10"}
    assert list(stored["scores"]["a"]) == ["solo", "fedavg", "delivered", "personal"]
    assert list(stored["cost"]) == ["appraisal", "solo", "tuning", "personal", "scoring", "bytes"]
    assert alphatune.load(settled.directory) == settled and settled.bids["b"] == Decimal("0.10")


@pytest.mark.parametrize("from_file", [False, True], ids=["python", "file"])
def test_a_market_that_names_no_rule_pays_what_is_earned_and_gives_personal_models(from_file, tmp_path):
    path = market_file(tmp_path, members="ab")
    keys = {"rounds": 2, "task": {"label": "y"}, "rules": {"reserve": "5"}, "personal": {"trees": False}}
    members = {"a": {"data": tmp_path / "a.csv", "bid": "100"}, "b": tmp_path / "b.csv"}
    the_market = alphatune.Market.from_toml(path) if from_file else alphatune.Market(members=members, **keys)
    result = alphatune.run(the_market, tmp_path / "run")
    offers = Offers("ab", [10_000, 0], [0, 0], 500, result.benefit, result.benefit_error)
    assert [100 * result.payments[name] for name in "ab"] == earned.settle(offers).payments
    assert 0 < result.payments["a"] < 100
    assert all(len(result.predict(tmp_path / "a.csv", "personal", member=name)) == 90 for name in "ab")


@pytest.mark.parametrize("keys", [{"appraisal.metric": "auc"}, {"appraisal.method": "first-order"}], ids=str)
def test_a_market_that_changes_one_key_of_the_appraisal_needs_no_other_to_settle(keys, tmp_path):
    result = alphatune.run(pair(keys), tmp_path)
    assert alphatune.verify(tmp_path).payments == result.payments and np.any(result.benefit)


def test_the_papers_influence_reads_the_round_before_and_its_payment_the_last(tmp_path):
    result = alphatune.run(market({"preset": "paper", "tuning.candidates": 6, "rounds": 3}), tmp_path)
    recorded, bids = ledger_state(result), [10_000, 0, 0, 0]
    history = [np.zeros((4, 4)).tolist(), *recorded.appraisal.benefit_by_round.values()]
    for benefit, record in zip(history, recorded.tuning_rounds, strict=False):
        assert list(record.influence.values()) == paper.influence(bids, 500, benefit, 1.0)
    assert result.benefit == history[-1]


def test_a_sellers_lie_changes_no_payment_but_takes_the_pot_under_the_papers_rule(
    tmp_path,
):
    members = {name: member_data(i) for i, name in enumerate("abc")}
    reporting = market(LEAN | {"appraisal.method": "probe", "rounds": 2, "members.a.bid": "100"}, members)
    honest, lie = alphatune.run(reporting, tmp_path / "honest"), cheats.claiming_all_benefit("b")
    lying = cheats.run(reporting, tmp_path / "lying", lie)
    under_paper = cheats.run(reporting.replace({"rules.payment": "paper"}), tmp_path / "paper", lie)
    assert lying.benefit != honest.benefit
    assert lying.payments == honest.payments and honest.payments["a"] > 0
    assert under_paper.payments["b"] == -100


def test_flipped_labels_are_shown_harmful_and_earn_nothing(tmp_path):
    members = {
        "a": member_data(0, 12, held_out=90),
        "b": member_data(1, 64),
        "c": member_data(2, 64),
        "flipped": member_data(3, relabel=1),
    }
    result = alphatune.run(market({"personal.enabled": False}, members), tmp_path, {"a": "100"})
    assert flagged(result, "harmful") == ["flipped"]
    assert result.payments["flipped"] == 0 and max(result.payments["b"], result.payments["c"]) < 0


@pytest.mark.parametrize("rule", ["paper", "earned"])
def test_with_no_bids_the_market_runs_and_nobody_pays(rule, tmp_path):
    result = alphatune.run(pair(LEAN | {"rules.payment": rule, "rounds": 1}), tmp_path, {"a": 0})
    assert [str(payment) for payment in result.payments.values()] == ["0.00"] * 2


def test_when_everyone_harms_everyone_nobody_pays_and_the_result_says_why(tmp_path):
    members = {name: member_data(i, relabel=i) for i, name in enumerate("abc")}
    result = alphatune.run(market(LEAN, members), tmp_path, {"a": "100.01"})
    assert [str(payment) for payment in result.payments.values()] == ["0.00"] * 3
    assert flagged(result, "all-benefit-negative") == [None]


def test_members_from_one_distribution_differ_within_noise_and_a_wrong_one_does_not(tmp_path):
    members, flag = (
        {name: member_data(i, 100) for i, name in enumerate("abc")},
        {"kind": "within-noise", "member": None},
    )
    alike = appraised(market(members=members), tmp_path / "alike")
    unlike = appraised(market(members=members | {"c": member_data(2, 100, relabel=1)}), tmp_path / "unlike")
    assert flag in flags(alike) and flag not in flags(unlike)


def test_a_member_with_one_class_trains_and_has_no_auc_and_money_cannot_rest_on_auc(tmp_path):
    members = {"a": member_data(0), "single": member_data(2, classes=(0,))}
    scores = alphatune.run(market(LEAN | {"appraisal.rounds": 1}, members), tmp_path / "loss").scores[
        "single"
    ]
    assert scores["delivered"]["auc"] is None and scores["solo"]["accuracy"] > 0.8
    with pytest.raises(alphatune.InputError, match=r'single: appraisal\.metric: "auc" is undefined'):
        alphatune.run(market({"appraisal.metric": "auc"}, members), tmp_path / "auc")
    assert not (tmp_path / "auc").exists()


def test_another_process_hash_seed_and_order_of_members_give_the_same_run(tmp_path):
    text = "training.lr = [0.1, 0.3]\ntuning.candidates = 6\npersonal.trees = false\nappraisal.folds = 2"
    path, presets = market_file(tmp_path, text), ("paper", "recommended")
    for preset in presets:
        alphatune.run(alphatune.Market.from_toml(path, {"preset": preset, "rounds": 2}), tmp_path / preset)
    head, *members = path.read_text().split("[members.")
    path.write_text("[members.".join([head, *reversed(members)]))
    script = f"""
from alphatune import Market, run
for preset in {presets}:
    run(Market.from_toml("market.toml", dict(preset=preset, rounds=2)), "other-" + preset, workers=1)
"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert all(outcome(tmp_path / f"other-{preset}") == outcome(tmp_path / preset) for preset in presets)


def test_a_reused_appraisal_gives_the_result_of_a_whole_run_under_any_bids_and_tuning(settled, tmp_path):
    alphatune.appraise(pair(), tmp_path / "appraisal")
    later = pair({"rules.reserve": "50", "tuning.metric": "accuracy"})
    alphatune.run(later, tmp_path / "whole", {"b": "7"})
    for name, earlier in {"appraised": tmp_path / "appraisal", "settled": settled.directory}.items():
        alphatune.run(later, tmp_path / name, {"b": "7"}, appraisal=earlier)
        assert outcome(tmp_path / name) == outcome(tmp_path / "whole")
        assert not alphatune.verify(tmp_path / name).unchecked


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"training.lr": 0.3}, r"training\.lr was 0\.2 and is now 0\.3"),
        ({"seed": 1}, "seed was 0"),
        ({"members.b.data": member_data(9)["data"]}, "the data of b has changed"),
    ],
)
def test_an_appraisal_of_other_terms_or_data_is_refused(change, named, settled, tmp_path):
    with pytest.raises(alphatune.InputError, match=named):
        alphatune.run(pair(change), tmp_path / "run", appraisal=settled.directory)
    assert not (tmp_path / "run").exists()


def test_an_appraisal_by_retraining_does_not_serve_a_rule_that_scores_other_rounds(tmp_path):
    probing = pair(LEAN | {"appraisal.method": "probe"})
    alphatune.appraise(probing, tmp_path / "appraisal")
    with pytest.raises(alphatune.InputError, match="scored rounds"):
        alphatune.run(
            probing.replace({"rules.payment": "paper"}), tmp_path / "run", appraisal=tmp_path / "appraisal"
        )


def test_a_sweep_runs_each_bid_on_one_appraisal(settled, tmp_path):
    points = alphatune.sweep(pair({"members.b.bid": "0.10"}), tmp_path, "a", ["100", 0, "20", "20.00"])
    assert [point.bid for point in points] == [0, 20, 100]
    assert points[0].payment < points[1].payment < points[2].payment <= 100
    assert points[0].influence < points[1].influence < points[2].influence
    result, *models = outcome(settled.directory)
    assert outcome(points[2].directory) == (result | {"is_trial": True}, *models)
    assert len((tmp_path / "sweep.csv").read_text().splitlines()) == 4
