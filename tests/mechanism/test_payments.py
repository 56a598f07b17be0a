import json
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.mechanism import money
from alphatune.mechanism.rules import paper
from alphatune.records.released import impartial

VECTORS = json.loads((Path(__file__).parent / "vectors" / "payments.json").read_text())


def outcome(rule, bids, reserve, benefit, error, tau_alpha=1.0, tau_pay=1.0):
    """Each member's payment and influence."""
    if rule == "paper":
        received, influence = (
            paper.received(bids, benefit, tau_pay),
            paper.influence(bids, reserve, benefit, tau_alpha),
        )
    else:
        received = map(sum, zip(*impartial.transfers(bids, benefit, error), strict=True))
        influence = impartial.influence(bids, reserve, benefit, error)
    return [bid - part for bid, part in zip(bids, received, strict=True)], influence


@pytest.mark.parametrize(
    ("rule", "case"),
    [
        pytest.param(rule, case, id=f"{rule}-{case['name']}")
        for rule in ("paper", "impartial")
        for case in VECTORS[rule]
    ],
)
def test_worked_cases_match_to_the_cent(rule, case):
    temperatures = {key: case[key] for key in ("tau_alpha", "tau_pay") if key in case}
    bids, reserve = [money.parse(bid, 2) for bid in case["bids"]], money.parse(case["reserve"], 2)
    payments, influence = outcome(
        rule, bids, reserve, case["benefit"], case.get("benefit_error"), **temperatures
    )
    assert [money.format_units(units, 2) for units in payments] == case["payments"]
    assert influence == pytest.approx(case["influence"], abs=1e-11)


def columns(n, lowest=-1e6):
    return st.lists(st.floats(lowest, 1e6) | st.floats(max(lowest, -1), 1), min_size=n, max_size=n)


@st.composite
def markets(draw):
    n = draw(st.integers(2, 6))
    bids = draw(st.lists(st.integers(0, 10**17), min_size=n, max_size=n))
    benefit, error = ([draw(columns(n, lowest)) for _ in range(n)] for lowest in (-1e6, 0))
    return bids, draw(st.integers(1, 10**6)), benefit, error


rules = pytest.mark.parametrize("rule", ["paper", "impartial"])


@rules
@given(market=markets())
def test_payments_sum_to_zero_and_nobody_pays_above_their_bid(rule, market):
    payments, influence = outcome(rule, *market)
    assert sum(payments) == 0
    assert all(payment <= bid for payment, bid in zip(payments, market[0], strict=True))
    assert sum(influence) == pytest.approx(1) and min(influence) >= 0


@rules
@given(market=markets(), data=st.data())
def test_renaming_members_moves_nothing_but_a_tied_cent(rule, market, data):
    bids, reserve, benefit, error = market
    order = data.draw(st.permutations(range(len(bids))))
    reordered = ([[matrix[i][k] for k in order] for i in order] for matrix in (benefit, error))
    payments, influence = outcome(rule, *market)
    moved_payments, moved_influence = outcome(rule, [bids[i] for i in order], reserve, *reordered)
    roundings = 1 if rule == "paper" else len(bids)
    assert moved_influence == [influence[i] for i in order]
    assert all(abs(moved_payments[place] - payments[i]) <= roundings for place, i in enumerate(order))


@given(market=markets(), data=st.data())
def test_a_members_report_cannot_change_its_own_payment_or_influence(market, data):
    bids, reserve, benefit, error = market
    n = len(bids)
    liar = data.draw(st.integers(0, n - 1))
    lies = (
        [
            [lie if k == liar else value for k, value in enumerate(row)]
            for row, lie in zip(matrix, column, strict=True)
        ]
        for matrix, column in ((benefit, data.draw(columns(n))), (error, data.draw(columns(n, 0))))
    )
    honest, lying = outcome("impartial", *market), outcome("impartial", bids, reserve, *lies)
    assert (lying[0][liar], lying[1][liar]) == (honest[0][liar], honest[1][liar])


def test_under_the_papers_rule_an_inflated_diagonal_takes_the_pot():
    assert paper.received([10_000, 0, 0], [[0.4, 0, 0], [0.1, 0.3, 0], [0, 0, 50.0]], 1.0) == [0, 0, 10_000]


@rules
@pytest.mark.parametrize("broken", [float("nan"), float("inf")])
def test_a_benefit_that_is_not_finite_blocks_settlement(rule, broken):
    with pytest.raises(ValueError, match="cannot be settled"):
        outcome(rule, [100, 0], 1, [[0.0, 0.0], [broken, 0.0]], [[0.0, 0.0], [0.0, 0.0]])


def test_an_odd_cent_goes_to_the_largest_remainder_and_then_to_the_earlier_name():
    assert money.apportion(100, [Fraction(1, 3)] * 3) == [34, 33, 33]
    assert money.apportion(10, [Fraction(14, 100), Fraction(17, 100), Fraction(69, 100)]) == [1, 2, 7]


@pytest.mark.parametrize(
    ("amount", "decimals", "units"),
    [
        ("10.5", 2, 1050),
        (" 7 ", 2, 700),
        (3, 0, 3),
        (Decimal("0.125"), 3, 125),
        ("999999999999999.99", 2, 10**17 - 1),
    ],
)
def test_amounts_are_read_exactly(amount, decimals, units):
    assert money.parse(amount, decimals) == units
    assert Decimal(money.format_units(units, decimals)) == Decimal(str(amount))
