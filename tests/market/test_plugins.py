"""A payment rule or an appraisal from outside the package."""

import json
import sys
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

import alphatune
from alphatune.coordinator.appraisal import APPRAISERS
from alphatune.coordinator.steps import STEPS
from alphatune.coordinator.tuning import TUNERS
from alphatune.methods import APPRAISALS, TUNINGS
from alphatune.records import phases
from examples import plugins
from tests.markets import LEAN, appraised, command, market, market_file, pair

RULE = "examples.plugins:equal_split"


def test_both_halves_of_each_method_and_each_phase_are_in_their_tables():
    assert APPRAISERS.keys() == APPRAISALS.keys() and TUNERS.keys() == TUNINGS.keys()
    assert set(STEPS) == set(phases.PHASES) - {phases.AGREE}


@pytest.mark.parametrize("key", ["rules.payment", "appraisal.method", "tuning.method", "training.server"])
def test_an_unknown_method_is_refused_with_the_choices(key):
    with pytest.raises(alphatune.InputError, match=rf"{key}: should be '.*', not 'other'"):
        market({key: "other"})


def test_the_example_pays_the_two_honest_sellers_alike(tmp_path):
    result = plugins.main(tmp_path)
    assert result.payments == {"buyer": 100, "mislabelled": 0, "north": -50, "south": -50}


def test_a_custom_appraisal_that_leaves_one_out_is_exact(tmp_path):
    def leave_one_out(members, rng):
        return {name: {members: 1, frozenset(members) - {name}: -1} for name in members}

    custom, exact = (
        appraised(market({"appraisal.method": method, "rounds": 2}), tmp_path / str(index)).appraisal
        for index, method in enumerate((leave_one_out, "exact"))
    )
    assert custom.benefit == exact.benefit and np.any(custom.benefit)


def test_verify_takes_a_custom_rule_only_from_its_caller(tmp_path, capsys, monkeypatch):
    path = market_file(tmp_path)
    (tmp_path / "own_rule.py").write_text("from examples.plugins import equal_split as split\n")
    ran = alphatune.run(
        alphatune.Market.from_toml(path, LEAN | {"rules.payment": "own_rule:split", "rounds": 1}),
        tmp_path / "run",
    )
    (tmp_path / "own_rule.py").unlink()
    monkeypatch.delitem(sys.modules, "own_rule")
    (unchecked,) = alphatune.verify(tmp_path / "run").unchecked
    assert "payments" in unchecked and "own_rule:split" in unchecked
    assert alphatune.load(tmp_path / "run").payments == ran.payments
    status, out, _ = command(capsys, "verify", tmp_path / "run", "--rule", RULE)
    assert status == 0 and "not checked" not in out

    def nobody_pays(offers):
        return alphatune.Settlement([0, 0, 0], [1, 0, 0])

    with pytest.raises(alphatune.VerificationError, match="but the rule gives"):
        alphatune.verify(tmp_path / "run", rule=nobody_pays)


def test_without_its_rule_a_ledger_opens_though_a_member_receives_more_than_any_bid_can_be(tmp_path):
    bids = dict.fromkeys("acd", "9" * 15)
    ran = alphatune.run(market(LEAN | {"rules.payment": all_to_the_second, "rounds": 1}), tmp_path, bids=bids)
    assert alphatune.verify(tmp_path).payments == ran.payments and ran.payments["b"] < -(10**15)


def all_to_the_second(offers):
    payments = [bid - sum(offers.bids) * (i == 1) for i, bid in enumerate(offers.bids)]
    return alphatune.Settlement(payments, [1 / len(payments)] * len(payments))


def test_without_its_rule_a_ledger_is_still_held_to_the_bids(tmp_path):
    alphatune.run(market({"rules.payment": RULE, "rounds": 1}), tmp_path)
    lines = (tmp_path / "ledger.jsonl").read_text().splitlines()
    index = next(i for i, line in enumerate(lines) if '"kind":"cleared"' in line)
    line = json.loads(lines[index])
    forged = {"transfers": None, "payments": {"a": "101.00", "b": "-101.00", "c": "0.00", "d": "0.00"}}
    line["body"] = json.dumps(json.loads(line["body"]) | forged)
    (tmp_path / "ledger.jsonl").write_text("\n".join([*lines[:index], json.dumps(line), ""]))
    with pytest.raises(alphatune.VerificationError, match="a would pay more than its bid"):
        alphatune.verify(tmp_path)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda s: replace(s, payments=[1, 0, 0, 0], transfers=None), "do not sum to zero"),
        (lambda s: replace(s, payments=[0, 1, -1, 0], transfers=None), "b would pay more than its bid"),
        (lambda s: replace(s, payments=[0.0] * 4, transfers=None), "not an int"),
        (lambda s: replace(s, influence=[1, 1, 1, 1]), "sum to one"),
        (lambda s: replace(s, influence=[float("nan")] * 4), "sum to one"),
        (lambda s: replace(s, influence=[1.0]), "for each member"),
        (lambda s: s.payments, "not an alphatune.Settlement"),
        (lambda s: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_rule_that_could_not_be_invoiced_is_refused_before_training(change, said):
    with pytest.raises(alphatune.InputError, match=said):
        alphatune.check(market({"rules.payment": lambda offers: change(plugins.equal_split(offers))}))


@pytest.mark.parametrize(
    ("weights", "said"),
    [
        (lambda members: {"a": {members: 1, (): -1}}, "the members are"),
        (lambda members: {name: {members: 1} for name in members}, "sum to zero"),
        (lambda members: {name: {("z",): 1, (): -1} for name in members}, "not a tuple of members"),
    ],
)
def test_an_appraisal_that_is_no_contrast_of_coalitions_is_refused_before_training(weights, said):
    with pytest.raises(alphatune.InputError, match=said):
        alphatune.check(market({"appraisal.method": lambda members, rng: weights(members)}))


def test_a_rule_can_leave_a_member_out_of_tuning(tmp_path):
    def without_d(offers):
        out = frozenset({3})
        return alphatune.Settlement([0] * 4, [0.5, 0.25, 0.25, 0], not_training=out | {0}, left_out=out)

    for method in ("steer", "halving"):
        keys = {"rules.payment": without_d, "tuning.method": method, "tuning.candidates": 6, "rounds": 2}
        result = alphatune.run(market(LEAN | keys), tmp_path / method)
        assert (result.trained, result.took_part) == (["b", "c"], ["a", "b", "c"])
        assert result.weights["a"] == result.weights["d"] == 0 and result.payments["a"] == Decimal(0)
        assert not alphatune.verify(result.directory, rule=without_d).unchecked


def test_a_progress_function_is_told_each_phase_and_nothing_is_printed(tmp_path, capsys):
    told = []
    alphatune.run(pair(), tmp_path, progress=lambda *news: told.append(news))
    assert list(dict.fromkeys(told)) == [
        *(("appraise", t, 2) for t in range(3)),
        *(("solo", done, 2) for done in range(3)),
        *(("tune", t, 2) for t in range(3)),
        *(("personal", done, 2) for done in range(3)),
    ]
    assert capsys.readouterr().out == ""
