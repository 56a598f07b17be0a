"""Why each amount is what it is, and what a preview says that a bid would bring."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.mechanism.rules import RULES, Offers, earned
from alphatune.records import clearing
from alphatune.records.state import Appraisal
from alphatune.records.summary import summarise
from alphatune.report import pages
from alphatune.report.explanations import EXPLANATIONS
from alphatune.report.view import MarketView
from tests.markets import ledger_state
from tests.report.reading import Page, crowd, money, own_copy, preview, report, rewritten, statement

# With no error, a bid by a gives b 40% and c 20%, and a bid by d goes to nobody.
BENEFIT = [[0.4, 0.1, 0.1, -0.1], [0.4, 0.1, 0.1, -0.1], [0.2, 0.1, 0.1, -0.1], [-0.1, -0.1, -0.1, 0.5]]
BID = [10_000, 0, 0, 0]


def test_every_built_in_rule_has_an_explanation():
    assert EXPLANATIONS.keys() == RULES.keys()


@pytest.mark.parametrize(
    ("bids", "asks", "name", "reason"),
    [
        (BID, {}, "a", "You spent 60.00 USD of your bid of 100.00 USD"),
        (BID, {}, "a", "No other member offered anything, so there was nothing to earn."),
        (BID, {}, "b", "You earned 40.00 USD as your share"),
        (BID, {}, "d", "your data helped no buyer beyond doubt"),
        (
            BID,
            {"b": "10"},
            "a",
            "price of 15.00 USD for a licence, as the only buyer. Your bid of 100.00 USD added 45",
        ),
        (
            BID,
            {"b": "10"},
            "b",
            "earned 40.00 USD, against your ask of 10.00 USD.",
        ),
        (BID, {"b": "10"}, "b", "You offered nothing for a licence. Those who have one paid 15.00 USD."),
        (
            BID,
            {"b": "30", "c": "90"},
            "c",
            "ask of 90.00 USD was not met.",
        ),
        (BID, {"b": "70", "c": "90"}, "c", "any ask up to 20.00 USD would have been met"),
        (BID, {"b": "70", "c": "90"}, "a", "too low to pay any member that helps you"),
        (BID, {"a": "1"}, "a", "You steered it, but did not train it."),
        ([10_000, 600, 0, 0], {"b": "30"}, "b", "Your bid counted as a limit of 4.00 USD, which was too low"),
        ([400, 0, 0, 0], {"b": "1"}, "a", "under the reserve of 5.00 USD, so it counts as 0"),
        ([0, 0, 0, 10_000], {}, "d", "nobody in the market helped you beyond doubt"),
        ([1, 0, 0, 0], {}, "b", "come to nothing"),
    ],
)
def test_each_amount_under_the_earned_rule_has_its_reason(bids, asks, name, reason, sold):
    assert reason in statement(rewritten(sold, BENEFIT, 0, bids, asks=asks), name).text


def test_a_market_from_which_a_member_withdrew_is_explained_as_it_was_settled(free):
    to_c, state = "20.00", rewritten(free, BENEFIT, 0, BID, withdrawn=("b",))
    buyer, gone = statement(state, "a"), statement(state, "b")
    assert (
        buyer.column("outgoing", "amount")["c"] == to_c == buyer.column("outgoing", "share")["c"][: len(to_c)]
    )
    assert "You withdrew before the bids" in gone.text and "validation rows" in gone.text
    assert "b withdrew before the bids" in report(state).text


@pytest.mark.parametrize("run", ["free", "paper", "sold"])
def test_a_market_that_all_but_one_left_has_its_pages(run, request):
    state = rewritten(request.getfixturevalue(run), bids=BID, withdrawn=("b", "c", "d"))
    assert "so nobody pays" in report(state).text
    assert "Every other member withdrew" in statement(state, "a").text


def test_a_market_without_a_trade_says_so_and_draws_no_tuning(sold):
    page = report(rewritten(sold, bids=[0] * 4, asks=dict.fromkeys("abcd", "1")))
    assert "There was no trade, so nobody pays." in page.text and not page.ids & {"steering", "flow"}
    assert "Nobody offered anything." in page.text
    too_low = rewritten(sold, bids=BID, asks=dict.fromkeys("abcd", "1000000"))
    assert "The offers met no member's ask." in report(too_low).text


@pytest.mark.parametrize(("rows", "is_warned"), [(29, True), (30, False)])
def test_a_buyer_with_few_validation_rows_is_warned_before_and_after_its_bid(sold, rows, is_warned):
    state = rewritten(sold, bids=BID)
    state.agreed.rows["a"] = state.agreed.rows["a"].model_copy(update={"validation": rows})
    for page in (preview(state, "a"), statement(state, "a")):
        assert ("few-rows" in page.ids) == is_warned


def test_a_custom_rule_gets_a_plain_explanation_and_its_payments(free):
    state = ledger_state(free)
    rules = state.terms.rules.model_copy(update={"payment": "mine:rule"})
    state.recorded.terms = state.terms.model_copy(update={"rules": rules})
    for page in (statement(state, "a"), preview(state, "a"), report(state)):
        assert "own rule, mine:rule, whose working" in page.text and "outgoing" not in page.ids
    assert "payments" in statement(state, "a").ids


def test_a_statement_gives_the_range_of_its_payment(sold):
    low, high = sold.payment_ranges["b"]
    text = Page(sold.directory / "statements/b.html").text
    assert f"receive between {-high} USD and {-low} USD about nine times in ten" in text


def test_a_buyer_sees_what_each_limit_buys_alone_and_if_the_others_join(sold):
    page = preview(rewritten(sold, BENEFIT, 0, asks={"a": "9000", "b": "30", "c": "40"}), "a")
    assert page.column("outgoing", "comes in at your limit of") == {"b": "45.00", "c": "120.00", "d": "none"}
    assert page.rows("quotes")[1:] == [
        ["25.72", "no licence", "nothing", "67% of your help b", "7.50"],
        ["45.00", "67% of your help b", "30.00", "67% of your help b", "7.50"],
        ["48.00", "67% of your help b", "30.00", "100% of your help b and c", "24.00"],
        ["120.00", "100% of your help b and c", "120.00", "100% of your help b and c", "24.00"],
    ]
    for caution in ("your own valuation", "half of your limit covers its ask", "without getting the model"):
        assert caution in page.text


@pytest.mark.parametrize(
    ("ask", "alone"), [("0", "33% of your help c"), ("9000", "no licence without a bid")]
)
def test_a_buyer_sees_what_it_gets_at_a_limit_that_reaches_no_ask(sold, ask, alone):
    page = preview(rewritten(sold, BENEFIT, 0, asks={"a": ask, "b": "30"}), "a")
    assert page.rows("quotes")[1][:3] == ["25.72", alone, "nothing"]


def test_a_member_prices_a_limit_from_its_own_copy_as_the_rule_would_settle_it(sold):
    own = own_copy(sold, "a", ledger_state(sold).appraised_at.lines)
    page = preview(own, "a")
    assert page.html == Page(sold.directory / "previews/a.html").html and len(page.rows("quotes")) > 1
    for limit, alone, together in ((row[0], row[2], row[4]) for row in page.rows("quotes")[1:]):
        for buyers, said in (([0], alone), (range(4), together)):
            limits = dict.fromkeys(buyers, int(money(limit) * 100))
            settled = earned.settle(replace(clearing.offers_in(own, are_opened=False), limits=limits))
            assert settled.price == (0 if said == "nothing" else money(said) * 100)


def test_a_seller_sees_where_it_would_drop_out_and_no_amount_that_nobody_would_pay(sold):
    tiny = [*BENEFIT[:3], [0.0001, -0.1, -0.1, 0.5]]
    state = rewritten(sold, tiny, 0, asks={"b": "30", "d": "20"})
    seller = preview(state, "b")
    assert "Your ask of 30.00 USD is met if all the others offer a limit of 25.72 USD." in seller.text
    assert seller.rows("asks")[-1] == ["25.72", "17.14", "30.00"]
    assert "Your ask of 20.00 USD is out of reach" in preview(state, "d").text
    buyer = preview(state, "a")
    assert buyer.column("outgoing", "comes in at your limit of")["d"] == "out of reach"
    assert max(money(row[0]) for row in buyer.rows("quotes")[1:]) < 200


def test_only_a_deployed_member_is_given_a_command_to_bid(sold):
    state = ledger_state(sold)
    assert "alphatune member" not in preview(state, "a").text
    state.keys = dict.fromkeys("abcd", "0" * 64)
    assert "alphatune member bid DIR AMOUNT" in preview(state, "a").text


@pytest.mark.parametrize("run", ["free", "sold"])
def test_a_members_pages_do_not_grow_with_the_market(run, request):
    small, large = (
        MarketView(crowd(request.getfixturevalue(run), [f"m{i:03}" for i in range(n)])) for n in (30, 60)
    )
    for draw in (pages.statement, pages.preview):
        assert len(draw(large, "m000")) < 1.05 * len(draw(small, "m000"))
    spent = Page(pages.statement(large, "m000")).rows("outgoing")
    assert spent[-2][0].endswith(" others") and sum(money(row[-1]) for row in spent[1:-1]) == money(
        spent[-1][-1]
    )


@pytest.mark.parametrize("asks", [{}, {"b": "10"}, {"b": "30", "c": "90"}, {"b": "70", "c": "90"}])
def test_a_seller_is_told_what_other_asks_would_have_brought_as_the_rule_would_settle_them(asks, sold):
    page = statement(rewritten(sold, BENEFIT, 0, BID, asks=asks), "c")
    assert "any ask up to 20.00 USD would have been met" in page.text
    for ask, earns, *_ in page.rows("next")[1:]:
        settled = rewritten(sold, BENEFIT, 0, BID, asks=asks | {"c": ask.split()[0]})
        assert -money(earns) == money(settled.payments["c"])
        assert ("c" in settled.cleared.trained) == ("not bought" not in earns) == (money(ask) <= 20)
    assert len(page.rows("next")) > 4


def test_a_member_whose_data_had_no_buyer_is_told_that_and_no_ask(sold):
    state = rewritten(sold, BENEFIT, 0, BID)
    assert "no ask would have been met" in statement(state, "d").text
    assert "shows no price for your data" in statement(state, "a").text


matrices = st.lists(
    st.lists(st.integers(-20, 60).map(lambda n: n / 997), min_size=4, max_size=4), min_size=4, max_size=4
)


@given(
    benefit=matrices,
    bids=st.lists(st.sampled_from([0, 0, 700, 10_001]), min_size=4, max_size=4),
    asks=st.lists(st.sampled_from([0, 0, 300, 2_000]), min_size=4, max_size=4),
    limits=st.dictionaries(st.integers(0, 3), st.sampled_from([10_001, 20_000])),
    entry=st.sampled_from([{}, {3: [100, 250, 0, 0]}]),
)
def test_every_payment_lies_within_the_bounds_of_its_range(benefit, bids, asks, limits, entry):
    offers = Offers("abcd", bids, asks, 500, benefit, [[0.004] * 4] * 4, limits=limits, entry=entry)
    settled = earned.settle(offers)
    bounded = zip(settled.payments, RULES["earned"].bounds(offers, settled), strict=True)
    assert all(least <= payment <= most for payment, (least, most) in bounded)


@pytest.mark.parametrize(
    ("asks", "bounds"),
    [
        ({}, {"a": (0, 100), "b": (-100, 0), "c": (-100, 0)}),
        ({"b": "30", "c": "10"}, {"a": (40, 100), "b": (-90, -30), "c": (-70, -10), "d": (0, 0)}),
    ],
)
def test_however_far_the_pilots_disagree_a_range_holds_only_what_the_rule_can_give(asks, bounds, sold):
    state = rewritten(sold, bids=BID, asks=asks)
    swing = np.outer([0.3, -0.1, -0.05, 0], [1, 0, 0, 0])
    state.recorded.appraisal = Appraisal.of_pilots([BENEFIT + swing, BENEFIT - swing], 1)
    state.recorded.cleared = clearing.as_entry(state.terms, earned.settle(clearing.offers_in(state)))
    ranges = summarise(state).payment_ranges
    assert ranges["a"][0] == bounds["a"][0]
    assert all(least <= ranges[name][0] <= ranges[name][1] <= most for name, (least, most) in bounds.items())


def test_a_dear_seller_that_adds_little_does_not_set_the_price_in_a_previews_heading(sold):
    little = [[0.4, 0.1, 0.1, 0.1], [0.58, 0.1, 0.1, 0.1], [0.02, 0, 0, 0], [0, 0, 0, 0.1]]
    top = preview(rewritten(sold, little, 0, asks={"b": "30", "c": "4"}), "a").text[:500]
    assert "for 97% of the help on offer to you. Higher limits can bring in more sellers" in top


def test_a_preview_opens_with_what_a_licence_would_cost(sold, free, paper):
    top = preview(rewritten(sold, BENEFIT, 0, asks={"a": "9000", "b": "30", "c": "40"}), "a").text[:500]
    assert "A licence would cost you 24.00 USD if every member buys" in top
    assert "a limit of 48.00 USD" in top and "the only buyer you would pay 120.00 USD, for 100%" in top
    seller = preview(
        rewritten(sold, [[0.4, -0.1, 0, 0], [0.4, 0.1, 0, 0], [0] * 4, [0] * 4], 0, asks={"b": "30"}), "b"
    )
    assert "Your ask of 30.00 USD is met if all the others offer a limit of 30.00 USD" in seller.text[:300]
    assert all(
        "A licence costs you nothing" in preview(ledger_state(r), "a").text[:200] for r in (free, paper)
    )
