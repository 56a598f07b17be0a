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
from alphatune.coordinator import phases
from alphatune.coordinator.plan import plan
from alphatune.coordinator.sitting import Sitting, convene
from alphatune.errors import InputError
from alphatune.records import files
from alphatune.records.journal import Journal, is_run_directory, open_journal, read_books
from alphatune.records.plan import Plan
from alphatune.records.sweep import SweepPoint
from alphatune.records.verification import check_model
from alphatune.report.display import Display
from alphatune.terms.difference import differences

if TYPE_CHECKING:
    from alphatune.engines.local import LocalFederation

Amount = str | int | Decimal

_INTENT = ".intent.json"


def check(market: Market) -> Plan:
    """Read all the data, agree the schema and try the model. Raises `InputError` with every problem."""
    with _convene(market, workers=1) as table:
        return plan(table.sitting)


def appraise(market: Market, out: StrPath, *, progress: bool = False, workers: int | None = None) -> Preview:
    """Measure who helps whom and write each member's preview, before anyone bids."""
    with _convene(market, workers) as table, Display(progress) as display:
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
    with _convene(market, workers) as table, Display(progress) as display:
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
    with _convene(market, workers) as table, Display(progress) as display:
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
class _Table:
    """A market's members, seated on this machine with their data read."""

    market: Market
    local: "LocalFederation"
    sitting: Sitting

    def turn_to(self, folder: Path, bids: Mapping[str, str]) -> Sitting:
        self.local.folder = folder.absolute()
        for name, amount in bids.items():
            self.local.members[name].bid = amount
        return self.sitting


@contextmanager
def _convene(market: Market, workers: int | None) -> Iterator[_Table]:
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; give 1 or more, or leave it out")
    from alphatune.engines.local import LocalFederation, open_members
    from alphatune.engines.pool import Pool
    from alphatune.member.plugins import Plugins
    from alphatune.member.workshop import Workshop

    workshop = Workshop(market.terms, Plugins(market._folder, market._code))
    # Agreeing writes nothing, so the members need no directory yet.
    local = LocalFederation(open_members(market._seats, workshop), Path())
    sitting = convene(market.terms, local, workshop.blueprint)
    with Pool(local, sitting, market._seats, workshop.plugins, workers) as pool:
        yield _Table(market, local, replace(sitting, federation=pool))


def _appraise(table: _Table, folder: Path, display: Display) -> Preview:
    sitting = table.turn_to(folder, {})
    with open_journal(folder) as journal:
        phases.require_match(sitting, journal.books, str(folder), whole_terms=True)
        display.plan(plan(sitting), ("appraisal", "solo"))
        phases.appraise(sitting, journal, display.advance)
        publish_previews(folder, journal.books)
        return preview_of(folder, journal.books)


def _run(table: _Table, folder: Path, bids: dict[str, str], source: Path | None, display: Display) -> Result:
    sitting = table.turn_to(folder, bids)
    lines = _reusable_lines(sitting, source) if source else 0
    with open_journal(folder) as journal:
        books = journal.books
        phases.require_match(sitting, books, str(folder), whole_terms=bool(books.market))
        _hold_to_intent(journal, sitting, bids)
        display.plan(
            plan(sitting), ("tuning",) if source or books.appraised else ("appraisal", "solo", "tuning")
        )
        if source and not books.head.lines:
            _copy_solo_models(source, folder)
            journal.adopt_appraisal(source, lines)
        phases.appraise(sitting, journal, display.advance)
        phases.trade(sitting, journal, display.advance)
        publish(folder, books)
        return result_of(folder, books, table.market)


def _reusable_lines(sitting: Sitting, source: Path) -> int:
    books = read_books(source)
    if not books.appraised:
        raise InputError(f"the appraisal in {source} is not finished; run `alphatune appraise` into it again")
    phases.require_match(sitting, books, f"the appraisal in {source}", whole_terms=False)
    for name in (files.FEDAVG, files.SCHEMA):
        if not (source / name).is_file():
            raise InputError(f"the appraisal in {source} has lost its {name}")
    check_model(files.FEDAVG, (source / files.FEDAVG).read_bytes(), books)
    return books.appraised_at.lines


def _copy_solo_models(source: Path, folder: Path) -> None:
    for model in source.glob(f"{files.MEMBERS}/*/solo-*.safetensors"):
        copy = folder / model.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model, copy)


def _hold_to_intent(journal: Journal, sitting: Sitting, bids: dict[str, str]) -> None:
    """Bids reach the ledger only after the appraisal, and a run must not change course before that either."""
    books, path = journal.books, journal.folder / _INTENT
    now = {"format": 1, **sitting.terms.model_dump(mode="json"), "bids": bids}
    if books.bids:
        changes = list(differences({"bids": books.written_bids}, {"bids": bids}))
    elif books.head.lines and path.exists():
        changes = list(differences(json.loads(path.read_bytes()), now))
    else:
        files.write_atomically(path, json.dumps(now))
        return
    if changes:
        raise InputError(
            *(f"{journal.folder} was started with {key} = {old}, not {new}" for key, old, new in changes),
            f"choose another directory; --appraisal {journal.folder} reuses its appraisal, if finished",
        )
