"""Pilots, asks and personal models, from the terms to the files that a member uses."""

import json
import shutil
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import cross_entropy, mse_loss

import alphatune
from alphatune.api.local_run import open_local
from alphatune.api.market import resolved
from alphatune.learners.network import offsets
from alphatune.learners.network.loss import by_autograd
from alphatune.protocol import codec
from alphatune.records import files
from alphatune.records.store import read_state
from alphatune.report.display import Display
from alphatune.rows import folds
from alphatune.rows.member_data import open_data
from benchmarks import cheats
from tests.markets import LEAN, blobs, command, member_data, outcome

ASKS = {"members.good.ask": "10", "members.dear.ask": "5000", "members.wrong.ask": "1"}


def table(seed, rows, **kind):
    inputs, labels = blobs(seed, rows, **kind)
    return pd.DataFrame(inputs.numpy(), columns=list("pqrs")).assign(label=labels.numpy())


def market(overrides=None):
    members = {
        "buyer": {"data": table(0, 60), "bid": "100"},
        "dear": {"data": table(1, 200)},
        "good": {"data": table(2, 250)},
        "wrong": {"data": table(3, 100, relabel=1)},
    }
    keys = {"rounds": 6, "appraisal": {"rounds": 3}, "personal": {"trees": False}}
    return alphatune.Market(members=members, rules={"reserve": "5"}, **keys).replace(overrides or {})


@pytest.fixture(scope="module")
def sold(tmp_path_factory):
    """A market with asks, and every task that it sent."""
    watch = cheats.watching(tasks := [])
    return cheats.run(market(ASKS | {"personal.trees": True}), tmp_path_factory.mktemp("sold"), watch), tasks


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"format": 3}, "upgrade alphatune"),
        ({"members.good.ask": "1,50"}, r"members\.good\.ask.*not an amount"),
        (ASKS | {"rules.payment": "paper"}, r'members\.good\.ask.*rules\.payment = "earned"'),
        ({"asks": {"good": "1"}}, "in its member's table"),
        ({"appraisal.rounds": 7}, r"appraisal\.rounds.*rounds = 6"),
        ({"appraisal.metric": "auc", "appraisal.method": "in-run"}, "in-run appraisal needs the gradient"),
        ({"name": "two\nlines"}, "name: should be one line"),
    ],
)
def test_bad_keys_are_refused_by_name(keys, said):
    with pytest.raises(alphatune.InputError, match=said):
        market(keys)


def test_the_seller_whose_ask_is_met_trains_and_is_paid_and_the_others_are_left_out(sold):
    result, _ = sold
    assert (result.trained, result.took_part) == (["buyer", "good"], ["buyer"])
    assert 10 <= -result.payments["good"] == result.payments["buyer"] < 100
    assert result.weights["dear"] == result.influence["dear"] == result.payments["wrong"] == 0
    assert not alphatune.verify(result.directory).unchecked


def test_the_result_holds_the_asks_the_ranges_and_every_models_scores(sold):
    result, _ = sold
    stored = json.loads((result.directory / files.RESULT).read_text())
    assert (stored["format"], stored["asks"]["buyer"], stored["asks"]["dear"]) == (3, "0.00", "5000.00")
    for name, (low, high) in stored["payment_ranges"].items():
        assert Decimal(low) <= result.payments[name] <= Decimal(high) <= result.bids[name]
    assert len(set(stored["payment_ranges"]["good"])) == 2 and stored["cost"]["personal"] > 0
    assert list(stored["scores"]["dear"]) == ["solo", "fedavg", "delivered", "personal", "trees"]
    undefined = [model for model, scores in stored["scores"]["dear"].items() if scores["loss"] is None]
    assert undefined == ["delivered"] and alphatune.load(result.directory) == result


def test_a_member_that_is_left_out_is_sent_no_model_but_the_pilot_after_it(sold):
    _, tasks = sold

    def sent(name, *phases):
        own = (task.request for task in tasks if task.key.member == name and task.key.phase in phases)
        return {codec.digest(model) for request in own for model in request.models_sent}

    later = ("commit", "reveal", "tune", "personal", "settle")
    assert len(sent("dear", *later)) == 1 and sent("dear", *later) <= sent("dear", "solo")
    assert len(sent("good", *later)) > 6


