"""Every engine, as a function that seats a scenario's members. To add one, write it and list it in ENGINES.

Each is a context manager that takes a scenario, and gives a federation, the open journal that it serves,
and the members' public keys if they sign.
"""

import json
import os
import tempfile
from contextlib import contextmanager
from multiprocessing.connection import Client

from alphatune.coordinator.sitting import convene
from alphatune.engines.flare.federation import Deadlines, FlareFederation
from alphatune.engines.local import LocalFederation, open_members
from alphatune.engines.pool import Pool
from alphatune.member.plugins import Plugins
from alphatune.member.workshop import Workshop
from alphatune.records.journal import open_journal
from alphatune.records.witness import Charter
from tests.flare.processes import Consortium, Namespace


@contextmanager
def local(scenario):
    market = scenario.market()
    members = open_members(market._seats, Workshop(market.terms, Plugins(scenario.folder)))
    with open_journal(scenario.folder / "run") as journal:
        yield LocalFederation(members, journal.folder), journal, {}


@contextmanager
def pool(scenario):
    market = scenario.market()
    with local(scenario) as (federation, journal, keys):
        workshop = Workshop(market.terms, Plugins(scenario.folder))
        sitting = convene(market.terms, federation, workshop.blueprint)
        with Pool(federation, sitting, market._seats, workshop.plugins, processes=2) as shared:
            assert list(shared.ask([])) == [] and len(shared._ready()) == 1
            yield shared, journal, keys


@contextmanager
def flare(scenario):
    """A real server and nodes. The coordinator is outside their namespace, so it calls through a relay."""
    with Namespace() as namespace, tempfile.TemporaryDirectory() as short:
        consortium, address = Consortium(namespace, scenario), f"{short}/relay"
        server = namespace.prop(consortium.office, "relay", "consortium", address)
        nodes = consortium.nodes()
        for name in scenario.names:
            (scenario.home(name) / "fail").symlink_to(f"{os.environ['TRIPWIRE']}/fail")
            consortium.bid(name)
        server.says("listening")

        def dial(member, message):
            with Client(address) as relay:
                relay.send_bytes(json.dumps([member, message[0]]).encode())
                relay.send_bytes(message[1])
                text, content = relay.recv_bytes().decode(), relay.recv_bytes()
            return (text, content) if text else None

        def watch(awaited):
            for process in (server, *nodes.values()):
                assert process.poll() is None, process.output

        charter = Charter(terms=scenario.market().terms, keys=consortium.keys)
        with open_journal(scenario.folder / "run") as journal:
            yield FlareFederation(charter, journal, dial, Deadlines(600, 600), watch), journal, charter.keys


ENGINES = [local, pool, flare]
