"""The commands that show a member where its market stands, and the console that other commands serve."""

import math
import shlex
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from alphatune.cli.options import NodeOut, say, warn
from alphatune.errors import AlphatuneError, InputError, RunError
from alphatune.wording import suggestion

if TYPE_CHECKING:
    from alphatune.console.serving import Console

_IDLE_SECONDS = 90
"""How long a rehearsal without a terminal waits for a page to ask. A hidden tab asks only once a minute."""


def console(
    out: NodeOut,
    anew: Annotated[
        bool, Option("--new-address", help="Replace the secret, so that the old address stops working.")
    ] = False,
) -> None:
    """Print the address of this member's console, and serve it unless its node does."""
    from alphatune.console.serving import Console

    with Console(out) as served:
        print(served.start(anew=anew), flush=True)
        if served.is_serving:
            say("Whoever has this address can act for you. Press Ctrl-C to close the console.")
            served.stay()


def status(out: NodeOut) -> None:
    """Show where this member's market stands, who is awaited, and what has left this machine."""
    from alphatune.console import own_data, progress
    from alphatune.console.standing import Follower
    from alphatune.report.display import Screen

    standing, screen = Follower(out).standing(), Screen()
    for section in (progress.news(standing), *progress.alerts(standing)):
        screen.section(section)
    for step in (step for step in progress.steps(standing) if step.state == "now"):
        screen.say(f"Step: {step.title}, {step.note}.")
        screen.say()
    for section in (progress.members(standing), own_data.check(standing).verdict, own_data.sent(standing)):
        screen.section(section)


@contextmanager
def beside_node(out: Path, is_wanted: bool) -> Iterator[Callable[[], None]]:
    """This gives the call that starts the console. One that nobody has opened ends with the node."""
    if not is_wanted:
        yield lambda: None
        return
    from alphatune.console.serving import Console

    def start() -> None:
        try:
            url = served.start()
        except (AlphatuneError, OSError) as error:
            warn(f"the console cannot be served, and the node goes on without it: {error}")
            return
        # Anything but a terminal may be a log, which must not hold the secret.
        command = f"alphatune member console {shlex.quote(str(out))}"
        say(f"Your console is at {url}" if sys.stderr.isatty() else f"For your console's address: {command}")

    with Console(out) as served, _staying(served, out, math.inf):
        yield start


@contextmanager
def beside_rehearsal(
    name: str | None, members: Sequence[str], offers: Sequence[Container[str]], out: Path
) -> Iterator[dict[str, Callable[[], None]]]:
    """This gives the member who makes its offer in the console, if one does, with the call that starts it."""
    if name is None:
        yield {}
        return
    if name not in members:
        raise InputError(f'--console: there is no member "{name}"; {suggestion(name, members)}')
    if any(name in amounts for amounts in offers):
        raise InputError(f"--console: {name} makes its offer there, so give it no --bid, --limit or --ask")
    from alphatune.console.serving import Console
    from alphatune.records.files import home_of

    def start() -> None:
        print(f"The console of {name} is at {served.start()}", flush=True)

    idle_seconds = math.inf if sys.stdin and sys.stdin.isatty() else _IDLE_SECONDS
    with Console(home := home_of(out, name)) as served, _staying(served, home, idle_seconds):
        yield {name: start}


@contextmanager
def _staying(served: "Console", out: Path, idle_seconds: float) -> Iterator[None]:
    """A console that is in use outlasts the work, and also shows why a market is void."""
    from alphatune.records.store import read_growing

    def stay() -> None:
        idle = ", or leave its pages for a minute or two" * (idle_seconds < math.inf)
        sys.stdout.flush()
        say(f"The console stays open until you close it on its first page, or press Ctrl-C{idle}.")
        served.stay(idle_seconds)

    try:
        yield
    except RunError:
        if served.is_used and read_growing(out).voided:
            say("The market is void, and nobody pays.")
            stay()
        raise
    if served.is_used:
        stay()
