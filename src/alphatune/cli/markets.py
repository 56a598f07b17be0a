"""The commands that check or run a market."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import alphatune
from alphatune.cli.options import Appraisal, Bids, MarketFile, Out, Settings, Workers, parse_bids, read_market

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
    appraisal: Appraisal = None,
    settings: Settings = None,
    workers: Workers = None,
) -> None:
    """Appraise, take bids, tune and settle."""
    checked = read_market(market, settings)
    show_result(alphatune.run(checked, out, parse_bids(bids), appraisal, progress=True, workers=workers), out)


def sweep(
    market: MarketFile,
    out: Out,
    member: Annotated[str, Option(metavar="NAME", help="Whose bid varies.")],
    amounts: Annotated[list[str], Option("--amount", metavar="AMOUNT", help="A bid to try; give several.")],
    appraisal: Appraisal = None,
    settings: Settings = None,
    workers: Workers = None,
) -> None:
    """Show what each of one member's bids would buy and cost, on a single appraisal."""
    checked = read_market(market, settings)
    from alphatune.api.market import continued_in
    from alphatune.report import terminal

    checked = continued_in(checked, appraisal or out / "appraisal")
    points = alphatune.sweep(checked, out, member, amounts, appraisal, progress=True, workers=workers)
    terminal.show_sweep(checked.terms, member, points)
    print(f"\nThe plots are in {out / 'sweep.html'}")


def show_result(result: "Result", out: Path) -> None:
    from alphatune.api.result import state_of
    from alphatune.report import terminal

    terminal.show_result(state_of(result), result)
    print(f"\nThe operator's report is {out / 'report.html'}, and links to each member's statement.")
