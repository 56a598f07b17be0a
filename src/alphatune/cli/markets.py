"""The commands that check or run a market."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import alphatune
from alphatune.cli.options import (
    Appraisal,
    Asks,
    Bids,
    Limits,
    MarketFile,
    Out,
    Settings,
    Workers,
    parse_offers,
    read_market,
)

if TYPE_CHECKING:
    from alphatune import Result


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write.")] = Path("alphatune-demo"),
    preset: Annotated[str, Option(metavar="recommended|paper", help="Which market to run.")] = "recommended",
) -> None:
    """Write a small market on handwritten digits, and run it into DIR/run."""
    show_result(alphatune.demo(folder, preset, progress=True), folder / "run")


def check(market: MarketFile, settings: Settings = None) -> None:
    """List every problem with a market and its data, or else show the plan and its cost."""
    checked = read_market(market, settings)
    from alphatune.report import terminal

    terminal.show_plan(alphatune.check(checked))


def appraise(market: MarketFile, out: Out, settings: Settings = None, workers: Workers = None) -> None:
    """Measure who helps whom, and write each member's preview before anyone bids."""
    checked = read_market(market, settings)
    from alphatune.api.result import state_of
    from alphatune.report import terminal

    terminal.show_preview(state_of(alphatune.appraise(checked, out, progress=True, workers=workers)))
    print(f"\nEach member's preview is in {out / 'previews'}")


def run(
    market: MarketFile,
    out: Out,
    bids: Bids = None,
    limits: Limits = None,
    asks: Asks = None,
    appraisal: Appraisal = None,
    settings: Settings = None,
    workers: Workers = None,
) -> None:
    """Appraise, take offers, tune and settle."""
    checked = read_market(market, settings)
    bid, limit, ask = parse_offers(bids, limits, asks)
    result = alphatune.run(
        checked, out, bid, appraisal, limits=limit, asks=ask, progress=True, workers=workers
    )
    show_result(result, out)


def sweep(
    market: MarketFile,
    out: Out,
    member: Annotated[str, Option(metavar="NAME", help="Whose offer varies.")],
    amounts: Annotated[list[str], Option("--amount", metavar="AMOUNT", help="One to try; give several.")],
    vary: Annotated[Literal["bid", "limit", "ask"], Option(help="Which amount of the offer.")] = "bid",
    appraisal: Appraisal = None,
    settings: Settings = None,
    workers: Workers = None,
) -> None:
    """Show what each of one member's bids, limits or asks would bring, on a single appraisal."""
    checked = read_market(market, settings)
    from alphatune.api.market import continued_in
    from alphatune.report import terminal

    checked = continued_in(checked, appraisal or out / "appraisal")
    points = alphatune.sweep(
        checked, out, member, amounts, appraisal, vary=vary, progress=True, workers=workers
    )
    terminal.show_sweep(checked.terms, member, points)
    print(f"\nThe plots are in {out / 'sweep.html'}")


def show_result(result: "Result", out: Path) -> None:
    from alphatune.api.result import state_of
    from alphatune.report import terminal

    terminal.show_result(state_of(result), result)
    print(f"\nThe operator's report is {out / 'report.html'}, and links to each member's statement.")