@pytest.mark.parametrize(
    ("member", "which"),
    [("buyer", which) for which in ("personal", "solo", "delivered", "fedavg")] + [("dear", "personal")],
)
def test_each_model_that_is_scored_predicts_as_it_was_scored(sold, member, which):
    result, _ = sold
    terms, config = market().terms, resolved(market()).configs[member]
    rows = config.data.iloc[open_data(member, config, terms.task, terms.seed).splits["test"]]
    predicted = alphatune.load(result.directory).predict(rows, which, member=member)
    chances = [predicted.loc[row, f"probability_{label}"] for row, label in rows["label"].items()]
    assert -np.log(chances).mean() == pytest.approx(result.scores[member][which]["loss"], rel=1e-4)


def test_predict_with_a_member_uses_its_personal_model(sold, tmp_path, capsys):
    result, _ = sold
    table(9, 5).to_csv(tmp_path / "new.csv", index=False)
    by_default, named, solo = (
        command(capsys, "predict", result.directory, tmp_path / "new.csv", "--member", "buyer", *model)
        for model in ((), ("--model", "personal"), ("--model", "fedavg"))
    )
    assert by_default == named != solo and named[0] == 0
    assert isinstance(result.model(member="buyer"), torch.nn.Module)


@pytest.mark.parametrize(
    ("which", "member", "said"),
    [
        ("delivered", "dear", "dear has no licence"),
        ("personal", None, "name one with --member"),
        (None, "byer", 'did you mean "buyer"'),
        ("trees", "buyer", "the choices are"),
    ],
)
def test_a_model_that_cannot_be_had_is_refused_with_the_way_out(sold, which, member, said):
    with pytest.raises(alphatune.InputError, match=said):
        sold[0].model(which, member=member)


def test_another_members_personal_model_is_not_taken_for_ones_own(sold, tmp_path):
    run = shutil.copytree(sold[0].directory, tmp_path / "run")
    shutil.copy(run / "members/dear" / files.PERSONAL, run / "members/buyer")
    with pytest.raises(alphatune.VerificationError, match="not the personal model"):
        alphatune.load(run).model(member="buyer")


def test_a_run_stopped_after_every_step_ends_as_the_unbroken_one(sold, tmp_path):
    seen, stops = set(), 0

    def stop_at_each_new_step(phase, done, total):
        if (phase, done) not in seen and (phase in ("appraise", "tune") or done == total):
            seen.add((phase, done))
            raise KeyboardInterrupt

    with open_local(the_market := market(ASKS | {"personal.trees": True})) as local:
        while not (tmp_path / files.RESULT).exists():
            try:
                local.run(tmp_path, resolved(the_market).offers(), None, Display(stop_at_each_new_step))
            except KeyboardInterrupt:
                stops += 1
    assert stops > 10 and outcome(tmp_path) == outcome(sold[0].directory)


def test_an_appraisal_serves_other_asks_but_not_a_market_without_any(sold, tmp_path):
    keys = ASKS | {"personal.trees": True, "members.dear.ask": "1"}
    result = alphatune.run(market(keys), tmp_path / "cheaper", appraisal=sold[0].directory)
    assert result.trained == ["buyer", "dear", "good"] and result.benefit == sold[0].benefit
    with pytest.raises(alphatune.InputError, match="the free model was"):
        alphatune.run(market({"personal.trees": True}), tmp_path / "free", appraisal=sold[0].directory)


def test_when_everyone_asks_and_nobody_bids_there_is_no_trade_and_each_keeps_a_personal_model(tmp_path):
    result = alphatune.run(
        market(ASKS | {"members.buyer.ask": "1", "appraisal.rounds": 1}), tmp_path, bids={"buyer": 0}
    )
    assert result.took_part == [] and not any(result.payments.values()) and result.cost["tuning"] == 0
    assert not (tmp_path / files.MODEL).exists() and not alphatune.verify(tmp_path).unchecked
    assert len(result.predict(table(9, 5), member="buyer")) == 5
    with pytest.raises(alphatune.InputError, match="nobody has a licence"):
        result.model()


