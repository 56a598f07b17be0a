"""Every engine, as a function that starts a scenario's members. To add one, write it and list it in ENGINES.

Each is a context manager that takes a scenario, and gives a federation, the open store that it serves,
and the members' public keys if they sign.
"""

import os
from contextlib import contextmanager

from alphatune.api.market import resolved
from alphatune.consortium.federation import Deadlines, NodeFederation
from alphatune.coordinator.context import agree_schema
from alphatune.engines.local import LocalFederation, open_members
from alphatune.engines.pool import Pool
from alphatune.learners.network.builder import ModelBuilder
from alphatune.records.member_log import Contract
from alphatune.records.store import open_store
from alphatune.terms.plugins import Plugins
from tests.deployed.flare_parties import FlareConsortium
from tests.deployed.processes import Consortium, Namespace
from tests.engines.workers import forking


@contextmanager
def local(scenario):
    market = scenario.market()
    members = open_members(resolved(market).configs, ModelBuilder(market.terms, Plugins(scenario.folder)))
    with open_store(scenario.folder / "run") as store:
        yield LocalFederation(members, store.folder, resolved(market).offers()), store, {}


@contextmanager
def pool(scenario):
    market = scenario.market()
    with local(scenario) as (federation, store, keys):
        builder = ModelBuilder(market.terms, Plugins(scenario.folder))
        context = agree_schema(market.terms, federation, builder.spec, builder.plugins)
        with forking(), Pool(federation, context, resolved(market).configs, builder.plugins, 2) as shared:
            yield shared, store, keys


@contextmanager
def direct(scenario):
    with Namespace() as namespace, linked(Consortium(namespace, scenario)) as engine:
        yield engine


@contextmanager
def flare(scenario):
    with Namespace() as namespace:
        (consortium := FlareConsortium(namespace, scenario)).start_flare()
        with linked(consortium) as engine:
            yield engine


@contextmanager
def linked(consortium):
    """A real server and nodes. The coordinator is outside their namespace, so it calls through a relay."""
    scenario, nodes = consortium.scenario, consortium.nodes()
    server = consortium.namespace.relay(consortium.office, options=consortium.options)
    for name in scenario.names:
        (scenario.home(name) / "fail").symlink_to(f"{os.environ['TRIPWIRE']}/fail")
        consortium.bid(name)

    def watch(awaited):
        for process in (server, *nodes.values()):
            assert process.poll() is None, process.output

    contract = Contract(terms=scenario.market().terms, keys=consortium.keys)
    with open_store(scenario.folder / "run") as store:
        yield (
            NodeFederation(contract, store, server.send, Deadlines(600, 600), watch),
            store,
            contract.keys,
        )


ENGINES = [local, pool, direct, flare]
