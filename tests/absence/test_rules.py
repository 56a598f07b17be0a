"""The arithmetic of forfeits, the clocks, and how their times are written."""

from dataclasses import replace
from datetime import timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.consortium import clocks
from alphatune.mechanism import forfeits
from alphatune.mechanism.rules import RULES, Offers, Settlement
from alphatune.mechanism.rules.settlement import faults
from alphatune.records import phases
from alphatune.terms.keys import Rules
from tests.markets import pair

AMOUNTS = st.lists(st.integers(0, 10**6), min_size=4, max_size=4)
HOUR = 3_600


def offers(bids, benefit=None, **more):
    n = len(bids)
    benefit = benefit or [[1.0] * n] * n
    return Offers("abcd"[:n], bids, [0] * n, 500, benefit, [[0.0] * n] * n, {1: benefit}, **more)


@given(
    rule=st.sampled_from(sorted(RULES)),
    bids=AMOUNTS,
    extra=AMOUNTS,
    asks=st.lists(st.sampled_from([0, 1, 10**4]), min_size=4, max_size=4),
    benefit=st.lists(st.lists(st.floats(-0.2, 1), min_size=4, max_size=4), min_size=4, max_size=4),
    served=st.dictionaries(st.integers(0, 3), st.fractions(0, 1, max_denominator=40), min_size=1),
)
def test_after_any_forfeits_payments_sum_to_zero_and_nobody_spends_more(
    rule, bids, extra, asks, benefit, served
):
    offered = offers(bids, benefit)
    if RULES[rule].has_price:
        offered = replace(offered, asks=asks, limits=dict(enumerate(map(sum, zip(bids, extra, strict=True)))))
    decided = RULES[rule].settle(offered)
    lost = forfeits.forfeits(offered, decided, served)
    billed = forfeits.after(decided, lost)
    assert not list(faults(offered, billed)) and sum(billed.payments) == 0
    assert all(billed.payments[k] <= decided.payments[k] for k in range(4) if k not in served)
    for k, row in enumerate(billed.transfers or ()):
        assert sum(row) <= offered.most(k)
        assert row == [int(due * served.get(i, 1)) for i, due in enumerate(decided.transfers[k])]


def test_what_a_newcomer_pays_for_the_earlier_model_is_not_forfeited():
    offered = offers([1000, 0], entry={0: [0, 300]})
    decided = Settlement.of_transfers([[0, 900], [0, 0]], [1.0, 0.0])
    assert forfeits.forfeits(offered, decided, {1: Fraction(1, 3)}) == {1: [400, 0]}


def test_a_custom_rule_that_lets_a_seller_spend_its_earnings_still_keeps_it_within_its_bid():
    offered = offers([100, 10, 0])
    decided = Settlement.of_transfers([[0, 100, 0], [0, 0, 80], [0, 0, 0]], [1.0, 0.0, 0.0])
    billed = forfeits.after(decided, forfeits.forfeits(offered, decided, {1: Fraction(0)}))
    assert billed.payments == [70, 10, -80]


@pytest.fixture
def wait(monkeypatch):
    """Lets so many hours pass on some clocks, and gives the causes of those whose time is then over."""
    now = [1.0]
    monkeypatch.setattr(clocks.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(clocks, "_LONGEST_TICK_SECONDS", HOUR)

    def let_pass(running, hours, phase, delays, step=HOUR):
        running.advance(phase, delays, True)
        for _ in range(hours):
            now[0] += step
            running.advance(phase, delays, True)
        return {name: silence.cause for name, silence in running.expired(phase, delays).items()}

    return let_pass


def started(folder):
    return clocks.Clocks(folder, Rules(payment="earned"))


def test_the_grace_runs_for_a_member_that_is_away_or_late_and_begins_afresh_when_it_answers(wait, tmp_path):
    running, delays = started(tmp_path), {"a": "away", "b": "late", "c": "working", "d": "away"}
    assert wait(running, 23, phases.TUNE, delays) == {}
    running.answered("d")
    assert wait(running, 1, phases.TUNE, delays) == {"a": "away", "b": "late"}


def test_the_clocks_count_neither_a_stop_nor_a_freeze_and_go_on_from_where_they_were(wait, tmp_path):
    assert wait(started(tmp_path), 20, phases.TUNE, {"a": "away"}) == {}
    wait(started(tmp_path / "elsewhere"), 100, phases.TUNE, {})
    again = started(tmp_path)
    assert wait(again, 3, phases.TUNE, {"a": "away"}, step=100 * HOUR) == {}
    assert again.seconds_left(phases.TUNE, {"a": "away"}) == {"a": HOUR}


def test_nobody_is_dropped_while_offers_are_open_and_one_that_has_just_lost_its_link_gets_its_grace(
    wait, tmp_path
):
    running, delays = started(tmp_path), {"a": "away", "b": "no-bid", "c": "no-bid"}
    assert wait(running, 14 * 24 - 1, phases.COMMIT, delays) == {}
    assert wait(running, 1, phases.COMMIT, delays | {"c": "away"}) == {"a": "no-offer", "b": "no-offer"}
    assert wait(running, 23, phases.COMMIT, {"c": "away"}) == {"c": "no-offer"}


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90s", 90), ("1h 30m", 5_400), ("2 Days", 172_800), (timedelta(weeks=1), 604_800)],
)
def test_a_time_is_written_with_its_unit(written, seconds):
    assert pair({"rules.grace": written}).terms.rules.grace_seconds == seconds


@pytest.mark.parametrize("written", [24, "24", "0s", "-1h", "soon", "3 months", "400d", True])
def test_a_time_that_would_have_to_be_guessed_at_is_refused(written):
    with pytest.raises(alphatune.InputError, match=r"rules\.offer_deadline: should be"):
        pair({"rules.offer_deadline": written})
