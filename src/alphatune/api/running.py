"""Checking, appraising and running a market on this machine."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import get_args

from alphatune.api.local_run import open_agreed, open_local, refuse_sweep
from alphatune.api.market import Market, continued_in, resolved
from alphatune.api.result import Preview, Result, sweep_points
from alphatune.coordinator.plan import Plan, plan
from alphatune.coordinator.steps import Progress
from alphatune.errors import InputError
from alphatune.market_file.offers import parse_amount
from alphatune.records.store import is_run_directory
from alphatune.report.display import Display
from alphatune.report.publishing import publish_sweep
from alphatune.report.sweeps import SweepPoint, Varied
from alphatune.terms.offer import Offer
from alphatune.terms.values import StrPath

Amount = str | int | Decimal


def check(market: Market) -> Plan:
    """Read all the data, agree the schema and try the model. Raises `InputError` with every problem."""
    with open_agreed(market, workers=None) as local:
        return plan(local.context)


def appraise(
    market: Market, out: StrPath, *, progress: bool | Progress = False, workers: int | None = None
) -> Preview:
    """Measure who helps whom and write each member's preview, before anyone bids."""
    with open_local(continued_in(market, out), workers, Path(out)) as local, Display(progress) as display:
        return local.appraise(Path(out), display)


def run(
    market: Market,
    out: StrPath,
    bids: Mapping[str, Amount] | None = None,
    appraisal: StrPath | None = None,
    *,
    limits: Mapping[str, Amount] | None = None,
    asks: Mapping[str, Amount] | None = None,
    progress: bool | Progress = False,
    workers: int | None = None,
) -> Result:
    """Run the market into the directory `out`, or continue it there.

    `bids` and `limits` replace the market's own, and `asks` lower the opening asks in the sealed offers.
    `appraisal` is the directory of an earlier appraisal or run to reuse.
    With `progress=True`, the plan and progress bars go to standard error. A function is instead called with
    the phase's name, how much of it is done, and how much there is. `workers` is the number of processes
    that members' files are shared out among; by default it follows the cores, and it changes no result.
    """
    market = continued_in(market, out, appraisal)
    placed, source = (
        resolved(market).offers(bids, limits, asks),
        None if appraisal is None else Path(appraisal),
    )
    with open_local(market, workers, Path(out), source) as local, Display(progress) as display:
        return local.run(Path(out), placed, source, display)


def sweep(
    market: Market,
    out: StrPath,
    member: str,
    amounts: Sequence[Amount],
    appraisal: StrPath | None = None,
    *,
    vary: Varied = "bid",
    progress: bool | Progress = False,
    workers: int | None = None,
) -> list[SweepPoint]:
    """Run each of one member's bids, limits or asks over a single appraisal. All else is as the market says.

    Each run is a trial: its ledger and its pages say that nothing is owed, and it has no payment files.
    """
    market = continued_in(market, appraisal or Path(out, "appraisal"))
    refuse_sweep(market.terms)
    if not amounts:
        raise InputError("a sweep needs at least one amount")
    market, placed = _trial_offers(market, member, amounts, vary)
    folder = Path(out)
    if is_run_directory(folder) or folder.is_file():
        raise InputError(f"{folder} is a run directory or a file; a sweep needs a directory of its own")
    source = folder / "appraisal" if appraisal is None else Path(appraisal)
    with open_local(market, workers, source) as local, Display(progress) as display:
        if appraisal is None:
            local.appraise(source, display)
        trial = replace(local, context=replace(local.context, is_trial=True))
        results = [
            trial.run(folder / f"{vary}-{amount}", placed[amount], source, display)
            for amount in sorted(placed, key=Decimal)
        ]
    points = sweep_points(member, results, vary)
    publish_sweep(folder, market.terms, member, points)
    return points


def _trial_offers(
    market: Market, member: str, amounts: Sequence[Amount], vary: Varied
) -> tuple[Market, dict[str, dict[str, Offer]]]:
    """Everyone's offers by the amount tried, and the market with an opening ask that allows them all.

    A limit covers the bid, so whichever of the two is not varied gives way where they would cross.
    """
    if vary not in get_args(Varied):
        raise InputError(f'a sweep varies the "bid", the "limit" or the "ask", not {vary!r}')
    resolved(market).offers({member: 0})  # It names the members if this is none of them.
    tried = [parse_amount(f"members.{member}.{vary}", amount, market.terms.rules) for amount in amounts]
    if vary == "ask":
        opening = max(*tried, market.terms.asks.get(member, "0"), key=Decimal)
        market = market.replace({f"members.{json.dumps(member)}.ask": opening})
    own, placed = resolved(market).offers()[member], {}
    for amount in tried:
        changes: dict[str, str] = {vary: amount}
        if vary == "limit":
            changes["bid"] = min(own.bid, amount, key=Decimal)
        elif vary == "bid" and own.limit:
            changes["limit"] = max(own.limit, amount, key=Decimal)
        placed[amount] = resolved(market).offers(**{f"{key}s": {member: changes[key]} for key in changes})
    return market, placed
