"""The arithmetic that makes a thousand members quick gives what the plain formulas give."""

from dataclasses import replace
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphatune.mechanism import money
from alphatune.mechanism.rules import Offers, earned, paper
from alphatune.mechanism.rules.demand import Demand
from alphatune.mechanism.vectors import inner_products, whole_product
from alphatune.records.released import impartial
from alphatune.records.state import exact_mean
from tests.mechanism import plain_rules

ANY_SIZE = st.floats(0, 1e30)
MONEY = st.sampled_from([0, 0, 1, 10, 30, 60]) | st.integers(1, 10**23)


@st.composite
def markets(draw):
    """Half have only a few round figures, which make ties, and half have floats of any size."""
    n, size = draw(st.integers(2, 5)), draw(st.sampled_from([st.sampled_from([0.0, 0.1, 0.3]), ANY_SIZE]))

    def several(values):
        return st.lists(values, min_size=n, max_size=n)

    return Offers(
        members="abcde"[:n],
        bids=draw(several(MONEY)),
        asks=draw(several(MONEY)),
        reserve=draw(st.integers(1, 10)),
        benefit=draw(several(several(size | size.map(lambda x: -x / 2)))),
        error=draw(several(several(st.just(0.0) | size))),
    )


def crowd(seed, n=14):
    """Everyone bids and asks, and the bids can meet only some of the asks."""
    rng = np.random.default_rng(seed)
    bids, asks = rng.integers(1, 3000, (2, n)).tolist()
    benefit, error = rng.normal(0.1, 0.1, (n, n)).tolist(), rng.uniform(0, 0.1, (n, n)).tolist()
    return Offers([*map(str, range(n))], bids, asks, 5, benefit, error)


@settings(max_examples=75)
@given(markets() | st.integers(0, 5).map(crowd))
def test_the_earned_rule_pays_what_its_formula_gives_in_fractions(offers):
    settled, sale = earned.settle(offers), earned.clear(offers).sale
    spent, received = (np.array(settled.transfers, object).sum(axis=axis).tolist() for axis in (1, 0))
    found = sale and (settled.price, sale.sellers, list(sale.licensed.buyers), spent, received)
    assert found == plain_rules.priced(offers)


@pytest.mark.parametrize("ask", [2999, 3000, 3001])
def test_an_ask_that_floats_cannot_tell_from_the_highest_is_judged_exactly(ask):
    scale, benefit = 10**20, [[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]]
    asks = [0, 3000 * scale + ask - 3000, 1]
    offers = Offers("abc", [0] * 3, asks, 1, benefit, [[0] * 3] * 3, limits={0: 9000 * scale})
    assert earned.clear(offers).sale.sellers == ([1, 2] if ask <= 3000 else [2])


def test_help_is_added_up_exactly_at_two_levels_however_many_there_are():
    with mock.patch.object(Demand, "at", wraps=Demand.at) as exactly:
        assert earned.clear(crowd(0, 60)).sale
    assert exactly.call_count == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_estimate_behind_a_payments_range_is_the_payment_up_to_rounding_at_the_settled_benefit(seed):
    settled = earned.settle(offers := crowd(seed, 30))
    trained = set(range(30)) - settled.not_training
    assert 0 < len(trained) < 30
    assert earned.repricer(offers)(np.array(offers.benefit)) == pytest.approx(settled.payments, abs=30)


@given(markets())
def test_the_impartial_rule_gives_the_very_payments_and_influence_that_format_1_records(offers):
    shares, settled = plain_rules.impartial_shares(offers), impartial.settle(offers)
    assert settled.transfers == [*map(plain_rules.largest_remainders, offers.bids, shares)]
    stakes = [bid + offers.reserve * sum(row[i] for row in shares) for i, bid in enumerate(offers.bids)]
    assert settled.influence == [float(stake / sum(stakes)) for stake in stakes]


def test_the_papers_rule_goes_through_each_matrix_once_and_not_once_a_round():
    offers = replace(crowd(0), rounds=30, benefit_by_round={8: crowd(1).benefit})
    with mock.patch.object(paper, "influence", wraps=paper.influence) as influence:
        by_round = paper.settle(offers).influence_by_round
    assert influence.call_count == 3
    matrices = (paper.benefit_before(offers, t) for t in range(1, 31))
    assert by_round == [paper.influence(offers.bids, offers.reserve, matrix, 1.0) for matrix in matrices]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=5))
def test_whole_numbers_and_their_mean_keep_the_value_of_each_recorded_decimal(numbers):
    (written,), (wholes, unit) = plain_rules.exact([numbers]), money.as_whole_numbers(numbers)
    assert [Fraction(whole, unit) for whole in wholes] == written
    assert exact_mean([[[number]] for number in numbers]) == [[float(sum(written) / len(written))]]


@given(st.lists(st.tuples(*3 * [st.integers(0, 2**24) | st.integers(0, 2**300)]), min_size=1, max_size=5))
def test_a_product_of_long_whole_numbers_is_exact(columns):
    *matrix, vector = np.array(columns, object).T
    assert whole_product(np.array(matrix), vector.tolist()).tolist() == (matrix @ vector).tolist()


def test_inner_products_are_close_and_do_not_depend_on_the_order_of_the_sum():
    rng = np.random.default_rng(0)
    rows, columns = rng.normal(size=(2, 3, 5000)) * np.array([1e-20, 0, 1e9])[:, None]
    found, lengths = inner_products(rows, columns), [np.linalg.norm(side, axis=1) for side in (rows, columns)]
    assert (abs(found - rows @ columns.T) <= 1e-6 * np.outer(*lengths)).all()
    order = [*rng.permutation(4096), *range(4096, 5000)]
    assert np.array_equal(inner_products(rows[:, order], columns[:, order]), found)
