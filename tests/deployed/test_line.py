"""What an unreliable line, or a node in the wrong place, does to a market."""

import json
import threading
from collections import Counter

import pytest

from alphatune.errors import InputError, RunError
from alphatune.protocol import federation
from tests.deployed.bench import Bench
from tests.deployed.processes import wait_until
from tests.deployed.scenario import LEAN, NAMES, Scenario
from tests.markets import outcome


def scenario(folder):
    return Scenario(folder, rounds=2, model='model = "linear"', more=LEAN)


@pytest.fixture
def bench(tmp_path):
    with Bench(scenario(tmp_path)) as opened:
        yield opened


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return scenario(tmp_path_factory.mktemp("plain")).plain_outcome()


def has_receipt(answer):
    return bool(answer and json.loads(answer[0])["receipt"])


def test_replies_that_arrive_in_reverse_order_give_the_same_result(bench, plain):
    send, arrivals, turn = bench.send, [], threading.Condition()

    def in_reverse(name, message):
        if has_receipt(answer := send(name, message)):
            later = NAMES[NAMES.index(name) + 1 :]
            with turn:
                turn.wait_for(lambda: all(arrivals.count(n) > arrivals.count(name) for n in later))
                arrivals.append(name)
                turn.notify_all()
        return answer

    bench.send = in_reverse
    bench.settle()
    assert arrivals[-3:] == list(reversed(NAMES))
    assert outcome(bench.run) == plain


def test_a_request_that_arrives_twice_is_worked_on_once_and_its_reply_counts_once(bench, plain):
    send = bench.send
    bench.send = lambda name, message: [send(name, message), send(name, message)][1]
    bench.settle()
    assert outcome(bench.run) == plain
    sent = map(json.loads, (bench.nodes["clinic"].out / "sent.jsonl").read_text().splitlines())
    assert Counter(line["request"] for line in sent)["assess"] == 2


def test_a_reply_from_an_earlier_round_is_refused(bench):
    send, earlier = bench.send, []

    def replaying(name, message):
        if has_receipt(answer := send(name, message)) and name == "clinic":
            if bench.store.state.round == 2:
                return earlier[-1]
            earlier.append(answer)
        return answer

    bench.send = replaying
    with pytest.raises(RunError, match="the reply of clinic was refused: it is signed for another request"):
        bench.appraise()
    assert len(bench.store.state.appraisal_rounds) == 1


def test_the_market_waits_for_members_that_are_away_and_they_may_return_in_any_order(bench, plain):
    context = bench.appraise()
    for name in NAMES[1:]:
        bench.stop(name)

    def watch(awaited):
        if awaited == dict.fromkeys(NAMES[1:], "away") and NAMES[2] not in bench.nodes:
            bench.start(NAMES[2])
        elif awaited == {NAMES[1]: "away"} and NAMES[1] not in bench.nodes:
            bench.start(NAMES[1])

    bench.watch = watch
    bench.trade(context)
    assert outcome(bench.run) == plain


def test_a_member_that_passes_the_deadline_is_named_and_its_late_reply_counts(bench, plain):
    send, named = bench.send, threading.Event()

    def slow(name, message):
        if name == "clinic" and bench.store.state.round == 2:
            named.wait()
        return send(name, message)

    bench.restart_operator(reply=0.1)
    bench.send = slow
    bench.watch = lambda awaited: (
        bench.store.state.round == 2 and awaited == {"clinic": "late"} and named.set()
    )
    bench.settle()
    assert outcome(bench.run) == plain


def test_a_node_that_answers_under_another_members_name_is_refused(bench):
    bench.nodes["clinic"], bench.nodes[NAMES[0]] = bench.nodes[NAMES[0]], bench.nodes["clinic"]
    with pytest.raises(InputError, match=r"the node that answers as .* does not hold this key"):
        bench.agree_schema()


def test_of_two_nodes_with_one_name_the_later_is_stopped(bench, plain):
    first, second = bench.nodes["clinic"], bench.start("clinic", out="second")
    send, turns = bench.send, iter([first, second, first, second])

    def either(name, message):
        return next(turns, first).endpoint.receive(message) if name == "clinic" else send(name, message)

    bench.send = either
    bench.settle()
    wait_until(lambda: second.error)
    assert str(second.error) == "another node is already answering as clinic"
    assert outcome(bench.run) == plain


def test_tasks_that_do_not_fit_one_batch_give_the_same_result(bench, plain, monkeypatch):
    monkeypatch.setattr(federation, "BATCH_BYTES", 1)
    bench.settle()
    assert outcome(bench.run) == plain
