"""Sealed bids, and the ways in which a market becomes void."""

import pytest

import alphatune
from alphatune.consortium import decisions
from alphatune.coordinator import loop
from alphatune.errors import InputError, RunError
from alphatune.member import bidding
from alphatune.records import files
from tests.deployed.scenario import NAMES


def nobody_pays(bench, members=NAMES):
    """Whether the operator and these members each hold a ledger that verifies, with no payment."""
    bench.hand_over(members)
    folders = [bench.run, *(bench.nodes[name].out for name in members)]
    return all(
        set(alphatune.verify(folder).payments.values()) == {0} and not (folder / files.PAYMENTS).exists()
        for folder in folders
    )


def test_a_bid_that_differs_from_its_commitment_voids_the_market(bench, monkeypatch):
    reveal = bidding.reveal

    def second_thoughts(name, *args):
        return reveal(name, *args).model_copy(update={"amount": "1.00"} if name == NAMES[0] else {})

    monkeypatch.setattr(bidding, "reveal", second_thoughts)
    with pytest.raises(
        RunError, match=r"void, so nobody pays: the bid of \.\./up .* differs from the commitment"
    ):
        bench.settle()
    assert nobody_pays(bench)
    assert bench.store.state.bids == {}


def test_a_commitment_that_is_not_opened_in_time_voids_the_market(bench):
    send, state = bench.send, bench.store.state
    bench.send = lambda name, message: None if name == "clinic" and state.commitments else send(name, message)
    bench.restart_operator(reveal=0.5)
    with pytest.raises(
        RunError, match=r"void, so nobody pays: no bid was opened by .*clinic in 0\.5 seconds"
    ):
        bench.settle()
    assert nobody_pays(bench, NAMES[:2])
    bench.send = send
    assert nobody_pays(bench, ["clinic"])


def test_a_node_that_cannot_open_its_commitment_voids_the_market(bench):
    send, out = bench.send, bench.nodes["clinic"].out

    def forgetful(name, message):
        if name == "clinic" and bench.store.state.commitments:
            for sealed in out.glob("bid-*.json"):
                sealed.unlink()
        return send(name, message)

    bench.send = forgetful
    with pytest.raises(RunError, match="void, so nobody pays: clinic did not open its bid"):
        bench.settle()
    assert nobody_pays(bench)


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
