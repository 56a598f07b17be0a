"""`member bid` and `member withdraw`, at a terminal and in a script."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from alphatune.consortium.node_status import Reporter
from alphatune.errors import InputError
from alphatune.member import bidding
from alphatune.terms.offer import Offer
from tests.markets import command


def typing(monkeypatch, answer):
    keyboard = io.StringIO(answer + "\n")
    keyboard.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", keyboard)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)


def said(capsys, *words):
    status, out, error = command(capsys, "member", *words)
    return status, " ".join((out + error).split())


def test_a_script_places_its_bid_without_being_asked_and_may_repeat_it(undecided, capsys):
    for _ in range(2):
        status, text = said(capsys, "bid", undecided, "1000.00")
        assert status == 0 and "The offer is a bid of 1000.00 USD." in text and "At worst" in text
    assert bidding.placed(undecided) == Offer(bid="1000.00")


def test_an_offer_that_no_node_is_there_to_send_draws_a_warning(undecided, capsys):
    assert "your node is not running" in said(capsys, "bid", undecided, "50")[1]
    with Reporter(undecided).running():
        assert "your node is not running" not in said(capsys, "bid", undecided, "50")[1]


def test_a_script_is_warned_of_a_bid_under_the_reserve(undecided, capsys):
    status, text = said(capsys, "bid", undecided, "1")
    assert status == 0 and "warning: Your bid of 1.00 USD is under the reserve of 5.00 USD" in text


def test_trying_an_offer_shows_what_it_would_bring_and_places_nothing(undecided, capsys):
    status, text = said(capsys, "bid", undecided, "--limit", "500", "--try", "--others", "70")
    assert status == 0 and "If every other member offers a limit of 70.00 USD" in text
    assert "five hundred" in text and not bidding.is_placed(undecided)


@pytest.mark.parametrize("words", [["bid", "--limit", "500"], ["withdraw"]], ids=["bid", "withdraw"])
def test_at_a_terminal_only_a_yes_is_final(undecided, capsys, monkeypatch, words):
    for answer, status in (("", 1), ("n", 1), ("y", 0)):
        typing(monkeypatch, answer)
        assert said(capsys, words[0], undecided, *words[1:])[0] == status
        assert bidding.is_placed(undecided) == (answer == "y")


def test_the_option_yes_stands_for_the_answer(undecided, capsys, monkeypatch):
    typing(monkeypatch, "n")
    assert said(capsys, "bid", undecided, "7", "--yes")[0] == 0 and bidding.is_placed(undecided)


def test_of_offers_that_are_made_at_once_exactly_one_stands(tmp_path):
    start = Barrier(8)

    def place(offer):
        start.wait()
        try:
            bidding.place(offer, tmp_path)
        except InputError:
            return None
        return offer

    with ThreadPoolExecutor(8) as pool:
        accepted = list(filter(None, pool.map(place, [Offer(bid=f"{n}.00") for n in range(8)])))
    assert accepted == [bidding.placed(tmp_path)]
