"""The deployed engine without its wire: real endpoints and clients in one process, to stage faults with."""

import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

from alphatune.api.market import resolved
from alphatune.consortium import decisions, membership
from alphatune.consortium.federation import Deadlines, NodeFederation
from alphatune.coordinator import loop
from alphatune.coordinator.context import agree_schema
from alphatune.enrolment import keys
from alphatune.errors import AlphatuneError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.records import phases
from alphatune.records.member_log import Contract, PinnedContract
from alphatune.records.store import open_store
from alphatune.report.publishing import publish
from alphatune.terms.plugins import Plugins
from tests.deployed.processes import PATIENCE

_TORCH = threading.Lock()
"""Torch's seed and thread count belong to the process, so only one member computes at a time."""


class _Stopped(Exception):
    pass


class Node(ExitStack):
    def __init__(self, pinned, config, signer, out, kit):
        super().__init__()
        self.out, self.said, self.error, self._stop = out, [], None, threading.Event()
        with _TORCH:
            self.endpoint, self.member = self.enter_context(
                membership.open_endpoint(pinned, config, signer, out, out, self.said.append, kit)
            )
        self.state, handle = self.member.state, self.endpoint._handle

        def one_at_a_time(batch):
            with _TORCH:
                return handle(batch)

        self.endpoint._handle = one_at_a_time
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()
        self.callback(self.thread.join)
        self.callback(self.ask_to_stop)

    def ask_to_stop(self):
        self._stop.set()

    def _serve(self):
        def watch():
            if self._stop.is_set():
                raise _Stopped

        try:
            self.endpoint.serve(watch)
        except _Stopped:
            pass
        except AlphatuneError as error:
            self.error = error


class Bench(ExitStack):
    def __init__(self, scenario, undecided=(), kits=None):
        """Every member has bid, except the `undecided`. `kits` is a folder that markets share."""
        super().__init__()
        self.kit = kits.joinpath if kits else scenario.home
        self.scenario, self.market, self.run = scenario, scenario.market(), scenario.folder / "run"
        self.signers, self.nodes = {}, {}
        for name in scenario.names:
            keys.create_signing_key(scenario.home(name) / "key")
            self.signers[name] = keys.read_signing_key(scenario.home(name) / "key")
        self.contract = Contract(
            terms=self.market.terms, keys={n: s.public_key for n, s in self.signers.items()}
        )
        self.store = self.enter_context(open_store(self.run))
        for name in scenario.names:
            self.start(name)
            if name not in undecided:
                decisions.offer(self.nodes[name].out, scenario.bids[name])
        self.callback(lambda: [node.ask_to_stop() for node in self.nodes.values()])
        self.restart_operator()

    @classmethod
    def of(cls, market, bids, folder, **options):
        """A bench for a market that has no scenario of its own."""
        for name in bids:
            (folder / name).mkdir(parents=True)
        return cls(
            SimpleNamespace(
                folder=folder, names=list(bids), bids=bids, market=lambda: market, home=folder.joinpath
            ),
            **options,
        )

    def start(self, name, contract=None, out="out"):
        pinned, folder = (
            PinnedContract(member=name, contract=contract or self.contract),
            self.scenario.home(name) / out,
        )
        self.nodes[name] = self.enter_context(
            Node(pinned, resolved(self.market).configs[name], self.signers[name], folder, self.kit(name))
        )
        return self.nodes[name]

    def stop(self, name):
        self.nodes.pop(name).close()

    def send(self, name, message):
        node = self.nodes.get(name)
        return node.endpoint.receive(message) if node and node.thread.is_alive() else None

    def watch(self, awaited):
        """Like `send`, this is for a test to replace."""

    def restart_operator(self, reply=600, reveal=None):
        limit = time.monotonic() + PATIENCE

        def watch(awaited):
            assert time.monotonic() < limit, awaited
            self.watch(awaited)

        self.federation = NodeFederation(
            self.contract, self.store, lambda *call: self.send(*call), Deadlines(reply, reveal), watch
        )

    def agree_schema(self):
        build_model_spec = ModelBuilder(self.market.terms, Plugins(self.run)).spec
        return replace(
            agree_schema(
                self.market.terms,
                self.federation,
                build_model_spec,
                Plugins(self.run),
                self.store.state.recorded,
                gone=self.federation.gone,
            ),
            keys=self.contract.keys,
        )

    def appraise(self):
        context = self.agree_schema()
        loop.run(context, self.store, lambda *_: None, before=phases.OFFER)
        return context

    def trade(self, context):
        loop.run(context, self.store, lambda *_: None)
        publish(self.run, self.store.state)

    def settle(self):
        self.trade(self.appraise())

    def hand_over(self, members):
        assert sorted(self.federation.hand_over(dict.fromkeys(members))) == sorted(members)


def cut_off(bench, name, phase, t=0):
    """The member's link is down from that step on, until the set that is returned is cleared."""
    send, state, down, failed = bench.send, bench.store.state, set(), threading.Event()

    def link(member, message):
        if (state.phase, state.round) == (phase, t) and not failed.is_set():
            down.add(name)
            failed.set()
        return None if member in down else send(member, message)

    bench.send = link
    return down
