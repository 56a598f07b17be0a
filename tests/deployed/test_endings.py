"""Withdrawing from a market, handing over its results, and the directories that it leaves behind."""

import re

import pytest

import alphatune
from alphatune.consortium import decisions, membership
from alphatune.coordinator import loop
from alphatune.errors import InputError
from alphatune.records import files, member_log
from alphatune.records.member_log import Contract
from tests.deployed.bench import Bench
from tests.deployed.processes import wait_until
from tests.deployed.scenario import LEAN, NAMES, Scenario


class Interrupted(Exception):
    pass


def test_a_member_that_withdraws_can_leave_at_once_and_the_rest_settle_even_after_a_restart(tmp_path):
    scenario = Scenario(tmp_path, rounds=2, more=LEAN)
    with Bench(scenario, undecided=(NAMES[1], "clinic")) as bench:
        leaver = bench.nodes["clinic"]
        decisions.withdraw(leaver.out)

        def until_it_has_left(awaited):
            if not leaver.thread.is_alive():
                raise Interrupted

        bench.watch = until_it_has_left
        with pytest.raises(Interrupted):
            bench.settle()
        assert leaver.error is None and bench.store.state.commitments == {}
        bench.stop("clinic")
        bench.watch = lambda awaited: None
        bench.restart_operator()
        assert bench.federation.withdrawn == ("clinic",)
        decisions.offer(bench.nodes[NAMES[1]].out, "7")
        bench.settle()
        state = bench.store.state
        assert state.settled and state.withdrawn == ("clinic",) and "clinic" not in state.cleared.took_part
        named = set()
        bench.watch = named.update
        assert sorted(bench.federation.hand_over(dict.fromkeys(NAMES) | {"clinic": 0.3})) == sorted(NAMES[:2])
        assert "clinic" not in named
        payments = alphatune.verify(bench.run).payments
        assert payments["clinic"] == 0
        returned = bench.start("clinic")
        bench.hand_over(["clinic"])
        assert alphatune.verify(returned.out).payments == payments
        assert (returned.out / files.STATEMENT).is_file() and not (returned.out / files.MODEL).exists()
        assert [sent.request for sent in member_log.read_log(returned.out)][-1] == "commit"


def test_a_bid_and_a_withdrawal_exclude_each_other(tmp_path):
    with Bench(Scenario(tmp_path, rounds=1), undecided=["clinic"]) as bench:
        decisions.withdraw(bench.nodes["clinic"].out)
        with pytest.raises(InputError, match="records a withdrawal"):
            decisions.offer(bench.nodes["clinic"].out, "5")
        with pytest.raises(InputError, match="an offer cannot be taken back"):
            decisions.withdraw(bench.nodes[NAMES[0]].out)


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    with Bench(Scenario(tmp_path_factory.mktemp("settled"), rounds=1, more=LEAN)) as bench:
        bench.settle()
        bench.hand_over(NAMES)
        for name in NAMES:
            wait_until(lambda name=name: not bench.nodes[name].thread.is_alive())
        yield bench


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"torn")])
def test_a_model_that_a_member_has_lost_is_sent_again_and_no_other(settled, lose):
    out = settled.nodes["clinic"].out
    settled.stop("clinic")
    lose(out / files.MODEL)
    kept = (out / files.FEDAVG).stat().st_ino
    settled.start("clinic")
    settled.restart_operator()
    assert list(settled.federation.hand_over({"clinic": None, NAMES[0]: 0.1})) == ["clinic"]
    assert (out / files.MODEL).read_bytes() == (settled.run / files.MODEL).read_bytes()
    assert (out / files.FEDAVG).stat().st_ino == kept


def test_the_directory_of_a_settled_market_is_refused_for_the_next_by_name(settled):
    name, out = NAMES[1], settled.nodes[NAMES[1]].out
    named = rf"holds the market .*has settled with the final hash {settled.store.state.head.digest[:16]}"
    settled.stop(name)
    other = Contract(terms=settled.market.replace({"seed": 1}).terms, keys=settled.contract.keys)
    (out / membership._DISMISSED).touch()
    for attempt in (
        lambda: decisions.offer(out, "7.01"),
        lambda: decisions.withdraw(out),
        lambda: settled.start(name, other),
        lambda: settled.start(name),
    ):
        with pytest.raises(InputError, match=named):
            attempt()


def test_a_bid_for_a_void_market_is_refused(tmp_path):
    with Bench(Scenario(tmp_path, rounds=1), undecided=["clinic"]) as bench:
        bench.appraise()
        loop.void(bench.store, "called off")
        bench.hand_over(["clinic"])
        with pytest.raises(InputError, match=re.compile("holds the market .* which is void")):
            decisions.offer(bench.nodes["clinic"].out, "5")
