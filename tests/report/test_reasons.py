"""Why each amount is what it is, and what a preview says that a bid would bring."""

import pytest

from alphatune.mechanism.rules import RULES, earned
from alphatune.records import clearing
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
        (BID, {}, "a", "No other member bid, so there was nothing to earn."),
        (BID, {"b": "10"}, "b", "You earned 40.00 USD as your share"),
        (BID, {}, "d", "your data helped no bidder beyond doubt"),
        (BID, {"b": "50", "c": "90"}, "b", "You earned your ask of 50.00 USD"),
        (BID, {"b": "50", "c": "90"}, "c", "the bids could not meet your ask of 90.00 USD. You took no part"),
        (BID, {"b": "50", "c": "90"}, "a", "help of 1 member that trained for you, adjusted to meet an ask"),
        (BID, {"b": "70", "c": "90"}, "a", "too low to pay any member that helps you"),
        (BID, {"a": "1"}, "a", "You steered the model and received it, but did not train it."),
        ([400, 0, 0, 0], {"b": "1"}, "a", "under the reserve of 5.00 USD, so it counts as 0"),
        ([400, 0, 0, 0], {"b": "1"}, "b", "No other member bid as much as the reserve"),
        ([0, 0, 0, 10_000], {}, "d", "nobody in the market helped you beyond doubt"),
        ([1, 0, 0, 0], {}, "b", "round to zero"),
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
    assert "Nobody bid to meet an ask." in page.text
    too_low = rewritten(sold, bids=BID, asks=dict.fromkeys("abcd", "1000000"))
    assert "The bids met no member's ask." in report(too_low).text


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


def test_a_buyer_sees_the_bid_at_which_each_seller_comes_in_and_what_it_would_then_pay(sold):
    page = preview(rewritten(sold, BENEFIT, 0, asks={"b": "30", "c": "40"}), "a")
    assert page.column("outgoing", "comes in at your bid of") == {
        "b": "50.00",
        "c": "200.00",
        "d": "asks nothing",
    }
    assert [row[:4] for row in page.rows("quotes")[2:]] == [
        ["50.00", "pays 30.00", "30.00 to b", "b"],
        ["200.00", "pays 120.00", "80.00 to b 40.00 to c", "c"],
        ["400.00", "pays 240.00", "160.00 to b 80.00 to c", ""],
    ]
    assert "reserve of 5.00 USD" in page.text and "flatters" in page.text and "sweep" not in page.text


def test_a_member_prices_a_bid_from_its_own_copy_as_the_rule_would_settle_it(sold):
    own = own_copy(sold, "a", ledger_state(sold).appraised_at.lines)
    page = preview(own, "a")
    assert page.html == Page(sold.directory / "previews/a.html").html and len(page.rows("quotes")) > 3
    for bid, said in page.column("quotes", "payment").items():
        settled = earned.settle(clearing.offers(own.terms, own.appraisal, {"a": int(money(bid) * 100)}))
        assert settled.payments[0] == (0 if said == "nothing" else money(said.removeprefix("pays ")) * 100)


def test_a_seller_sees_what_would_meet_its_ask(sold):
    state = rewritten(sold, BENEFIT, 0, asks={"b": "30", "d": "1"})
    assert (
        "The lowest lone bid that meets your ask of 30.00 USD is 75.00 USD, by a." in preview(state, "b").text
    )
    assert "No bid can meet your ask of 1.00 USD" in preview(state, "d").text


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
    assert spent[-2][0] == "34 others" and sum(money(row[-1]) for row in spent[1:-1]) == money(spent[-1][-1])
