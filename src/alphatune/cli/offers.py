"""The commands with which a member makes its offer or withdraws. At a terminal they ask before they act."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from alphatune.cli import options
from alphatune.cli.options import NodeOut
from alphatune.errors import InputError, RunError

if TYPE_CHECKING:
    from alphatune.report.tables import Section

Yes = Annotated[bool, Option("--yes", help="Do not ask for confirmation at a terminal.")]


def bid(
    out: NodeOut,
    amount: Annotated[
        str | None, Argument(metavar="[AMOUNT]", help="The bid, such as 1000.00, or 0 for none.")
    ] = None,
    limit: Annotated[
        str | None, Option(metavar="AMOUNT", help="The most to pay in all. By default it follows the bid.")
    ] = None,
    ask: Annotated[
        str | None, Option(metavar="AMOUNT", help="A lower ask than the one in the terms.")
    ] = None,
    only_try: Annotated[
        bool, Option("--try", help="Show what the offer would bring, and do not make it.")
    ] = False,
    others: Annotated[
        str | None, Option(metavar="AMOUNT", help="Show the outcome if each other member offers this.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Try this member's offer, or make it: a bid, and perhaps a limit and a lower ask. It is final."""
    from alphatune.consortium import decisions, node_status
    from alphatune.member import bidding
    from alphatune.report import forecast
    from alphatune.report.tables import Section

    if (amount, limit, ask) == (None, None, None):
        raise InputError("give a bid, even 0, or --limit or --ask")
    choice, amount = decisions.Choice.open_in(out), "0" if amount is None else amount
    considered = choice.consider(amount, limit, ask)
    if not only_try:
        bidding.require_free_to_offer(considered.offer, out)
    outcomes = choice.outcomes(considered.offer, others)
    if choice.state.appraised:
        expected = forecast.for_member(choice.preview, choice.pinned.member)
        _show([Section(expected.heading, expected.sentences)])
    _show([Section("Your offer", [], considered.amounts), *outcomes])
    _show([considered.worst_case, considered.cautions])
    options.warn(*considered.warnings)
    if not choice.state.appraised:
        options.warn("the appraisal is not over, so it is not known what this offer would bring")
    if only_try:
        print("This offer has not been made. To make it, leave out --try.")
        return
    _confirm("Make this offer?", yes)
    placed = decisions.offer(out, amount, limit, ask, considered.digest)
    print(f"The offer is {placed}. It stays sealed until all have committed.")
    if not node_status.is_running(out):
        options.warn(
            "your node is not running, and only it can send the offer. Start it, or you will be dropped"
        )


def withdraw(out: NodeOut, yes: Yes = False) -> None:
    """Leave the market in place of bidding, without voiding it for the others. It is final."""
    from alphatune.consortium import decisions
    from alphatune.report.offers.confirmation import WITHDRAWAL

    decisions.Choice.open_in(out)
    _show([WITHDRAWAL])
    _confirm("Withdraw from this market?", yes)
    decisions.withdraw(out)
    print("You will pay and earn nothing. Keep your node running: it ends once it has told the operator.")


def _show(sections: Iterable["Section"]) -> None:
    from alphatune.report.display import Screen

    screen = Screen()
    for section in sections:
        screen.section(section)


def _confirm(question: str, yes: bool) -> None:
    """A script has no terminal, and its command is its confirmation."""
    is_asked = not yes and sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()
    if is_asked and not typer.confirm(question):
        raise RunError("it was not confirmed, so nothing has changed")
