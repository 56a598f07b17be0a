"""An absence spends no privacy twice, and unmasks no member's histogram."""

from decimal import Decimal

import numpy as np
import pytest

import alphatune
from alphatune.coordinator.boosting import rounds
from alphatune.member import member
from alphatune.privacy.account import Account
from alphatune.protocol import codec
from alphatune.protocol.messages import CountRows
from alphatune.records import files
from tests.absence.bills import is_sound, share_of
from tests.markets import ledger_state, losing, run_without
from tests.privacy import private_markets
from tests.records.stopping import stop_at
from tests.trees import tables


def with_trees(names, keys=None):
    return tables.market(
        {"members.a.bid": "100", "appraisal.rounds": 2, "personal.rounds": 1} | (keys or {}), names
    )


def test_boosting_goes_on_over_a_secret_sample_so_that_no_two_sums_differ_by_one_member(
    tmp_path, monkeypatch
):
    total, counts, asked = rounds.total, [], []

    def noted(exchange, request):
        sums = total(exchange, request)
        counts.extend([sums] * isinstance(request, CountRows))
        return sums

    monkeypatch.setattr(rounds, "total", noted)
    the_market = with_trees("abcd", {"audit.keep": "all"})
    result = run_without(the_market, tmp_path, {"d": ("boost", 1, "grow-trees")}, asked)
    before, after = counts
    rows = {name: own["train"] for name, own in result.rows.items()}
    assert before[-1] - after[-1] == rows["d"] + sum(rows[name] // 5 for name in "abc")
    # Nobody masks one request under two sets of neighbours, and a mask follows from the whole request.
    sums = [task.request for task in asked if task.key.member == "a" and task.key.phase == "boost"]
    assert len({codec.digest(request) for request in sums}) == len(sums)
    state = ledger_state(result)
    served, due = result.absent["d"], -Decimal(state.cleared.payments["d"])
    assert (served["served"], served["rounds"]) == (4, 4 + len(state.boosting_rounds))
    assert -result.payments["d"] == share_of(due, 4, served["rounds"])
    assert state.boosting_rounds[-1].trees and is_sound(result, the_market)
    assert np.mean([result.scores[name]["delivered"]["loss"] for name in "abc"]) < 0.4


def test_with_two_trainers_left_boosting_stops_and_the_trees_so_far_are_kept(tmp_path):
    result = run_without(with_trees("abc"), tmp_path, {"c": ("boost", 2)}, asked := [])
    assert [task.key.member for task in asked if (task.key.phase, task.key.round) == ("boost", 2)] == [
        "a",
        "b",
    ]
    assert (result.absent["c"]["served"], result.absent["c"]["rounds"]) == (5, 6)
    assert result.scores["a"]["delivered"]["loss"] < result.scores["a"]["fedavg"]["loss"] and is_sound(result)


@pytest.mark.parametrize("when", [("appraise", 1, "pilot-gradient"), ("tune", 2, "evaluate")])
def test_a_private_market_goes_on_and_spends_nothing_twice(when, tmp_path, monkeypatch):
    monkeypatch.setattr(member, "new_secret", lambda: private_markets.SECRET)
    the_market = private_markets.market({"personal.enabled": False}, c={"data": private_markets.rows(2)})
    with losing({"c": when}):
        stop_at(the_market, tmp_path, "tune", 2)
    result = alphatune.run(the_market, tmp_path, workers=1)
    for name in "abc":
        lines = Account(name, files.home_of(tmp_path, name)).lines()
        pilots = [(line.use, line.round) for line in lines if line.use != "training"]
        assert len(set(pilots)) == len(pilots) and result.privacy[name]["epsilon"] <= 8
    assert result.absent["c"]["phase"] == when[0] and all(result.benefit[1][:2])
    assert is_sound(result, the_market)
