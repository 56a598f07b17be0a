"""The commands of the operator of a market whose members are on their own machines."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from alphatune.cli import consoles, options
from alphatune.cli.engines import Admin, Engine, EngineName, Engines, Sockets, carriers
from alphatune.cli.options import (
    Asks,
    Bids,
    Limits,
    Locked,
    MarketFile,
    Name,
    Out,
    Remove,
    Settings,
    parse_offers,
    parse_settings,
    read_market,
)
from alphatune.errors import InputError

Consortium = Annotated[Path, Argument(metavar="CONSORTIUM", help="The operator's directory of keys.")]
Deadline = Annotated[
    float, Option(metavar="SECONDS", help="How long a member may work before it is late, and its grace runs.")
]


def create(
    consortium: Consortium,
    host: Annotated[str, Option(metavar="NAME", help="The name at which members reach this machine.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="NUMBER", help="The one port to open.")] = 8002,
    locked: Locked = False,
) -> None:
    """Make the consortium's certificate authority and the server's kit."""
    from alphatune.enrolment import authority

    root = authority.create(consortium, host, port, options.first_passphrase(locked))
    print("The consortium is ready to approve its members' requests.\n")
    print(f"Only a member that joins without the roster's fingerprint needs this root:\n{root}")


def approve(
    consortium: Consortium,
    paths: Annotated[list[Path], Argument(metavar="REQUEST...", help="The requests that members sent.")],
    names: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="Whose each request must be, in the same order."),
    ] = None,
) -> None:
    """Enrol members, or their new keys, and add them to the roster."""
    from alphatune.enrolment import authority, documents

    if names and len(names) != len(paths):
        raise InputError(f"--name: give it once for each of the {len(paths)} requests, or not at all")
    requests = [documents.read_request(*each) for each in zip_longest(paths, names or [])]
    roster = authority.approve(consortium, *requests)
    for request in requests:
        print(f"{request.path} is approved as {options.quoted_name(request.member)}.")
    options.show_roster(roster)
    print(
        "When all are approved, read out the fingerprint where all of them hear it, and send each this file:"
    )
    print(consortium / authority.PUBLISHED)


def operate(
    consortium: Consortium,
    market: MarketFile,
    out: Out,
    settings: Settings = None,
    deadline: Deadline = 600,
    reveal_deadline: Annotated[
        float | None,
        Option(metavar="SECONDS", help="How long a member has to open its offer. By default rules.grace."),
    ] = None,
    resend: Annotated[
        list[str] | None, Option(metavar="NAME", help="Wait to hand this member its results, even once more.")
    ] = None,
    engines: Engines = None,
    sockets: Sockets = None,
    admin: Admin = None,
) -> None:
    """Appraise, wait for the bids, tune, settle, and hand each member its results."""
    from alphatune.api import result
    from alphatune.cli.markets import show_result
    from alphatune.consortium import contracts, operating
    from alphatune.consortium.federation import Deadlines
    from alphatune.enrolment import authority, kits

    reveal = None if reveal_deadline is None else _seconds("--reveal-deadline", reveal_deadline)
    deadlines = Deadlines(_seconds("--deadline", deadline), reveal)
    kit = kits.inspect(consortium, "server")
    terms, configs = contracts.read_terms(market, parse_settings(settings), out=out)
    contract = contracts.contract_of(terms, configs, consortium, out)
    options.warn(
        *kit.warnings, *(w for name in terms.members for w in authority.expiry_warnings(consortium, name))
    )
    state = operating.operate(
        kit,
        contract,
        market.absolute().parent,
        out,
        deadlines,
        resend=resend or (),
        carriers=carriers(engines, sockets, admin),
    )
    show_result(result.result_of(out.absolute(), state), out)


def status(
    out: Annotated[Path, Argument(metavar="DIR", help="The --out of `consortium run`.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the phase, the round, who is connected and for whom the market waits."""
    from alphatune.consortium.status import read

    now = read(out)
    if as_json:
        print(now.model_dump_json(indent=2))
        return
    print(f"Phase: {now.phase}{f', round {now.round} of {now.rounds}' if now.rounds else ''}.")
    print(
        f"Connected: {', '.join(now.connected) or 'nobody'}."
        if now.running
        else "The command is not running."
    )
    if now.attendance:
        print(now.attendance)
    for line in now.news.values():
        print(line)


def void(
    consortium: Consortium,
    out: Annotated[Path, Option(metavar="DIR", help="The directory of the market, which must be stopped.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why. Every member reads it in the ledger.")],
    deadline: Annotated[float, Option(metavar="SECONDS", help="How long to try to tell members.")] = 60,
    engines: Engines = None,
    sockets: Sockets = None,
    admin: Admin = None,
) -> None:
    """End a market that has not settled. Nobody pays."""
    from alphatune.consortium import operating

    untold = operating.void(
        consortium,
        out,
        _text("--reason", reason),
        _seconds("--deadline", deadline),
        carriers(engines, sockets, admin),
    )
    print("The market is void, and nobody pays.")
    if untold:
        print(f"Not yet told: {', '.join(untold)}. The same command tries again.")


def revoke(consortium: Consortium, name: Name) -> None:
    """Refuse a member's certificate from now on, even in a market that is running."""
    from alphatune.enrolment import authority

    roster = authority.revoke(consortium, name)
    print(f"{name} is revoked.")
    options.show_roster(roster)


def renew(consortium: Consortium) -> None:
    """Replace the server's key and certificate. Members need do nothing."""
    from alphatune.enrolment import authority, kits

    authority.renew(consortium)
    kit = kits.inspect(consortium, "server")
    options.warn(*kit.warnings)
    print(f"The server's new certificate holds until {kit.certificate.not_valid_after_utc:%Y-%m-%d}.")


def passphrase(consortium: Consortium, remove: Remove = False) -> None:
    """Give the operator's keys a passphrase, or change it."""
    from alphatune.enrolment import kits

    kits.read_party(consortium, "server")
    options.change_passphrase(consortium, remove)


def rehearse(
    market: MarketFile,
    out: Out,
    bids: Bids = None,
    limits: Limits = None,
    asks: Asks = None,
    settings: Settings = None,
    engine: Engine = EngineName.DIRECT,
    console: Annotated[
        str | None, Option(metavar="NAME", help="Serve this member's console, and wait for its offer there.")
    ] = None,
) -> None:
    """The same run as a consortium, with every party a process on this machine."""
    checked, folder = read_market(market, settings), out.absolute()
    from alphatune.api import result
    from alphatune.cli.markets import show_result
    from alphatune.consortium import rehearsal

    offers = parse_offers(bids, limits, asks)
    with consoles.beside_rehearsal(console, checked.terms.members, offers, folder) as undecided:
        state = rehearsal.rehearse(checked, market, settings or [], offers, out, engine, undecided)
        show_result(result.result_of(folder, state), out)


def _seconds(option: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise InputError(f"{option}: give a number of seconds above zero, not {value:g}")
    return value


def _text(option: str, value: str) -> str:
    if not (value.strip() and value.isprintable()):
        raise InputError(f"{option}: give one line of text")
    return value
