"""What is confirmed in the console is exactly what it showed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from alphatune.member import bidding
from alphatune.records import files
from alphatune.terms.offer import Offer
from tests.console.visits import visiting


def test_trying_and_reviewing_an_offer_place_nothing(undecided):
    with visiting(undecided) as visitor:
        tried = visitor.get("offer?limit=300&bid=20&others=77").text
        assert "What a limit of 300.00 and a bid of 20.00 would bring" in tried
        assert "If every other member offers a limit of 77.00 USD" in tried
        assert "You pay up to 300.00 USD" in visitor.get("confirm?limit=300&bid=20").text
    assert not bidding.is_placed(undecided)


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("limit=1,000", '"1,000" is not an amount'),
        ("bid=-5", '"-5" is not an amount'),
        ("limit=5&bid=6", "5.00 is under the bid of 6.00"),
        ("ask=1", "over its opening ask"),
        ("bid=<i>", '"<i>" is not an amount'),
    ],
)
def test_a_bad_amount_is_explained_and_cannot_be_reviewed_or_confirmed(undecided, query, problem):
    with visiting(undecided) as visitor:
        for answer in (visitor.get(f"confirm?{query}"), visitor.post(f"confirm?{query}", shown="")):
            assert answer.status == 422 and problem in answer.text
    assert not bidding.is_placed(undecided)


def test_a_bid_under_the_reserve_is_pointed_out_when_it_is_tried_and_when_it_is_confirmed(undecided):
    with visiting(undecided) as visitor:
        for page in ("offer", "confirm"):
            assert (
                "under the reserve of 5.00 USD, so it counts as nothing" in visitor.get(f"{page}?bid=2").text
            )


def test_an_offer_that_was_not_shown_is_not_made(undecided):
    with visiting(undecided) as visitor:
        for shown in ("", visitor.get("confirm?limit=30").shown):
            answer = visitor.post("confirm?limit=300", shown=shown)
            assert answer.status == 409 and "This offer has not been made" in answer.text
    assert not bidding.is_placed(undecided)


def test_a_confirmation_is_refused_if_the_terms_have_changed_since_it_was_shown(undecided):
    with visiting(undecided) as visitor:
        shown, pinned = visitor.get("confirm?limit=30").shown, undecided / files.PINNED
        pinned.write_text(pinned.read_text().replace('"USD"', '"EUR"'))
        assert visitor.post("confirm?limit=30", shown=shown).status == 409
    assert not bidding.is_placed(undecided)


def test_a_double_click_makes_the_offer_once_and_shows_no_error(undecided):
    with visiting(undecided) as visitor, ThreadPoolExecutor() as pool:
        shown = visitor.get("confirm?limit=300").shown
        clicks = pool.map(lambda _: visitor.post("confirm?limit=300", shown=shown), range(2))
        assert [click.status for click in clicks] == [303, 303]
        assert "Your offer is made" in visitor.get("offer").text
    assert bidding.placed(undecided) == Offer(bid="0.00", limit="300.00")


def test_a_second_tab_can_neither_change_the_offer_nor_withdraw_and_is_told_what_stands(undecided):
    with visiting(undecided) as visitor:
        stale = visitor.get("confirm?limit=3000").shown
        visitor.confirm("limit=300")
        for answer in (visitor.post("confirm?limit=3000", shown=stale), visitor.post("withdraw")):
            assert answer.status == 409 and "Limit 300.00 USD" in answer.text
    assert bidding.placed(undecided).limit == "300.00" and not bidding.has_withdrawn(undecided)


def test_a_withdrawal_is_confirmed_first_and_then_stands_against_any_offer(undecided):
    with visiting(undecided) as visitor:
        stale = visitor.get("confirm?bid=9").shown
        assert "cannot be taken back" in visitor.get("withdraw").text and not bidding.is_placed(undecided)
        assert [visitor.post("withdraw").status for _ in range(2)] == [303, 303]
        assert "was not made" in visitor.post("confirm?bid=9", shown=stale).text
        assert "You have withdrawn" in visitor.get().text and "no invoice" in visitor.get("results").text
    assert bidding.has_withdrawn(undecided)
