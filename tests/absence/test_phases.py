"""A member that is gone for good in each phase in turn does not stop a market, and the bills follow."""

from decimal import Decimal

import numpy as np
import pytest

import alphatune
from alphatune.errors import RunError
from alphatune.records import attendance
from alphatune.records.payments import transferred
from tests.absence.bills import is_sound, share_of
from tests.markets import LEAN, flagged, ledger_state, losing, market, member_data, outcome, run_without
from tests.records.stopping import stop_at

KEYS = LEAN | {"rounds": 3, "appraisal.rounds": 2, "audit.keep": "all"}
BEFORE_THE_OFFERS = [
    ("agree", 0),
    ("appraise", 2),
    ("appraise", 3),
    ("solo", 0),
    ("commit", 0),
    ("reveal", 0),
]


def small(keys=None, names="abcd"):
    """`a` is small and bids, and the others sell to it."""
    members = {name: member_data(seed, 12 if name == "a" else 48) for seed, name in enumerate("abcd")}
    members["a"]["bid"] = "100"
    return market(KEYS | (keys or {}), {name: members[name] for name in names})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return alphatune.run(small(), tmp_path_factory.mktemp("whole"), workers=1)


@pytest.mark.parametrize("when", BEFORE_THE_OFFERS, ids=str)
def test_a_member_that_is_gone_before_its_offer_is_opened_has_withdrawn(when, tmp_path):
    result = run_without(small(), tmp_path, {"c": when})
    assert (result.absent["c"]["phase"], result.absent["c"]["round"]) == when
    assert result.payments["c"] == result.influence["c"] == result.weights["c"] == 0 < result.payments["a"]
    assert result.trained == result.licensed == ["a", "b", "d"]
    assert flagged(result, "offer-not-opened") == ["c"] * (when[0] == "reveal")
    assert (tmp_path / "statements" / "c.html").is_file()
    assert "c was dropped" in (tmp_path / "shared-report.html").read_text().replace("<bdi>", "").replace(
        "</bdi>", ""
    )
    assert is_sound(result, small() if when in BEFORE_THE_OFFERS[:2] else None)


@pytest.mark.parametrize("method", ["in-run", "probe"])
def test_the_appraisal_starts_again_and_gives_what_the_others_would_have_had_alone(method, tmp_path):
    keys = {"appraisal.method": method, "rounds": 2, "training.early_stopping": False}
    with losing({"d": ("appraise", 2)}):
        preview = alphatune.appraise(small(keys), tmp_path / "lost", workers=1)
    alone = alphatune.appraise(small(keys, "abc"), tmp_path / "alone", workers=1)
    assert np.array_equal(preview.benefit, np.pad(alone.benefit, (0, 1))) and preview.flags == alone.flags
    assert not (tmp_path / "lost" / "previews" / "d.html").exists()


def test_a_member_that_is_gone_after_the_pilots_leaves_their_benefit_standing(whole, tmp_path):
    assert run_without(small(), tmp_path, {"c": ("appraise", 3)}).benefit == whole.benefit


@pytest.mark.parametrize(("t", "kind"), [(1, "train"), (3, "evaluate")])
def test_a_seller_earns_the_share_of_the_rounds_that_it_served_and_the_buyer_keeps_the_rest(
    t, kind, whole, tmp_path
):
    result = run_without(small(), tmp_path, {"c": ("tune", t, kind)})
    due, earned = -whole.payments["c"], share_of(-whole.payments["c"], t - 1, 3)
    assert due > 0 and result.payments == whole.payments | {
        "c": -earned,
        "a": whole.payments["a"] - due + earned,
    }
    assert [result.absent["c"][key] for key in ("served", "rounds", "forfeited")] == [t - 1, 3, due - earned]
    assert result.weights["c"] == 0 and sum(result.weights.values()) == pytest.approx(1)
    assert f"a,c,{earned}," in (tmp_path / "transfers.csv").read_text() or not earned
    assert is_sound(result, small())


def test_a_member_that_is_gone_after_the_last_round_changes_no_bill(whole, tmp_path):
    the_market = small({"personal.enabled": True, "personal.rounds": 1})
    result = run_without(the_market, tmp_path, {"a": ("personal", 0), "c": ("settle", 0)})
    assert result.payments == whole.payments and result.absent["c"]["served"] == result.absent["c"]["rounds"]
    assert not any(result.scores["a"]["delivered"].values()) and all(result.scores["b"]["personal"].values())
    assert is_sound(result, the_market)


