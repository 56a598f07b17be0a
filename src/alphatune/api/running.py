"""Checking, appraising and running a market on this machine."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from alphatune.api.market import Market, StrPath
from alphatune.api.publishing import publish, publish_previews, publish_sweep
from alphatune.api.result import Preview, Result, preview_of, result_of, sweep_points
from alphatune.coordinator import loop
from alphatune.coordinator.context import RunContext, agree_schema
from alphatune.coordinator.plan import Plan, plan
from alphatune.errors import InputError
from alphatune.records import files
from alphatune.records.store import RunStore, is_run_directory, open_store, read_state
from alphatune.records.verification import check_model
from alphatune.report.display import Display
from alphatune.report.sweep_point import SweepPoint
from alphatune.terms.difference import differences

if TYPE_CHECKING:
    from alphatune.engines.local import LocalFederation

Amount = str | int | Decimal

_INTENT = ".intent.json"


def check(market: Market) -> Plan:
    """Read all the data, agree the schema and try the model. Raises `InputError` with every problem."""
    with _open_local(market, workers=1) as table:
        return plan(table.context)


def appraise(market: Market, out: StrPath, *, progress: bool = False, workers: int | None = None) -> Preview:
    """Measure who helps whom and write each member's preview, before anyone bids."""
    with _open_local(market, workers) as table, Display(progress) as display:
        return _appraise(table, Path(out), display)


def run(
    market: Market,
    out: StrPath,
    bids: Mapping[str, Amount] | None = None,
    appraisal: StrPath | None = None,
    *,
    progress: bool = False,
    workers: int | None = None,
) -> Result:
    """Run the market into the directory `out`, or continue it there.

    `bids` replace the market's own. `appraisal` is the directory of an earlier appraisal or run to reuse.
    With `progress`, the plan and progress bars go to standard error. `workers` is the number of processes
    that members' files are shared out among; by default it follows the cores, and it changes no result.
    """
    placed = market._bids(bids)
    with _open_local(market, workers) as table, Display(progress) as display:
        return _run(table, Path(out), placed, None if appraisal is None else Path(appraisal), display)


def sweep(
    market: Market,
    out: StrPath,
    member: str,
    amounts: Sequence[Amount],
    appraisal: StrPath | None = None,
    *,
    progress: bool = False,
    workers: int | None = None,
) -> list[SweepPoint]:
    """Run each of one member's bids over a single appraisal. The others bid as the market says."""
    if not amounts:
        raise InputError("a sweep needs at least one amount")
    placed = {bids[member]: bids for bids in (market._bids({member: amount}) for amount in amounts)}
    folder = Path(out)
    if is_run_directory(folder) or folder.is_file():
        raise InputError(f"{folder} is a run directory or a file; a sweep needs a directory of its own")
    source = folder / "appraisal" if appraisal is None else Path(appraisal)
    with _open_local(market, workers) as table, Display(progress) as display:
        if appraisal is None:
            _appraise(table, source, display)
        results = [
            _run(table, folder / f"bid-{amount}", placed[amount], source, display)
            for amount in sorted(placed, key=Decimal)
        ]
    points = sweep_points(member, results)
    publish_sweep(folder, market.terms, member, points)
    return points


@dataclass(frozen=True)
class _LocalRun:
    """A market's members, seated on this machine with their data read."""

    market: Market
    local: "LocalFederation"
    context: RunContext

    def turn_to(self, folder: Path, bids: Mapping[str, str]) -> RunContext:
        self.local.folder, self.local.bids = folder.absolute(), bids
        return self.context


@contextmanager
def _open_local(market: Market, workers: int | None) -> Iterator[_LocalRun]:
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; give 1 or more, or leave it out")
    from alphatune.engines.local import LocalFederation, open_members
    from alphatune.engines.pool import Pool
    from alphatune.member.learning.builder import ModelBuilder
    from alphatune.terms.plugins import Plugins

    builder = ModelBuilder(market.terms, Plugins(market._folder, market._code))
    # Agreeing writes nothing, so the members need no directory yet.
    local = LocalFederation(open_members(market._configs, builder), Path())
    context = agree_schema(market.terms, local, builder.spec)
    with Pool(local, context, market._configs, builder.plugins, workers) as pool:
        yield _LocalRun(market, local, replace(context, federation=pool))


def _appraise(table: _LocalRun, folder: Path, display: Display) -> Preview:
    context = table.turn_to(folder, {})
    with open_store(folder) as store:
        loop.require_match(context, store.state, str(folder), whole_terms=True)
        display.plan(plan(context), ("appraisal", "solo"))
        loop.appraise(context, store, display.advance)
        publish_previews(folder, store.state)
        return preview_of(folder, store.state)


def _run(
    table: _LocalRun, folder: Path, bids: dict[str, str], source: Path | None, display: Display
) -> Result:
    context = table.turn_to(folder, bids)
    lines = _reusable_lines(context, source) if source else 0
    with open_store(folder) as store:
        state = store.state
        loop.require_match(context, state, str(folder), whole_terms=bool(state.market))
        _hold_to_intent(store, context, bids)
        display.plan(
            plan(context), ("tuning",) if source or state.appraised else ("appraisal", "solo", "tuning")
        )
        if source and not state.head.lines:
            _copy_solo_models(source, folder)
            store.adopt_appraisal(source, lines)
        loop.appraise(context, store, display.advance)
        loop.trade(context, store, display.advance)
        publish(folder, state)
        return result_of(folder, state, table.market)


def _reusable_lines(context: RunContext, source: Path) -> int:
    state = read_state(source)
    if not state.appraised:
        raise InputError(f"the appraisal in {source} is not finished; run `alphatune appraise` into it again")
    loop.require_match(context, state, f"the appraisal in {source}", whole_terms=False)
    for name in (files.FEDAVG, files.SCHEMA):
        if not (source / name).is_file():
            raise InputError(f"the appraisal in {source} has lost its {name}")
    check_model(files.FEDAVG, (source / files.FEDAVG).read_bytes(), state)
    return state.appraised_at.lines


def _copy_solo_models(source: Path, folder: Path) -> None:
    for model in source.glob(f"{files.MEMBERS}/*/solo-*.safetensors"):
        copy = folder / model.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model, copy)


def _hold_to_intent(store: RunStore, context: RunContext, bids: dict[str, str]) -> None:
    """Bids reach the ledger only after the appraisal, and a run must not change course before that either."""
    state, path = store.state, store.folder / _INTENT
    now = {"format": 1, **context.terms.model_dump(mode="json"), "bids": bids}
    if state.bids:
        changes = list(differences({"bids": state.written_bids}, {"bids": bids}))
    elif state.head.lines and path.exists():
        changes = list(differences(json.loads(path.read_bytes()), now))
    else:
        files.write_atomically(path, json.dumps(now))
        return
    if changes:
        raise InputError(
            *(f"{store.folder} was started with {key} = {old}, not {new}" for key, old, new in changes),
            f"choose another directory; --appraisal {store.folder} reuses its appraisal, if finished",
        )
