"""A member may withdraw after its preview, and those who stay settle without it."""

import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.mechanism.rules import RULES, Offers
from alphatune.mechanism.rules.settlement import among_those_who_stay, faults
from alphatune.member import bidding
from alphatune.records import phases
from alphatune.terms.offer import Offer
from benchmarks import cheats
from tests.markets import market

either_rule = pytest.mark.parametrize("rule", ["earned", "paper"])


@pytest.fixture(scope="module")
def previewed(tmp_path_factory):
    return alphatune.appraise(market({"rounds": 1}), tmp_path_factory.mktemp("previewed")).directory


def run_without(names, rule, previewed, folder, asked):
    """Those members withdraw once they have seen their previews."""
    shutil.copytree(previewed, folder, dirs_exist_ok=True)
    for name in names:
        bidding.withdraw(folder / "members" / name)
    the_market = market({"rules.payment": rule, "rounds": 1})
    return cheats.run(the_market, folder, cheats.watching(asked), {"b": "30", "c": "55"})


@either_rule
def test_a_member_that_withdraws_pays_earns_and_sees_nothing_more(rule, previewed, tmp_path):
    result = run_without("c", rule, previewed, tmp_path, asked := [])
    assert {task.key.phase for task in asked if task.key.member == "c"} == {phases.COMMIT.name}
    assert result.bids["c"] == result.payments["c"] == result.influence["c"] == result.weights["c"] == 0
    assert result.trained == result.took_part == ["a", "b", "d"]
    assert not any(result.scores["c"].get("delivered", {}).values())
    assert sum(result.payments.values()) == 0 < result.payments["a"]
    assert not alphatune.verify(tmp_path).unchecked


def test_a_member_that_is_left_alone_pays_nothing(previewed, tmp_path):
    result = run_without("bcd", "earned", previewed, tmp_path, [])
    assert not any(result.payments.values()) and not alphatune.verify(tmp_path).unchecked


@pytest.mark.parametrize(("gone", "rule"), [("bcd", "paper"), ("abcd", "paper"), ("abcd", "earned")])
def test_with_too_few_members_left_the_market_settles_with_no_trade(gone, rule, previewed, tmp_path):
    result = run_without(gone, rule, previewed, tmp_path, asked := [])
    assert not any(result.payments.values()) and not result.took_part
    assert phases.TUNE.name not in {task.key.phase for task in asked}
    assert not (tmp_path / "model.safetensors").exists() and not alphatune.verify(tmp_path).unchecked


def offers(names, bids, benefit):
    matrix = [[benefit[helper + name] for name in names] for helper in names]
    return Offers(
        members=names,
        bids=[bids[name] for name in names],
        asks=[0] * len(names),
        reserve=500,
        benefit=matrix,
        error=[[0.01] * len(names)] * len(names),
        benefit_by_round={1: matrix, 2: matrix},
        rounds=2,
        tau_alpha=1.0,
        tau_pay=1.0,
    )


@given(
    bids=st.fixed_dictionaries(dict.fromkeys("abcd", st.integers(0, 10**6))),
    benefit=st.fixed_dictionaries({i + k: st.floats(-1, 1) for i in "abcd" for k in "abcd"}),
    gone=st.sets(st.sampled_from("abcd"), min_size=1, max_size=2),
)
def test_under_the_papers_rule_those_who_stay_settle_as_a_market_of_their_own(bids, benefit, gone):
    everyone = offers("abcd", bids | dict.fromkeys(gone, 0), benefit)
    everyone = replace(everyone, withdrawn=frozenset(map("abcd".index, gone)))
    staying = [name for name in "abcd" if name not in gone]
    whole, own = (
        among_those_who_stay(RULES["paper"].settle, everyone),
        RULES["paper"].settle(offers(staying, bids, benefit)),
    )
    for field in ("payments", "influence"):
        expected = dict.fromkeys(gone, 0) | dict(zip(staying, getattr(own, field), strict=True))
        assert dict(zip("abcd", getattr(whole, field), strict=True)) == expected
    assert whole.left_out == whole.not_training == everyone.withdrawn and not list(faults(everyone, whole))


def test_a_bid_and_a_withdrawal_are_each_final(tmp_path):
    bidding.place(Offer(bid="5.00"), tmp_path / "bidder")
    bidding.withdraw(tmp_path / "leaver")
    bidding.withdraw(tmp_path / "leaver")
    with pytest.raises(alphatune.InputError, match=r"a bid of 5\.00, and an offer cannot be taken back"):
        bidding.withdraw(tmp_path / "bidder")
    with pytest.raises(alphatune.InputError, match="records a withdrawal"):
        bidding.place(Offer(bid="5.00"), tmp_path / "leaver")
    assert (bidding.placed(tmp_path / "bidder").bid, bidding.has_withdrawn(tmp_path / "leaver")) == (
        "5.00",
        True,
    )


def test_a_placed_bid_whose_amount_has_changed_on_disk_is_not_sealed(tmp_path):
    bidding.place(Offer(bid="5.00"), tmp_path)
    (tmp_path / "bid.json").write_text((tmp_path / "bid.json").read_text().replace("5.00", "7.00"))
    with pytest.raises(alphatune.InputError, match="damaged; remove it and bid again"):
        bidding.commit("a", None, "0" * 64, tmp_path)
    (tmp_path / "bid.json").unlink()
    bidding.place(Offer(bid="6.00"), tmp_path)
    assert bidding.placed(tmp_path).bid == "6.00"
