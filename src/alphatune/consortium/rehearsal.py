"""A deployed market on one machine: this process is the operator, and each member's node is another."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

from alphatune import interrupts
from alphatune.api.local_run import open_local
from alphatune.api.market import Changes, Market, continued_in, resolved
from alphatune.consortium import operating, status
from alphatune.consortium.contracts import require_portable
from alphatune.consortium.federation import Deadlines
from alphatune.consortium.rehearsed_engines import ENGINES
from alphatune.coordinator.context import require_match
from alphatune.engines.child_process import child_process, free_port, last_line
from alphatune.enrolment import authority, documents, joining, keys, kits
from alphatune.errors import InputError, RunError
from alphatune.member import bidding
from alphatune.records import files
from alphatune.records.member_log import Contract
from alphatune.records.state import LedgerState
from alphatune.records.store import open_store, read_state
from alphatune.terms.offer import Offer

_DEADLINES = Deadlines(reply=600)
_EXIT_SECONDS = 60
_LOG = "node.log"


def rehearse(
    market: Market,
    file: Path,
    settings: Sequence[str],
    changes: Sequence[Changes],
    out: Path,
    engine: str,
    undecided: Mapping[str, Callable[[], None]],
) -> LedgerState:
    """`market` is `file` with `settings`, which each node reads for itself.

    `changes` are the bids, the limits and the asks that replace the market's own. The members in
    `undecided` make their offers themselves, and each one's function is called once its node has the terms.
    """
    ENGINES[engine].require_installed()
    market = continued_in(market, out)
    placed, out = resolved(market).offers(*changes), out.absolute()
    homes = {name: files.home_of(out, name) for name in market.terms.members}
    placed, unannounced = {name: placed[name] for name in homes if name not in undecided}, dict(undecided)

    def announce() -> None:
        for name in [name for name in unannounced if (homes[name] / files.PINNED).exists()]:
            unannounced.pop(name)()

    if not (keys := _prepare(market, placed, out, homes)):
        announce()
        return read_state(out)
    with interrupts.temporary_folder("alphatune-") as scratch, ExitStack() as stack:
        operator, nodes = scratch / "operator", {}
        root = authority.create(operator, "localhost", free_port())
        setup = stack.enter_context(ENGINES[engine].set_up(operator, list(homes), out))
        options = [f"--set={setting}" for setting in (*settings, *map(_key_setting, keys.items()))]
        for name, home in homes.items():
            if status.is_told(out, name):
                continue
            folder = _enrol(operator, root, name, home)
            command = ["member", "run", str(folder), str(file.absolute()), f"--out={home}", *options]
            node = _node([*command, "--no-console", *setup.node_options[name]], home)
            nodes[name] = stack.enter_context(node)

        def watch(awaited: object) -> None:
            setup.require_alive()
            _require_alive(nodes, homes)
            announce()

        kit, contract = kits.inspect(operator, "server"), Contract(terms=market.terms, keys=keys)
        try:
            state = operating.operate(
                kit,
                contract,
                resolved(market).plugins.folder,
                out,
                _DEADLINES,
                watch,
                carriers=[setup.carrier],
            )
        except RunError as error:
            raise RunError(f"{error}. Each node's output is in {out / files.MEMBERS}/*/{_LOG}") from error
        for node in nodes.values():
            node.wait(_EXIT_SECONDS)
        _require_alive(nodes, homes)
    for home in homes.values():
        (home / kits.SIGNING_KEY).unlink()
    return state


def _prepare(
    market: Market, offers: Mapping[str, Offer], out: Path, homes: Mapping[str, Path]
) -> dict[str, str]:
    """Refuse bad input before any process starts, and give each member its bid and its signing key.

    The keys stay in the run directory until the market settles, so that a rehearsal can be continued.
    Returns the public keys, or none if the rehearsal is already over.
    """
    with open_local(market, 1, out) as local:
        context = local.context
    require_portable(context.spec)
    with open_store(out) as store:
        state = store.state
        if state.head.lines and not state.keys:
            raise InputError(f"{out} holds a run made on one machine; a rehearsal needs its own directory")
        require_match(replace(context, keys=state.keys), state, str(out), whole_terms=True)
        for name, home in homes.items():
            with open_store(home):
                if name in offers:
                    bidding.place(offers[name], home)
            if not state.head.lines and not (home / kits.SIGNING_KEY).exists():
                keys.create_signing_key(home / kits.SIGNING_KEY)
    if state.settled and not all((home / kits.SIGNING_KEY).exists() for home in homes.values()):
        return {}
    return {name: keys.read_signing_key(home / kits.SIGNING_KEY).public_key for name, home in homes.items()}


def _enrol(operator: Path, root: str, name: str, home: Path) -> Path:
    folder = operator.with_name(kits.site(name))
    joining.request(folder, name)
    (folder / kits.SIGNING_KEY).write_bytes((home / kits.SIGNING_KEY).read_bytes())
    authority.approve(operator, documents.read_request(folder / joining.REQUEST))
    joining.join_by_root(folder, operator / authority.PUBLISHED, root)
    return folder


def _key_setting(member: tuple[str, str]) -> str:
    # Escaped, since a setting is cut at its first equals sign.
    quoted = json.dumps(member[0], ensure_ascii=False).replace("=", "\\u003d")
    return f'members.{quoted}.key="{member[1]}"'


def _node(command: Sequence[str], home: Path) -> AbstractContextManager["subprocess.Popen[bytes]"]:
    variables = os.environ | {"no_proxy": "localhost"}
    return child_process([sys.executable, "-m", "alphatune", *command], home / _LOG, variables)


def _require_alive(nodes: Mapping[str, "subprocess.Popen[bytes]"], homes: Mapping[str, Path]) -> None:
    for name, node in nodes.items():
        if node.poll():
            last = last_line(homes[name] / _LOG)
            raise RunError(f"the node of {name} stopped with status {node.returncode}: {last}")
