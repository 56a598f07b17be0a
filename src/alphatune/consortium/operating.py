"""The operator's side of a deployed market. It starts a server, so it is for the command line only."""

import shlex
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from alphatune.consortium import status
from alphatune.consortium.bulletin import announcing
from alphatune.consortium.contracts import require_portable, require_unchanged
from alphatune.consortium.federation import Deadlines, NodeFederation, Watch
from alphatune.consortium.status import MarketStatus
from alphatune.coordinator import loop
from alphatune.coordinator.context import agree_schema, require_match
from alphatune.coordinator.plan import plan
from alphatune.engines.direct import DIRECT
from alphatune.engines.link.carrier import Carrier
from alphatune.engines.link.server import listening
from alphatune.enrolment import authority, kits
from alphatune.enrolment.kits import Kit
from alphatune.errors import InputError, RunError
from alphatune.records import phases
from alphatune.records.clearing import custom_rule
from alphatune.records.member_log import Contract
from alphatune.records.shared_models import read_model
from alphatune.records.state import LedgerState
from alphatune.records.store import RunStore, open_store, read_growing, require_continuable
from alphatune.report.display import Display
from alphatune.report.publishing import publish
from alphatune.terms.plugins import Plugins

_GRACE_SECONDS = 10.0
"""How long a market that had already ended listens for nodes that lack a file. Nodes dial more often."""


def operate(
    kit: Kit,
    contract: Contract,
    code: Path,
    out: Path,
    deadlines: Deadlines,
    watch: Watch = lambda awaited: None,
    resend: Collection[str] = (),
    carriers: Sequence[Carrier] = (DIRECT,),
) -> LedgerState:
    """Run the market, or continue it, until every member that is still in it has the outcome.

    `code` is where the terms' own code is looked for. The members in `resend` are waited for in any case.
    """
    plugins = Plugins(code)
    require_continuable(out)
    if strangers := set(resend) - set(contract.terms.members):
        raise InputError(f"--resend: {', '.join(sorted(strangers))} is not a member of this market")
    if revoked := [name for name in resend if authority.is_revoked(kit.folder.parent, name)]:
        raise InputError(f"--resend: {revoked[0]} is revoked, so its node cannot connect")
    with open_store(out.absolute(), custom_rule(contract.terms, plugins), contract.terms) as store:
        state = store.state
        _require_contract(kit, state, contract, out)
        with _serving(kit, carriers, contract, store, deadlines, watch) as federation:
            grace = 1.0 if state.phase else _GRACE_SECONDS
            if state.phase:
                _conduct(contract, plugins, store, federation)
            if state.settled:
                publish(store.folder, state)
            wait = state.terms.rules.grace_seconds if state.settled else deadlines.reply
            owed = dict.fromkeys(_untold(kit, store), wait) | dict.fromkeys(resend)
            _hand_over(federation, store, dict.fromkeys(state.terms.members, grace) | owed)
        for name in (*state.present, *state.absent):
            if not (status.is_told(store.folder, name) or authority.is_revoked(kit.folder.parent, name)):
                again = f"run this command again with --resend {shlex.quote(name)}"
                print(f"{name} has not had the outcome. When its node is back, {again}.", file=sys.stderr)
        loop.require_not_void(state)
        return state


def void(
    consortium: Path, out: Path, reason: str, deadline: float, carriers: Sequence[Carrier] = (DIRECT,)
) -> list[str]:
    """Record that nobody pays and tell the members. Returns those who could not be told in time."""
    kit = kits.inspect(consortium, "server")
    if not read_growing(out, 1).keys:
        raise InputError(f"{out} does not hold a deployed market that has begun, so there is nothing to void")
    with open_store(out.absolute()) as store:
        if store.state.settled:
            raise InputError(f"the market in {out} has settled, and a settlement is final")
        if not store.state.voided:
            loop.void(store, reason)
        contract, deadlines = Contract.of(store.state), Deadlines(deadline)
        with _serving(kit, carriers, contract, store, deadlines, lambda awaited: None) as federation:
            _hand_over(federation, store, dict.fromkeys(_untold(kit, store), deadline))
        return _untold(kit, store)


def _require_contract(kit: Kit, state: LedgerState, contract: Contract, out: Path) -> None:
    if state.head.lines and not state.keys:
        raise InputError(f"{out} holds a run made on one machine; a deployed market needs its own directory")
    if state.head.lines:
        require_unchanged(Contract.of(state), contract, out)
    elif revoked := [name for name in contract.keys if authority.is_revoked(kit.folder.parent, name)]:
        remedy = "remove its table from the market file"
        raise InputError(*(f"members.{name}: has been revoked, so {remedy}" for name in revoked))


@contextmanager
def _serving(
    kit: Kit,
    carriers: Sequence[Carrier],
    contract: Contract,
    store: RunStore,
    deadlines: Deadlines,
    watch: Watch,
) -> Iterator[NodeFederation]:
    members, is_revoked = contract.terms.members, partial(authority.is_revoked, kit.folder.parent)

    def current() -> MarketStatus:
        waiting = federation.waiting_for
        away = [name for name, why in waiting.items() if why == "away"]
        revoked = {name: "revoked" for name in away if is_revoked(name)}
        live = {
            "running": True,
            "connected": tuple(name for name in members if server.is_connected(name) and name not in away),
            "waiting_for": waiting | revoked,
            "withdrawn": federation.withdrawn,
            "seconds_left": status.in_whole_seconds(federation.seconds_left),
            "paused_until": federation.paused_until,
        }
        return MarketStatus.of(store.state, members).model_copy(update=live)

    with listening(kit, members, carriers, lambda line: print(line, file=sys.stderr)) as server:
        federation = NodeFederation(
            contract, store, server, deadlines, watch, server.is_connected, is_revoked, server.obstacle
        )
        with status.reporting(store.folder, current), announcing(current, server):
            yield federation


def _conduct(contract: Contract, plugins: Plugins, store: RunStore, federation: NodeFederation) -> None:
    from alphatune.learners.network.builder import ModelBuilder

    terms, state, builder = contract.terms, store.state, ModelBuilder(contract.terms, plugins)
    agreed = agree_schema(
        terms,
        federation,
        lambda schema: require_portable(builder.operator_spec(schema)),
        plugins,
        state.recorded,
        gone=federation.gone,
    )
    context = replace(agreed, keys=contract.keys)
    require_match(context, state, str(store.folder), whole_terms=True)
    with Display(True) as display:
        display.plan(plan(context), phases.between(state.phase))
        try:
            loop.run(context, store, display.advance)
        except RunError:
            if not store.state.voided:
                raise


def _hand_over(federation: NodeFederation, store: RunStore, patience: Mapping[str, float | None]) -> None:
    for name in {name for member in patience for name in store.state.model_files(member)}:
        read_model(store.folder, name, store.state)
    for member in federation.hand_over(patience):
        status.record_told(store.folder, member)


def _untold(kit: Kit, store: RunStore) -> list[str]:
    """The members that are owed the outcome. Nobody waits for one that has left or is revoked."""
    untold = (name for name in store.state.present if not status.is_told(store.folder, name))
    return [name for name in untold if not authority.is_revoked(kit.folder.parent, name)]
