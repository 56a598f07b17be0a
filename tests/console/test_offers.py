"""What a member is told of an offer before it confirms it."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from alphatune.market_file.offers import parse_offer
from alphatune.mechanism.rules import earned
from alphatune.records import clearing, phases
from alphatune.records.entries import Agreed, Appraised
from alphatune.records.state import Appraisal, LedgerState, Recorded
from alphatune.report import notices
from alphatune.report.offers.amounts import spelt_out
from alphatune.report.offers.confirmation import confirmation
from alphatune.report.offers.outcomes import Outcomes
from tests.markets import market

BENEFIT = [[0.2, 0, 0, 0], [0, 0.2, 0, 0], [0.2, 0.6, 1, 0], [0.6, 0.2, 0, 1]]
"""The example of docs/mechanism.md, among east, north, south and west."""
ASKS = {"south": "600.00", "west": "200.00"}
TERMS = market().terms.model_copy(update={"members": ("east", "north", "south", "west")})


def example(asks=ASKS, **rules):
    terms = TERMS.model_copy(update={"asks": asks, "rules": TERMS.rules.model_copy(update=rules)})
    appraisal = Appraisal({1: BENEFIT}, {1: [[0.0] * 4] * 4}, range(1, 2))
    recorded = Recorded(terms, Agreed.model_construct(), appraisal)
    return LedgerState(phases.COMMIT, recorded=recorded, appraised=Appraised.model_construct())


def told(name, bid=0, limit=None, ask=None, state=None):
    state = state or example()
    return confirmation(state.terms, state, name, parse_offer(state.terms, name, bid, limit, ask))


def outcomes(name, bid=0, limit=None, ask=None, others=None, state=None):
    state = state or example()
    found = Outcomes(state, name, parse_offer(state.terms, name, bid, limit, ask))
    return [found.in_words(each) for each in found.supposing(others)]


def test_a_limit_is_tried_alone_and_as_if_all_offered_it():
    alone, together = outcomes("north", limit=1000)
    assert alone.sentences == ["You pay 800.00 USD, and get the delivered model."]
    assert (
        "The model learns from the data of south and west, which gave you 100% of your help." in alone.points
    )
    assert together.title == "If every other member offers a limit of 1000.00 USD, as you do"
    assert together.sentences == ["You pay 300.00 USD, and get the delivered model."]


def test_a_limit_that_buys_nobody_says_that_the_model_gains_nothing():
    alone = outcomes("north", limit=700)[0]
    assert "The model learns from the data of east, which gave you 0% of your help." in alone.points


def test_a_seller_sees_the_limit_at_which_a_lower_ask_is_bought_and_what_the_fee_leaves():
    alone, bought = outcomes("south", ask=500, state=example(fee=0.1))
    assert alone.points[-1] == "Your data is not bought."
    assert "a limit of 500.00 USD, the least that meets your ask" in bought.title
    assert bought.points[-1].startswith("Your data earns 500.")
    assert bought.sentences[0].startswith("You receive 450.") and "do not get the" in bought.sentences[0]


def test_where_nobody_asks_a_price_the_others_are_supposed_to_bid():
    alone, together = outcomes("north", 100, others=5000, state=example({}))
    assert alone.sentences == ["You pay 80.00 USD, and get the delivered model."]
    assert together.title == "If every other member bids 50.00 USD"


def test_under_the_papers_rule_the_whole_bid_is_spent_and_a_part_of_it_comes_back():
    state = example({}, payment="paper")
    spent, _, _, earned = outcomes("north", 100, state=state)[0].points
    assert spent == "You spend 100.00 USD for influence." and earned.startswith("Your data earns ")
    assert told("north", 100, state=state).most == 10_000


cents = st.integers(0, 300_000)


@given(
    st.lists(st.tuples(cents, st.none() | cents), min_size=4, max_size=4),
    st.sampled_from([{}, ASKS]),
    st.sampled_from([None, "300.00"]),
    st.sets(st.sampled_from([0, 2, 3])),
)
def test_no_offers_of_the_others_make_a_member_spend_more_than_its_worst_case(offered, asks, price, gone):
    state = example(asks, price=price)
    bids = [bid * (k not in gone) for k, (bid, _) in enumerate(offered)]
    limits = {k: bid + more for k, (bid, more) in enumerate(offered) if more is not None and k not in gone}
    bare = clearing.offers_in(state, are_opened=False)
    spent = earned.settle(replace(bare, bids=bids, limits=limits, withdrawn=frozenset(gone))).transfers[1]
    bid, limit = (None if units is None else f"{units / 100:.2f}" for units in (bids[1], limits.get(1)))
    assert sum(spent) <= told("north", bid, limit, state=state).most


def test_the_confirmation_has_the_worst_case_and_the_three_things_that_are_easy_to_miss():
    shown = told("north", 100, 1000)
    assert shown.worst_case.sentences[0].startswith("You pay up to 1000.00 USD, and your final model")
    assert shown.cautions.points[:3] == notices.about_offers(example().terms) and not shown.warnings
    assert shown.amounts.plain_rows[0] == ["Limit", "1000.00 USD", "one thousand"]


@pytest.mark.parametrize(
    ("name", "offer", "warning"),
    [
        ("north", {"bid": "4.99"}, "under the reserve of 5.00 USD, so it counts as nothing"),
        ("north", {"limit": "4"}, "under 5.00 USD, which is the least price"),
        ("north", {"bid": 1000}, "help accounts for, which is at most 800.00 USD"),
        ("north", {"limit": 10_000}, "no digit too many"),
        ("south", {"ask": 60}, "no digit is missing"),
        ("south", {"bid": 100}, "none of your bid can be spent"),
    ],
)
def test_an_offer_that_would_not_do_what_it_seems_to_draws_a_warning(name, offer, warning):
    assert warning in " ".join(told(name, **offer).warnings)


def test_a_small_bid_counts_where_nobody_asks_and_draws_no_warning():
    assert not told("north", "4.99", state=example({})).warnings


def test_every_amount_and_every_term_changes_the_digest():
    shown = [told("south"), told("south", 1, 9), told("south", 0, 9), told("south", ask=9), told("west")]
    assert len({each.digest for each in [*shown, told("south", state=example(tau_pay=2.0))]}) == 6
    assert told("south", "1", "9.0").digest == shown[1].digest


@pytest.mark.parametrize(
    ("amount", "words"),
    [
        ("0.00", "zero"),
        ("19.05", "nineteen and 05/100"),
        ("80000", "eighty thousand"),
        ("1200345.00", "one million two hundred thousand three hundred forty-five"),
    ],
)
def test_an_amount_is_spelt_out(amount, words):
    assert spelt_out(amount) == words
