"""The deployed engine without its wire: real desks and couriers in one process, to stage faults with."""

import threading
import time
from contextlib import ExitStack
from dataclasses import replace

from alphatune.api import membership
from alphatune.api.publishing import publish
from alphatune.coordinator import phases
from alphatune.coordinator.sitting import convene
from alphatune.engines.flare.federation import Deadlines, FlareFederation
from alphatune.errors import AlphatuneError
from alphatune.member import signing
from alphatune.member.plugins import Plugins
from alphatune.member.workshop import Workshop
from alphatune.records.journal import open_journal
from alphatune.records.witness import Charter, Pin
from tests.flare.processes import PATIENCE

_TORCH = threading.Lock()
"""Torch's seed and thread count belong to the process, so only one member computes at a time."""


class _Stopped(Exception):
    pass


class Node(ExitStack):
    def __init__(self, pin, seat, signer, out):
        super().__init__()
        self.out, self.said, self.error, self._stop = out, [], None, threading.Event()
        with _TORCH:
            self.desk, self.books = self.enter_context(
                membership.open_desk(pin, seat, signer, out, out, self.said.append)
            )
        handle = self.desk._handle

        def one_at_a_time(packed):
            with _TORCH:
                return handle(packed)

        self.desk._handle = one_at_a_time
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()
        self.callback(self.thread.join)
        self.callback(self._stop.set)

    def _serve(self):
        def watch():
            if self._stop.is_set():
                raise _Stopped

        try:
            self.desk.serve(watch)
        except _Stopped:
            pass
        except AlphatuneError as error:
            self.error = error


class Bench(ExitStack):
    def __init__(self, scenario):
        super().__init__()
        self.scenario, self.market, self.run = scenario, scenario.market(), scenario.folder / "run"
        self.signers, self.nodes = {}, {}
        for name in scenario.names:
            signing.create_key(scenario.home(name) / "key")
            self.signers[name] = signing.read_key(scenario.home(name) / "key")
        self.charter = Charter(
            terms=self.market.terms, keys={n: s.public_key for n, s in self.signers.items()}
        )
        self.journal = self.enter_context(open_journal(self.run))
        for name in scenario.names:
            self.start(name)
            membership.bid(self.nodes[name].out, scenario.bids[name])
        self.restart_operator()

    def start(self, name, charter=None, out="out"):
        pin, folder = Pin(member=name, charter=charter or self.charter), self.scenario.home(name) / out
        self.nodes[name] = self.enter_context(Node(pin, self.market._seats[name], self.signers[name], folder))
        return self.nodes[name]

    def stop(self, name):
        self.nodes.pop(name).close()

    def dial(self, name, message):
        node = self.nodes.get(name)
        return node.desk.receive(message) if node and node.thread.is_alive() else None

    def watch(self, awaited):
        """Like `dial`, this is for a test to replace."""

    def restart_operator(self, reply=600, reveal=600):
        limit = time.monotonic() + PATIENCE

        def watch(awaited):
            assert time.monotonic() < limit, awaited
            self.watch(awaited)

        self.federation = FlareFederation(
            self.charter, self.journal, lambda *call: self.dial(*call), Deadlines(reply, reveal), watch
        )

    def convene(self):
        architect = Workshop(self.market.terms, Plugins(self.run)).blueprint
        return replace(convene(self.market.terms, self.federation, architect), keys=self.charter.keys)

    def appraise(self):
        sitting = self.convene()
        phases.appraise(sitting, self.journal, lambda *_: None)
        return sitting

    def trade(self, sitting):
        phases.trade(sitting, self.journal, lambda *_: None)
        publish(self.run, self.journal.books)

    def settle(self):
        self.trade(self.appraise())

    def hand_over(self, members):
        assert sorted(self.federation.hand_over(members, {}, None)) == sorted(members)