def test_a_buyer_that_is_gone_still_owes_and_is_due_its_models(whole, tmp_path):
    result = run_without(small(), tmp_path, {"a": ("tune", 2)})
    state = ledger_state(result)
    assert result.payments == whole.payments and "a" in result.licensed
    assert state.model_files("a") == ("model.safetensors", "fedavg.safetensors")
    assert state.tuning_rounds[0].influence["a"] > 0 == state.tuning_rounds[1].influence["a"]
    assert sum(state.tuning_rounds[1].influence.values()) == pytest.approx(1)


@pytest.mark.parametrize("method", ["steer", "halving"])
def test_with_all_its_buyers_gone_a_model_is_still_trained_and_paid_for(method, tmp_path):
    keys = {"rules.price": "30", "rules.fee": 0.1, "members.a.limit": "100", "tuning.method": method}
    the_market = small(
        keys | ({"tuning.candidates": 6, "training.early_stopping": False} if method == "halving" else {})
    )
    result = run_without(the_market, tmp_path, {"a": ("tune", 2), "c": ("tune", 3)})
    state = ledger_state(result)
    assert result.licensed == ["a"] and len(state.tuning_rounds) == 3
    assert -result.payments["c"] == share_of(transferred(state.cleared, "a", "c"), 2, 3) > 0
    assert result.fees["c"] == share_of(-result.payments["c"], 1, 10)
    assert is_sound(result, the_market)
    with pytest.raises(alphatune.InputError, match="b has no licence"):
        alphatune.load_model(tmp_path, "delivered", member="b")


def test_under_the_papers_rule_what_a_seller_forfeits_goes_back_to_the_bidders(tmp_path):
    the_market = small({"rules.payment": "paper", "members.b.bid": "300"})
    result = run_without(the_market, tmp_path, {"d": ("solo", 0), "c": ("tune", 2)})
    due = -Decimal(ledger_state(result).cleared.payments["c"])
    assert -result.payments["c"] == share_of(due, 1, 3) and result.payments["d"] == 0
    kept = {name: result.bids[name] - result.spent[name] for name in "ab"}
    assert sum(kept.values()) == due + result.payments["c"] and abs(kept["b"] - 3 * kept["a"]) <= Decimal(
        "0.02"
    )
    assert is_sound(result)


def test_tuning_ends_early_when_the_last_member_that_trains_is_gone(tmp_path):
    the_market = small({"members.a.ask": "1000000"}, "abc")
    result = run_without(the_market, tmp_path, {"b": ("tune", 2), "c": ("tune", 3)})
    assert [(result.absent[name]["served"], result.absent[name]["rounds"]) for name in "bc"] == [
        (1, 3),
        (2, 3),
    ]
    assert (tmp_path / "model.safetensors").is_file() and is_sound(result)


@pytest.mark.parametrize(
    ("when", "reason"),
    [
        (("agree", 0), "leaves only a, and a market needs two"),
        (("commit", 0), "leaves only a, and a market needs two"),
        (("tune", 1), "leaves nobody to train the model"),
    ],
)
def test_with_too_few_members_left_the_market_is_void_and_says_why(when, reason, tmp_path):
    with pytest.raises(
        RunError, match=f"void, so nobody pays: b and c were dropped as absent, which {reason}"
    ):
        run_without(small({"members.a.ask": "1000000"}, "abc"), tmp_path, {"b": when, "c": when})
    assert not any(alphatune.verify(tmp_path).payments.values())


def test_a_market_that_is_stopped_after_each_absence_resumes_to_the_same_result(tmp_path):
    absent = {"b": ("agree", 0), "c": ("tune", 2)}
    run_without(small(), tmp_path / "unbroken", absent)
    for stop in [("appraise", 1), ("tune", 2)]:
        with losing(absent):
            stop_at(small(), tmp_path / "broken", *stop)
    alphatune.run(small(), tmp_path / "broken", workers=1)
    ours, theirs = (outcome(tmp_path / name) for name in ("broken", "unbroken"))
    for result, *_ in (ours, theirs):
        for absence in result["absent"].values():
            del absence["time"]
    assert ours == theirs


def test_every_party_is_told_when_and_why_and_what_follows(tmp_path):
    state = ledger_state(run_without(small(), tmp_path, {"b": ("commit", 0), "c": ("tune", 3)}))
    assert [attendance.notice(state, name) for name in state.absent] == [
        "b was dropped before it made an offer, as it was not connected for 14 days. It counts as withdrawn, "
        "and neither pays nor earns.",
        "c was dropped in round 3 of tuning, as it was not connected for 24 hours. It earns only for the 2 "
        "rounds in which it trained, of 3. It still owes for its licence, and gets its models when it "
        "returns.",
    ]