def test_without_asks_the_first_pilot_goes_on_to_be_the_plain_fedavg_model(sold, tmp_path):
    """It is so bit for bit where the members' base rates are equal, and nothing stops or slows it."""
    plain = LEAN | {"training.early_stopping": False, "rounds": 3, "appraisal.rounds": 2}
    plain |= {"members": {name: member_data(i, 36) for i, name in enumerate("ab")}}
    alphatune.appraise(market(plain), tmp_path / "unstopped")
    alphatune.appraise(market(plain | {"appraisal.method": "exact"}), tmp_path / "plain")
    piloted = alphatune.appraise(market({"personal.enabled": False}), tmp_path / "piloted")
    assert (tmp_path / "unstopped" / files.FEDAVG).read_bytes() == (
        tmp_path / "plain" / files.FEDAVG
    ).read_bytes()
    assert piloted.benefit == sold[0].benefit
    # A later pilot trades a third of the training rows for the validation rows. The plan takes them as equal.
    train, validation = (sum(rows[key] for rows in sold[0].rows.values()) for key in ("train", "validation"))
    pilots = train + 3 * (2 * train / 3 + validation)
    assert sold[0].cost["appraisal"] == pytest.approx(3 * pilots / (6 * train), rel=0.01)
    assert piloted.cost["appraisal"] == pytest.approx(sold[0].cost["appraisal"] + 3 / 6)
    assert alphatune.check(market(ASKS)).cost["appraisal"] == 4 * 3 / 6


def test_benefit_is_the_pilots_mean_with_their_standard_error(sold):
    result, _ = sold
    pilots = np.array(read_state(result.directory).appraisal.pilots)
    assert pilots.shape == (4, 4, 4) and result.benefit == pytest.approx(pilots.mean(axis=0))
    assert result.benefit_error == pytest.approx(pilots.std(axis=0, ddof=1) / 2)
    assert result.benefit[2][0] > 0 > result.benefit[3][0]


def test_a_lone_pilot_on_a_sample_of_the_rows_settles(tmp_path):
    keys = LEAN | {"appraisal.folds": 1, "appraisal.sample": 0.5, "training.steps": 2, "rounds": 3}
    result = alphatune.run(market(keys), tmp_path)
    assert result.payments["buyer"] > 0 and not alphatune.verify(tmp_path).unchecked


def held(keys):
    the_market = market(keys)
    data = open_data("good", resolved(the_market).configs["good"], the_market.terms.task, 0)
    return data, [folds.fold("good", data, the_market.terms, pilot) for pilot in range(4)]


def test_later_pilots_validate_on_thirds_of_the_training_rows_and_keep_groups_whole():
    data, (first, *later) = held(
        {"task.group": "ward", "members.good.data": table(2, 250).assign(ward=np.arange(250) // 5)}
    )
    train, validation = data.splits["train"], data.splits["validation"]
    assert (first.train.tolist(), first.validation.tolist()) == (train.tolist(), validation.tolist())
    assert sorted(np.concatenate([fold.validation for fold in later])) == train.tolist()
    for fold in later:
        assert sorted([*fold.train, *fold.validation]) == sorted([*train, *validation])
        assert not set(data.groups[fold.train]) & set(data.groups[fold.validation])


def test_a_member_with_its_own_validation_rows_validates_on_no_others():
    data, pilots = held({"members.good.validation": table(7, 40)})
    assert sorted(np.concatenate([fold.validation for fold in pilots])) == data.splits["validation"].tolist()
    assert all(fold.train.tolist() == data.splits["train"].tolist() for fold in pilots)


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_offsets_find_a_members_base_rate_and_mean(rate):
    labels = (torch.arange(200) < 200 * rate).long()
    _, fitted = offsets.fit(partial(by_autograd, cross_entropy), torch.zeros(200, 2), labels)
    assert float(fitted.softmax(dim=0)[1]) == pytest.approx(rate, abs=0.01)
    numbers = rate + torch.linspace(-1, 1, 200)[:, None]
    _, fitted = offsets.fit(partial(by_autograd, mse_loss), torch.zeros(200, 1), numbers)
    assert float(fitted) == pytest.approx(rate, abs=0.01)
