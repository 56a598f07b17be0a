import json
import os
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest

import alphatune
from alphatune.mechanism.rules import paper
from benchmarks import cheats
from tests.markets import flagged, ledger_state, market, market_file, member_data, outcome


def test_the_result_has_the_promised_fields_and_loads_with_money_as_decimals(tmp_path):
    result = alphatune.run(market(), tmp_path, bids={"b": Decimal("0.10")})
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["format"], stored["members"]) == (1, list("abcd"))
    assert stored["bids"] == {"a": "100.00", "b": "0.10", "c": "0.00", "d": "0.00"}
    assert list(stored["scores"]["a"]) == ["solo", "fedavg", "delivered"]
    assert list(stored["cost"]) == ["appraisal", "solo", "tuning", "scoring", "bytes"]
    assert alphatune.load(tmp_path) == result and result.bids["b"] == Decimal("0.10")


def test_the_papers_influence_reads_the_round_before_and_its_payment_the_last(tmp_path):
    result = alphatune.run(market({"preset": "paper", "tuning.candidates": 6}), tmp_path)
    recorded, bids = ledger_state(result), [10_000, 0, 0, 0]
    history = [np.zeros((4, 4)).tolist(), *recorded.appraisal.benefit_by_round.values()]
    for benefit, record in zip(history, recorded.tuning_rounds, strict=False):
        assert list(record.influence.values()) == paper.influence(bids, 500, benefit, 1.0)
    assert result.benefit == history[-1]


def test_a_lying_member_changes_neither_its_payment_nor_its_influence(tmp_path):
    bids = {"a": "100", "b": "30"}
    honest = alphatune.run(market(), tmp_path / "honest", bids)
    lie = cheats.claiming_all_benefit("b")
    lying = cheats.run(market(), tmp_path / "lying", lie, bids)
    under_paper = cheats.run(market({"rules.payment": "paper"}), tmp_path / "paper", lie, bids)
    assert lying.benefit != honest.benefit
    assert (lying.payments["b"], lying.influence["b"]) == (honest.payments["b"], honest.influence["b"])
    assert under_paper.payments["b"] == -100


def test_flipped_labels_are_shown_harmful_and_earn_nothing(tmp_path):
    members = {
        "a": member_data(0, 12, held_out=90),
        "b": member_data(1, 64),
        "c": member_data(2, 64),
        "flipped": member_data(3, relabel=1),
    }
    result = alphatune.run(market({"rounds": 10}, members), tmp_path, {"a": "100"})
    assert flagged(result, "harmful") == ["flipped"]
    assert result.payments["flipped"] == 0 and result.payments["b"] + result.payments["c"] == -100


@pytest.mark.parametrize("rule", ["paper", "impartial"])
def test_with_no_bids_the_market_runs_and_nobody_pays(rule, tmp_path):
    result = alphatune.run(market({"rules.payment": rule}), tmp_path, {"a": 0})
    assert [str(payment) for payment in result.payments.values()] == ["0.00"] * 4


def test_when_everyone_harms_everyone_the_written_rule_settles_and_says_so(tmp_path):
    members = {name: member_data(i, relabel=i) for i, name in enumerate("abc")}
    result = alphatune.run(market({"rounds": 10}, members), tmp_path, {"a": "100.01"})
    assert [str(payment) for payment in result.payments.values()] == ["100.01", "-50.01", "-50.00"]
    assert flagged(result, "all-benefit-negative") == [None]


def test_members_from_one_distribution_differ_within_noise_and_a_wrong_one_does_not(tmp_path):
    members = {name: member_data(i, 200) for i, name in enumerate("abcd")}
    alike = alphatune.appraise(market({"rounds": 20}, members), tmp_path / "alike")
    unlike = alphatune.appraise(
        market({"rounds": 20}, members | {"d": member_data(3, 200, relabel=1)}), tmp_path / "unlike"
    )
    assert (flagged(alike, "within-noise"), flagged(unlike, "within-noise")) == ([None], [])


def test_a_member_with_one_class_trains_and_has_no_auc_and_money_cannot_rest_on_auc(tmp_path):
    members = {"a": member_data(0), "b": member_data(1), "single": member_data(2, classes=(0,))}
    scores = alphatune.run(market(members=members), tmp_path / "loss").scores["single"]
    assert scores["delivered"]["auc"] is None and scores["solo"]["accuracy"] > 0.8
    with pytest.raises(alphatune.InputError, match=r'single: appraisal\.metric: "auc" is undefined'):
        alphatune.run(market({"appraisal.metric": "auc"}, members), tmp_path / "auc")
    assert not (tmp_path / "auc").exists()


@pytest.mark.parametrize("preset", ["paper", "recommended"])
def test_another_process_hash_seed_and_order_of_members_give_the_same_run(preset, tmp_path):
    path = market_file(
        tmp_path, f'preset = "{preset}"\ntraining.lr = [0.1, 0.3]\ntuning.candidates = 6', "abcd"
    )
    alphatune.run(alphatune.Market.from_toml(path), tmp_path / "here")
    head, *members = path.read_text().split("[members.")
    path.write_text("[members.".join([head, *reversed(members)]))
    arguments = [sys.executable, "-m", "alphatune", "run", path, "--out", tmp_path / "there"]
    subprocess.run(arguments, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert outcome(tmp_path / "there") == outcome(tmp_path / "here")


@pytest.mark.parametrize("earlier", [alphatune.appraise, alphatune.run])
def test_a_reused_appraisal_gives_the_result_of_a_whole_run_under_any_bids_and_tuning(earlier, tmp_path):
    earlier(market(), tmp_path / "earlier")
    later = market({"rules.reserve": "50", "tuning.method": "halving", "tuning.candidates": 6})
    alphatune.run(later, tmp_path / "whole", {"c": "7"})
    alphatune.run(later, tmp_path / "reused", {"c": "7"}, appraisal=tmp_path / "earlier")
    assert outcome(tmp_path / "reused") == outcome(tmp_path / "whole")
    assert not alphatune.verify(tmp_path / "reused").unchecked


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"training.lr": 0.3}, r"training\.lr was 0\.2 and is now 0\.3"),
        ({"seed": 1}, "seed was 0"),
        ({"rules.payment": "paper"}, "scored rounds"),
        ({"members.b.data": member_data(9)["data"]}, "the data of b has changed"),
    ],
)
def test_an_appraisal_of_other_terms_or_data_is_refused(change, named, tmp_path):
    alphatune.appraise(market(), tmp_path / "appraisal")
    with pytest.raises(alphatune.InputError, match=named):
        alphatune.run(market(change), tmp_path / "run", appraisal=tmp_path / "appraisal")
    assert not (tmp_path / "run").exists()


def test_a_sweep_runs_each_bid_on_one_appraisal(tmp_path):
    points = alphatune.sweep(market(), tmp_path / "sweep", "a", ["100", 0, "20", "20.00"])
    assert [point.bid for point in points] == [point.payment for point in points] == [0, 20, 100]
    assert points[0].influence < points[1].influence < points[2].influence
    alphatune.run(market(), tmp_path / "whole")
    result, *models = outcome(tmp_path / "whole")
    assert outcome(points[2].directory) == (result | {"is_trial": True}, *models)
    assert len((tmp_path / "sweep" / "sweep.csv").read_text().splitlines()) == 4
