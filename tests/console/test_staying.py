"""When a node serves its console, and for how long."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from alphatune.cli.consoles import beside_node
from alphatune.console import address
from alphatune.console.serving import Console
from alphatune.coordinator import loop
from alphatune.errors import RunError
from alphatune.records import files
from alphatune.records.store import open_store
from tests.console.parties import LocalConsortium, Loopback
from tests.console.visits import Visitor
from tests.deployed.processes import wait_until
from tests.deployed.scenario import LEAN, Scenario
from tests.markets import command, market_file


def test_a_node_stays_at_the_end_only_if_its_console_was_opened_even_before_a_restart(tmp_path):
    scenario = Scenario(tmp_path, rounds=1, names=("a", "b"), model='model = "linear"', more=LEAN)
    with Loopback() as machine:
        consortium = LocalConsortium(machine, scenario)
        (attended := consortium.node("a")).says("Still dialling")
        visitor = Visitor(consortium.as_member("a", "console", "out").strip())
        wait_until(lambda: "Its last message was: Cannot reach the operator" in visitor.get().text)
        assert "Nothing has left this machine" in visitor.get("sent").text
        assert "Your data has been read" in visitor.get("data").text
        assert visitor.post("close").status == 303

        unattended, operator = consortium.node("b"), consortium.operator()
        wait_until((consortium.out("a") / files.PREVIEW).exists, operator)
        visitor.confirm("bid=100")
        wait_until(lambda: "The market is waiting for b." in visitor.get().text, operator)
        attended.stop()
        assert "Your node is not running" in consortium.as_member("a", "status", "out")
        attended = consortium.node("a")
        consortium.bid("b")
        operator.ends()
        assert "stays open" not in unattended.ends()

        attended.says("The console stays open")
        assert visitor.get("files/statement.html").status == 200 and attended.poll() is None
        assert "The console is closed" in visitor.post("close").text
        assert "The records verify" in attended.ends()


def test_a_console_that_may_idle_ends_once_no_page_asks(settled):
    with Console(settled) as console:
        assert Visitor(console.start()).get().status == 200 and address.read(settled).is_used
        (waiting := threading.Thread(target=console.stay, args=(0.1,), daemon=True)).start()
        wait_until(lambda: not waiting.is_alive())


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--console", "z"], 'there is no member "z"'),
        (["--console", "a", "--limit", "a=5"], "give it no --bid"),
    ],
)
def test_a_rehearsal_refuses_a_console_for_a_stranger_or_beside_an_offer(tmp_path, capsys, options, problem):
    status, _, said = command(capsys, "rehearse", market_file(tmp_path), "--out", tmp_path / "run", *options)
    assert status == 2 and problem in said and not (tmp_path / "run").exists()


def test_a_console_that_is_in_use_stays_to_show_why_the_market_is_void_and_the_node_still_fails(undecided):
    def close_once_possible():
        wait_until(lambda: "Close the console" in (text := visitor.get().text) and "no quorum" in text)
        visitor.post("close")

    with (
        pytest.raises(RunError, match="void"),
        ThreadPoolExecutor() as pool,
        beside_node(undecided, True) as start,
    ):
        start()
        visitor = Visitor(address.read(undecided).url)
        assert visitor.get().status == 200
        closing = pool.submit(close_once_possible)
        with open_store(undecided) as store:
            loop.void(store, "no quorum")
        loop.require_not_void(store.state)
    closing.result()


def test_a_node_goes_on_without_a_console_that_cannot_listen(undecided, monkeypatch, capsys):
    monkeypatch.setattr(address, "listen", mock.Mock(side_effect=OSError("there is no loopback")))
    with beside_node(undecided, True) as start:
        start()
    assert "the node goes on without it: there is no loopback" in capsys.readouterr().err
