"""Sealed bids, commitments that are never opened, and a market that is voided."""

import pytest

import alphatune
from alphatune.consortium import decisions
from alphatune.coordinator import loop
from alphatune.errors import InputError
from alphatune.member import bidding
from alphatune.records import files, phases
from tests.deployed.scenario import NAMES
from tests.markets import flagged


def nobody_pays(bench, members=NAMES):
    """Whether the operator and these members each hold a ledger that verifies, with no payment."""
    bench.hand_over(members)
    folders = [bench.run, *(bench.nodes[name].out for name in members)]
    return all(
        set(alphatune.verify(folder).payments.values()) == {0} and not (folder / files.PAYMENTS).exists()
        for folder in folders
    )


def has_withdrawn_and_is_flagged(bench, name):
    """Whether the others have settled without it, and no ledger holds its offer."""
    bench.hand_over(others := [other for other in NAMES if other != name])
    payments = alphatune.verify(bench.run).payments
    return (
        payments[name] == 0
        and name not in bench.store.state.offers
        and flagged(alphatune.load(bench.run), "offer-not-opened") == [name]
        and all(alphatune.verify(bench.nodes[other].out).payments == payments for other in others)
    )


def test_an_offer_that_differs_from_its_commitment_is_withdrawn_and_flagged(bench, monkeypatch):
    reveal = bidding.reveal

    def second_thoughts(name, *args):
        return reveal(name, *args).model_copy(update={"amount": "1.00"} if name == NAMES[0] else {})

    monkeypatch.setattr(bidding, "reveal", second_thoughts)
    bench.settle()
    assert has_withdrawn_and_is_flagged(bench, NAMES[0])


def test_a_commitment_that_is_not_opened_in_time_is_withdrawn_and_nobody_sees_an_opening_before(bench):
    send, state, seen = bench.send, bench.store.state, set()

    def note_what_is_seen(awaited):
        if state.phase is phases.REVEAL:
            seen.update(name for node in bench.nodes.values() for name in node.state.offers)

    bench.send = lambda name, message: None if name == "clinic" and state.commitments else send(name, message)
    bench.watch = note_what_is_seen
    bench.restart_operator(reveal=0.5)
    bench.settle()
    assert not seen and has_withdrawn_and_is_flagged(bench, "clinic")
    doubt = "the operator waited 1 second, and the terms give 24 hours"
    assert doubt in alphatune.verify(bench.nodes[NAMES[0]].out).unchecked[0]


def test_a_node_that_cannot_open_its_commitment_is_dropped_at_once(bench):
    send, out = bench.send, bench.nodes["clinic"].out

    def forgetful(name, message):
        if name == "clinic" and bench.store.state.commitments:
            for sealed in out.glob("bid-*.json"):
                sealed.unlink()
        return send(name, message)

    bench.send = forgetful
    bench.settle()
    assert has_withdrawn_and_is_flagged(bench, "clinic")


def test_the_operator_can_void_a_market_that_a_member_has_left(bench):
    bench.appraise()
    bench.stop("clinic")
    loop.void(bench.store, "clinic has left")
    assert nobody_pays(bench, NAMES[:2])
    assert bench.nodes[NAMES[0]].state.voided.reason == "clinic has left"


def test_a_bid_is_final_and_must_be_money(bench):
    out = bench.nodes[NAMES[0]].out
    assert decisions.offer(out, "100") == "a bid of 100.00 USD"
    with pytest.raises(InputError, match=r"holds a bid of 100\.00, and an offer cannot be changed"):
        decisions.offer(out, "99")
    with pytest.raises(InputError, match=r"0\.001"):
        decisions.offer(out, "0.001")
