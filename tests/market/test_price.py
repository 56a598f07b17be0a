"""Whole markets in which the model has a price."""

from decimal import Decimal

import pytest

import alphatune
from alphatune.errors import InputError
from alphatune.records import files
from tests.markets import command, ledger_state, market, market_file, member_data

MEMBERS = {
    "a": member_data(0, 12) | {"limit": "300"},
    "b": member_data(1) | {"ask": "40"},
    "c": member_data(2, 64) | {"ask": "40"},
    "d": member_data(3, 12) | {"ask": "9000"},
}


@pytest.fixture(scope="module")
def sold(tmp_path_factory):
    the_market = market({"rules.fee": 0.05, "appraisal.rounds": 2}, MEMBERS)
    offers = {"limits": {"d": "250"}, "asks": {"b": "30"}}
    return the_market, offers, alphatune.run(the_market, tmp_path_factory.mktemp("sold"), **offers)


def test_buyers_share_one_price_and_a_seller_that_offers_nothing_is_paid_without_a_licence(sold):
    *_, result = sold
    assert result.licensed == result.took_part == ["a", "d"]
    assert result.spent == {"a": result.price, "b": 0, "c": 0, "d": result.price}
    assert result.payments["b"] <= -30 and result.payments["c"] <= -40 and sum(result.payments.values()) == 0
    assert (result.trained, result.influence["b"]) == (["a", "b", "c"], 0)
    assert (result.limits["d"], result.asks["b"]) == (250, 30)
    assert result.fees["c"] == (-result.payments["c"] / 20).quantize(Decimal("0.01"), "ROUND_DOWN")
    assert not any("differs" in line for line in alphatune.verify(result.directory).unchecked)


def test_a_member_without_a_licence_has_no_final_model_and_its_own_does_not_start_from_one(sold):
    *_, result = sold
    state = ledger_state(result)
    assert state.model_files("b") == (files.FEDAVG,)
    assert state.assessments["b"].personal.origin != "delivered"
    assert "delivered" not in state.assessments["b"].scores
    with pytest.raises(InputError, match="b has no licence"):
        result.model("delivered", member="b")
    assert "may not be kept, used or passed on" in (result.directory / "statements/b.html").read_text()


def test_an_offer_is_sealed_whole_and_cannot_change_on_the_way(sold):
    the_market, offers, result = sold
    assert alphatune.run(the_market, result.directory, **offers) == result
    with pytest.raises(InputError, match=r"limits\.d = .*250"):
        alphatune.run(the_market, result.directory, **(offers | {"limits": {"d": "251"}}))
    line = next(line for line in (result.directory / files.LEDGER).open() if '"bidding"' in line)
    assert "250.00" not in line and "30.00" not in line


def test_the_audit_replays_a_market_with_a_price(sold):
    the_market, _, result = sold
    assert alphatune.audit(result.directory, the_market, tasks=4).passed


def test_a_sweep_varies_the_limit_or_the_ask(sold, tmp_path):
    the_market, _, result = sold
    low, high = alphatune.sweep(the_market, tmp_path, "a", ["6", "300"], result.directory, vary="limit")
    assert (low.limit, low.price, high.limit) == (6, 0, 300) and high.payment > 0
    assert (tmp_path / "sweep.csv").read_text().startswith("limit,")
    cheap, dear = alphatune.sweep(the_market, tmp_path, "b", ["10", "5000"], result.directory, vary="ask")
    assert (cheap.did_train, dear.did_train, dear.payment) == (True, False, 0)
    assert "drop out at" in (tmp_path / "sweep.html").read_text()


def test_a_stated_price_is_a_subscription_and_keeps_the_free_model_short(tmp_path, capsys):
    path, out = market_file(tmp_path), tmp_path / "run"
    keys = [
        "--set=rules.price=50",
        "--set=appraisal.rounds=2",
        "--bid=a=0",
        "--limit=a=50",
        "--limit=b=49.99",
    ]
    assert command(capsys, "run", path, "--out", out, *keys)[0] == 0
    result = alphatune.load(out)
    assert (result.price, result.licensed, result.spent["a"]) == (50, ["a"], 50)
    assert len(ledger_state(result).appraisal_rounds) == 2


@pytest.mark.parametrize(
    ("keys", "offers", "message"),
    [
        ({}, {"limits": {"a": "99"}}, "members.a.limit: 99.00 is under the bid of 100.00"),
        ({"members.a.limit": "1,5"}, {}, 'members.a.limit: "1,5" is not an amount'),
        ({}, {"asks": {"b": "1"}}, "members.b.ask: 1.00 is over its opening ask of 0"),
        ({"preset": "paper"}, {"limits": {"a": "100"}}, "members.a.limit: this rule has no limits"),
        ({"preset": "paper", "rules.price": "9"}, {}, "rules.price: this rule has no price"),
        ({"rules.price": "0"}, {}, "rules.price: must be above zero"),
        ({"rules.fee": 1}, {}, "rules.fee"),
    ],
)
def test_an_offer_that_the_terms_do_not_allow_is_refused_before_training(keys, offers, message, tmp_path):
    with pytest.raises(InputError, match=message):
        alphatune.run(market(keys), tmp_path / "run", **offers)
    assert not (tmp_path / "run").exists()
