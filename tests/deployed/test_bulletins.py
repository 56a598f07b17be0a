"""A node learns from the operator who is awaited, and keeps that for its console."""

import threading

import pytest

from alphatune.consortium import node_status
from alphatune.consortium.bulletin import Bulletin, announcing
from alphatune.consortium.status import MarketStatus
from alphatune.errors import RunError
from tests.deployed.processes import wait_until


def status(members, **waiting_for):
    return MarketStatus(
        running=True,
        phase="commit",
        round=None,
        rounds=None,
        members=members,
        connected=members,
        waiting_for=waiting_for,
        withdrawn=("clinic",),
    )


def test_a_node_hears_of_each_change_while_another_is_frozen_and_keeps_why_it_stopped(bench):
    node, now, thaw = bench.nodes["clinic"], [status(("frozen", "clinic"), frozen="late")], threading.Event()

    def send(name, message):
        return thaw.wait() if name == "frozen" else bench.send(name, message)

    def awaited():
        return (bulletin := node_status.read(node.out).bulletin) and bulletin.waiting_for

    bench.callback(thaw.set)
    with pytest.raises(RunError), node.endpoint.reporter.running(), announcing(lambda: now[-1], send):
        wait_until(lambda: awaited() == {"frozen": "late"})
        now.append(status(("frozen", "clinic"), clinic="no-bid"))
        wait_until(lambda: awaited() == {"clinic": "no-bid"})
        assert node_status.is_running(node.out)
        raise RunError("the disk is full")
    assert not node_status.is_running(node.out)
    assert node_status.read(node.out).stopped_by == "the disk is full"


def test_a_bulletin_is_short_names_those_who_hold_the_market_up_first_and_tells_of_no_withdrawal():
    names = tuple(f"m{number}" for number in range(300))
    bulletin = Bulletin.of(status(names, **dict.fromkeys(names, "working") | {"m299": "away"}))
    assert (next(iter(bulletin.waiting_for)), len(bulletin.waiting_for), bulletin.awaited) == (
        "m299",
        25,
        300,
    )
    assert "clinic" not in bulletin.model_dump_json()


def test_nobody_is_shown_a_countdown_while_the_clocks_stand_still():
    where = {"phase": "tune", "round": 1, "rounds": 2, "members": ("a", "b"), "withdrawn": ()}
    paused = MarketStatus(
        running=True,
        waiting_for={"b": "away"},
        seconds_left={"b": 0},
        paused_until="a job is relaying",
        **where,
    )
    assert paused.attendance.endswith("The clocks stand still until a job is relaying.")
    assert Bulletin.of(paused).seconds_left == {}
