import json
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.mechanism.rules import Offers, earned, price, ranges
from alphatune.mechanism.rules.demand import Demand
from alphatune.mechanism.rules.settlement import faults
from alphatune.mechanism.rules.shares import shares

VECTORS = Path(__file__).parent / "vectors"
FREE = json.loads((VECTORS / "earned.json").read_text())["earned"]
PRICED = json.loads((VECTORS / "price.json").read_text())["priced"]
thorough = settings(max_examples=100)


def cents(amounts):
    return [int(Decimal(amount) * 100) for amount in amounts]


def offers_of(case, reserve, **more):
    amounts = cents(case["bids"]), cents(case["asks"]), *cents([reserve])
    return Offers(case["members"], *amounts, case["benefit"], case["benefit_error"], **more)


def but(names, indices):
    return [name for i, name in enumerate(names) if i not in indices]


def sides(settlement):
    """What each member spends, and what each receives."""
    return [np.array(settlement.transfers, object).sum(axis=axis).tolist() for axis in (1, 0)]


@pytest.mark.parametrize("case", FREE, ids=[case["name"] for case in FREE])
def test_the_worked_cases_of_free_markets(case):
    names, settlement = case["members"], earned.settle(offers_of(case, case["reserve"]))
    assert (settlement.price, settlement.payments) == (0, cents(case["payments"]))
    assert settlement.influence == pytest.approx(case["influence"], abs=1e-11)
    assert but(names, settlement.not_training) == case["trained"]
    assert but(names, settlement.left_out) == case["took_part"]


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize("case", PRICED, ids=[case["name"] for case in PRICED])
def test_the_worked_cases_of_the_price(case, is_stated):
    (floor,), limits = cents([case["floor"]]), dict(enumerate(cents(case["limits"])))
    offers = offers_of(case, "0.01" if is_stated else case["floor"], limits=limits, price=floor * is_stated)
    settlement = earned.settle(offers)
    assert [settlement.price] == cents([case["price"]])
    assert sides(settlement) == [cents(case["spent"]), cents(case["received"])]
    assert but(case["members"], settlement.not_training) == case["trained"]
    assert but(case["members"], settlement.left_out) == case["licensed"]


def vectors(n, values):
    return st.lists(values, min_size=n, max_size=n)


BENEFIT = st.integers(-30, 100).map(lambda hundredths: hundredths / 100)
ERROR = st.integers(0, 20).map(lambda hundredths: hundredths / 100)
MONEY = st.just(0) | st.integers(1, 50) | st.integers(1, 5000)


@st.composite
def markets(draw, newcomers=False):
    n = draw(st.integers(2, 6))
    withdrawn = draw(st.frozensets(st.integers(0, n - 1), max_size=1))
    staying = st.sampled_from(sorted(set(range(n)) - withdrawn))
    bids = [0 if i in withdrawn else bid for i, bid in enumerate(draw(vectors(n, MONEY)))]
    owed = draw(vectors(n, st.integers(1, 100)))
    return Offers(
        members="abcdef"[:n],
        bids=bids,
        asks=draw(vectors(n, MONEY)),
        reserve=draw(st.integers(1, 30)),
        benefit=draw(vectors(n, vectors(n, BENEFIT))),
        error=draw(vectors(n, vectors(n, ERROR))),
        withdrawn=withdrawn,
        limits={k: bids[k] + more for k, more in draw(st.dictionaries(staying, MONEY)).items()},
        price=draw(st.just(0) | MONEY),
        entry=dict.fromkeys(draw(st.sets(staying, min_size=1)), owed) if newcomers else {},
    )


@thorough
@given(markets() | markets(newcomers=True))
def test_payments_sum_to_zero_and_nobody_spends_over_its_limit(offers):
    settlement = earned.settle(offers)
    assert sum(settlement.payments) == 0 and not list(faults(offers, settlement))
    for k, spent in enumerate(sides(settlement)[0]):
        assert spent <= settlement.limits[k] * (k not in settlement.left_out)
    assert offers.withdrawn <= settlement.left_out & settlement.not_training


@thorough
@given(markets() | markets(newcomers=True))
def test_every_seller_gets_its_ask_and_every_licensed_member_pays_the_price(offers):
    settlement = earned.settle(offers)
    for i, (spent, received) in enumerate(zip(*sides(settlement), strict=True)):
        assert i in settlement.not_training or received >= offers.asks[i]
        assert i in settlement.left_out or spent >= settlement.price + sum(offers.entry.get(i, ()))
    if offers.price and not offers.entry:
        assert settlement.price >= offers.price or not any(settlement.influence)


@thorough
@given(markets(), st.data())
def test_a_member_that_offers_nothing_cannot_move_any_amount_by_its_report(offers, data):
    n = len(offers.members)
    offers = replace(offers, bids=[0, *offers.bids[1:]], limits={**offers.limits, 0: 0})

    def with_first_column(matrix, values):
        return [[first, *row[1:]] for first, row in zip(data.draw(vectors(n, values)), matrix, strict=True)]

    lying = replace(
        offers,
        benefit=with_first_column(offers.benefit, BENEFIT),
        error=with_first_column(offers.error, ERROR),
    )
    assert earned.settle(lying).transfers == earned.settle(offers).transfers


@thorough
@given(markets(), st.booleans())
def test_each_rung_of_a_quote_is_what_the_rule_gives_at_that_limit_and_not_a_cent_below(offers, is_alone):
    n = len(offers.members)
    offers = replace(offers, bids=[0] * n, withdrawn=frozenset(), price=offers.price or 1)
    buyers = [0] if is_alone else range(n)
    demand = Demand.at(1, [int(k in buyers) for k in range(n)], partial(shares, offers))

    def sale_at(limit):
        return earned.clear(replace(offers, limits=dict.fromkeys(buyers, limit))).sale

    sellers = []
    for rung in price.ladder(demand, offers.asks, offers.price):
        assert getattr(sale_at(rung.limit - 1), "sellers", []) == sellers
        sellers = sorted([*sellers, *rung.sellers])
        assert (sale_at(rung.limit).sellers, sale_at(rung.limit).price) == (sellers, rung.price)


@thorough
@given(markets(), st.data())
def test_a_member_is_bought_at_the_highest_ask_that_its_statement_names(offers, data):
    offers = replace(offers, price=offers.price or 1)
    if sale := earned.clear(offers).sale:
        i = data.draw(st.sampled_from(np.flatnonzero(sale.chosen_at.parts).tolist()))
        asks = [sale.chosen_at.highest_ask(i) if j == i else ask for j, ask in enumerate(offers.asks)]
        assert i in earned.clear(replace(offers, asks=asks)).sale.sellers


def test_the_range_of_a_payment_that_is_linear_in_benefit_holds_nine_times_in_ten():
    rng, held = np.random.default_rng(0), []

    def pay(benefit):
        return [round(1000 * benefit[0][0]), 0]

    for _ in range(2000):
        pilots, others = rng.normal(size=(2, 4, 1, 1))
        (down, up), _ = ranges.moves(pay, pilots.mean(axis=0), pilots)
        held.append(-down <= pay(others.mean(axis=0))[0] - pay(pilots.mean(axis=0))[0] <= up)
    assert np.mean(held) == pytest.approx(0.9, abs=0.02)
