"""The operator's side of a deployed market. It starts FLARE's server, so it is for the command line only."""

import sys
from dataclasses import replace
from pathlib import Path

from alphatune.api.publishing import publish
from alphatune.coordinator import loop
from alphatune.coordinator.context import agree_schema, require_match
from alphatune.coordinator.plan import plan
from alphatune.deployment.contracts import require_unchanged
from alphatune.deployment.federation import Awaited, Deadlines, FlareFederation, Watch
from alphatune.engines.flare import kits
from alphatune.engines.flare.kits import Kit
from alphatune.errors import InputError, RunError
from alphatune.records import files, phases
from alphatune.records.clearing import custom_rule
from alphatune.records.member_log import Contract
from alphatune.records.state import LedgerState
from alphatune.records.store import RunStore, open_store, read_state
from alphatune.records.verification import check_model
from alphatune.report.display import Display
from alphatune.terms.plugins import Plugins

_DELIVERED = ".delivered"
_WHY = {"away": "not connected", "late": "past the deadline", "no-bid": "no bid yet"}


class ConnectionStatus:
    """Says who is connected and who is awaited, whenever that changes."""

    def __init__(self, members: tuple[str, ...]) -> None:
        self._members = members
        self._awaited: Awaited = {}

    def __call__(self, awaited: Awaited) -> None:
        if awaited == self._awaited:
            return
        self._awaited = awaited
        here = [name for name in self._members if awaited.get(name) != "away"]
        line = f"{len(here)} of {len(self._members)} members connected."
        if awaited:
            line += f" Waiting for {', '.join(f'{name} ({_WHY[why]})' for name, why in awaited.items())}."
        # Progress bars take over sys.stderr, and keep what is written to it above them.
        print(line, file=sys.stderr)


def operate(
    kit: Kit, contract: Contract, code: Path, out: Path, deadlines: Deadlines, watch: Watch
) -> LedgerState:
    """Run the market, or continue it, until every member has the outcome.

    `code` is where the terms' own code is looked for.
    """
    plugins = Plugins(code)
    with open_store(out.absolute(), custom_rule(contract.terms, plugins)) as store:
        state = store.state
        _require_contract(state, contract, out)
        federation = _serve(kit, contract, store, deadlines, watch)
        if state.phase:
            _conduct(contract, plugins, store, federation)
        if state.settled:
            publish(store.folder, state)
        _hand_over(federation, store, None if state.settled else deadlines.reply)
        loop.require_not_void(state)
        return state


def void(consortium: Path, out: Path, reason: str, deadline: float) -> list[str]:
    """Record that nobody pays and tell the members. Returns those who could not be told in time."""
    kit, state = kits.inspect(consortium, "server"), read_state(out)
    if not state.keys:
        raise InputError(f"{out} does not hold a deployed market that has begun, so there is nothing to void")
    contract = Contract.of(state)
    with open_store(out.absolute()) as store:
        if store.state.settled:
            raise InputError(f"the market in {out} has settled, and a settlement is final")
        if not store.state.voided:
            loop.void(store, reason)
        watch = ConnectionStatus(contract.terms.members)
        _hand_over(_serve(kit, contract, store, Deadlines(deadline, deadline), watch), store, deadline)
        return _untold(store)


def _require_contract(state: LedgerState, contract: Contract, out: Path) -> None:
    if not state.head.lines:
        return
    if not state.keys:
        raise InputError(f"{out} holds a run made on one machine; a deployed market needs its own directory")
    require_unchanged(Contract.of(state), contract, out)


def _serve(
    kit: Kit, contract: Contract, store: RunStore, deadlines: Deadlines, watch: Watch
) -> FlareFederation:
    from alphatune.engines.flare import transport

    send = transport.listen(kit)
    print(f"Listening at {kit.address}.", file=sys.stderr)
    return FlareFederation(contract, store, send, deadlines, watch)


def _conduct(contract: Contract, plugins: Plugins, store: RunStore, federation: FlareFederation) -> None:
    from alphatune.member.learning.builder import ModelBuilder

    terms, state = contract.terms, store.state
    agreed = agree_schema(terms, federation, ModelBuilder(terms, plugins).spec, plugins, state.recorded)
    context = replace(agreed, keys=contract.keys)
    require_match(context, state, str(store.folder), whole_terms=True)
    with Display(True) as display:
        display.plan(plan(context), phases.between(state.phase))
        try:
            loop.run(context, store, display.advance)
        except RunError:
            if not store.state.voided:
                raise


def _hand_over(federation: FlareFederation, store: RunStore, patience: float | None) -> None:
    state, untold = store.state, _untold(store)
    for names in dict.fromkeys(map(state.model_files, untold)):
        models = {name: (store.folder / name).read_bytes() for name in names}
        for name, content in models.items():
            check_model(name, content, state)
        due = [member for member in untold if state.model_files(member) == names]
        for member in federation.hand_over(due, models, patience):
            files.write_atomically(_receipt(store, member), b"")


def _untold(store: RunStore) -> list[str]:
    return [name for name in store.state.terms.members if not _receipt(store, name).exists()]


def _receipt(store: RunStore, member: str) -> Path:
    return store.folder / _DELIVERED / files.slug(member)
