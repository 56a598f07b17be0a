import json
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.mechanism import cheating
from alphatune.mechanism.rules import Offers, earned, ranges
from alphatune.mechanism.rules.settlement import faults

CASES = json.loads((Path(__file__).parent / "vectors" / "earned.json").read_text())["earned"]
thorough = settings(max_examples=150)


def willing(offers):
    return earned._willing(offers, earned._exact_bids(offers))


def cents(amounts):
    return [int(Decimal(amount) * 100) for amount in amounts]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_worked_cases(case):
    names, (reserve,) = case["members"], cents([case["reserve"]])
    offers = Offers(
        names, cents(case["bids"]), cents(case["asks"]), reserve, case["benefit"], case["benefit_error"]
    )
    settlement = earned.settle(offers)
    assert settlement.payments == cents(case["payments"])
    assert settlement.influence == pytest.approx(case["influence"], abs=1e-11)
    assert [name for i, name in enumerate(names) if i not in settlement.not_training] == case["trained"]
    assert [name for i, name in enumerate(names) if i not in settlement.left_out] == case["took_part"]


def vectors(n, values):
    return st.lists(values, min_size=n, max_size=n)


BENEFIT = st.integers(-30, 100).map(lambda hundredths: hundredths / 100)
ERROR = st.integers(0, 20).map(lambda hundredths: hundredths / 100)
MONEY = st.just(0) | st.integers(1, 50) | st.integers(1, 5000)


@st.composite
def markets(draw):
    n = draw(st.integers(2, 6))
    withdrawn = draw(st.frozensets(st.integers(0, n - 1), max_size=1))
    bids = [0 if i in withdrawn else bid for i, bid in enumerate(draw(vectors(n, MONEY)))]
    return Offers(
        members="abcdef"[:n],
        bids=bids,
        asks=draw(vectors(n, MONEY)),
        reserve=draw(st.integers(1, 30)),
        benefit=draw(vectors(n, vectors(n, BENEFIT))),
        error=draw(vectors(n, vectors(n, ERROR))),
        withdrawn=withdrawn,
    )


@thorough
@given(markets())
def test_payments_sum_to_zero_within_the_bids_and_only_sellers_that_get_their_ask_train(offers):
    settlement = earned.settle(offers)
    assert sum(settlement.payments) == 0 and not list(faults(offers, settlement))
    assert all(sum(paid) <= bid for paid, bid in zip(settlement.transfers, offers.bids, strict=True))
    for i, received in enumerate(map(sum, zip(*settlement.transfers, strict=True))):
        assert received == 0 if i in settlement.not_training else received >= offers.asks[i]
    assert offers.withdrawn <= settlement.left_out


@thorough
@given(markets(), st.data())
def test_a_member_that_does_not_bid_cannot_move_anyones_pay_by_its_report(offers, data):
    n = len(offers.members)
    offers = replace(offers, bids=[0, *offers.bids[1:]])

    def with_first_column(matrix, values):
        return [[first, *row[1:]] for first, row in zip(data.draw(vectors(n, values)), matrix, strict=True)]

    lying = replace(
        offers,
        benefit=with_first_column(offers.benefit, BENEFIT),
        error=with_first_column(offers.error, ERROR),
    )
    assert earned.settle(lying).payments == earned.settle(offers).payments


def alone(offers, bid):
    return replace(offers, bids=[bid] + [0] * (len(offers.bids) - 1), withdrawn=offers.withdrawn - {0})


@thorough
@given(markets(), MONEY, st.integers(1, 3) | MONEY)
def test_a_higher_lone_bid_loses_no_seller(offers, bid, more):
    assert willing(alone(offers, bid)) <= willing(alone(offers, bid + more))


@thorough
@given(markets())
def test_each_seller_comes_in_at_its_entry_bid_and_not_a_cent_below(offers):
    entries = earned.entry_bids(alone(offers, 0), earned.shares(offers.benefit, offers.error, 0))
    for seller, bid in entries.items():
        assert seller in willing(alone(offers, bid)) - willing(alone(offers, bid - 1))
    askers = {i for i, ask in enumerate(offers.asks) if ask}
    assert willing(alone(offers, 10**15)) & askers == set(entries)


@given(markets(), MONEY)
def test_a_quote_is_what_the_rule_gives_for_a_lone_bid(offers, any_bid):
    offers = replace(offers, withdrawn=offers.withdrawn - {0})
    own = earned.shares(offers.benefit, offers.error, 0)
    entries, sums = earned.entry_bids(offers, own), earned.share_sums(offers)
    for bid in (any_bid, *entries.values()):
        settled, quoted = earned.settle(alone(offers, bid)), earned.quote(offers, 0, bid, own, entries, sums)
        assert (quoted.paid, quoted.influence) == (settled.transfers[0], settled.influence[0])
        assert quoted.training == set(range(len(offers.members))) - settled.not_training


def test_the_range_of_a_payment_that_is_linear_in_benefit_holds_nine_times_in_ten():
    rng, held = np.random.default_rng(0), []

    def pay(benefit):
        return [round(1000 * benefit[0][0]), 0]

    for _ in range(2000):
        pilots, others = rng.normal(size=(2, 4, 1, 1))
        (down, up), _ = ranges.moves(pay, pilots.mean(axis=0), pilots)
        held.append(-down <= pay(others.mean(axis=0))[0] - pay(pilots.mean(axis=0))[0] <= up)
    assert np.mean(held) == pytest.approx(0.9, abs=0.02)


def test_rows_count_only_as_far_as_they_repeat_no_more_than_the_median_members():
    rows = {"a": 100, "b": 200, "copier": 900}
    assert cheating.counted_rows(rows, {"a": 1.0, "b": 1.0, "copier": 3.0}) == rows | {"copier": 300}
    assert cheating.counted_rows(rows, {"a": 1.5, "b": 3.0, "copier": 3.0}) == rows
