"""The commands of a market whose parties are on separate machines."""

import json
import math
import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from alphatune.cli.options import Bids, MarketFile, Out, Settings, parse_bids, parse_settings, read_market
from alphatune.cli.stderr import say
from alphatune.errors import InputError

Consortium = Annotated[Path, Argument(metavar="CONSORTIUM", help="The operator's directory of keys.")]
Node = Annotated[Path, Argument(metavar="NODE", help="The member's directory of keys.")]
Name = Annotated[str, Option("--name", metavar="NAME", help="The member's name in the market file.")]
Deadline = Annotated[float, Option(metavar="SECONDS", help="How long before a member is reported as late.")]


def create(
    consortium: Consortium,
    host: Annotated[str, Option(metavar="NAME", help="The name at which members reach this machine.")],
    port: Annotated[int, Option(min=1, max=65535, metavar="NUMBER", help="The one port to open.")] = 8002,
) -> None:
    """Make the consortium's certificate authority and the server's kit."""
    _require_flare()
    from alphatune.engines.flare import enrolment

    root = enrolment.create(consortium, host, port)
    print(f"Give each member this root, by another route than its approval:\n{root}")


def approve(
    consortium: Consortium,
    request: Annotated[Path, Argument(metavar="REQUEST", help="The request.zip that a member sent.")],
    name: Name,
) -> None:
    """Enrol a member."""
    _require_flare()
    from alphatune.engines.flare import enrolment

    print(f"Send this approval to {name}:\n{enrolment.approve(consortium, request, name)}")


def operate(
    consortium: Consortium,
    market: MarketFile,
    out: Out,
    settings: Settings = None,
    deadline: Deadline = 600,
    reveal_deadline: Annotated[
        float, Option(metavar="SECONDS", help="How long before a bid that is not opened voids the market.")
    ] = 86400,
) -> None:
    """Appraise, wait for the bids, tune, settle, and hand each member its results."""
    _require_flare()
    from alphatune.api import result
    from alphatune.cli.markets import show_result
    from alphatune.deployment import contracts, operating
    from alphatune.deployment.federation import Deadlines
    from alphatune.engines.flare import kits

    deadlines = Deadlines(_seconds("--deadline", deadline), _seconds("--reveal-deadline", reveal_deadline))
    kit = kits.inspect(consortium, "server")
    agreed, _ = contracts.read_contract(market, parse_settings(settings))
    watch, folder = operating.ConnectionStatus(agreed.terms.members), out.absolute()
    state = operating.operate(kit, agreed, market.absolute().parent, out, deadlines, watch)
    show_result(result.result_of(folder, state), out)


def void(
    consortium: Consortium,
    out: Annotated[Path, Option(metavar="DIR", help="The directory of the market, which must be stopped.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why. Every member reads it in the ledger.")],
    deadline: Annotated[float, Option(metavar="SECONDS", help="How long to try to tell members.")] = 60,
) -> None:
    """End a market that has not settled. Nobody pays."""
    _require_flare()
    from alphatune.deployment import operating

    untold = operating.void(consortium, out, _text("--reason", reason), _seconds("--deadline", deadline))
    print("The market is void, and nobody pays.")
    if untold:
        print(f"Not yet told: {', '.join(untold)}. The same command tries again.")


def request(node: Node, name: Name) -> None:
    """Make this member's keys, and its request to join."""
    _require_flare()
    from alphatune.engines.flare import enrolment, kits
    from alphatune.member import signing
    from alphatune.terms.consistency import roster_problems

    # A roster needs two, and the other name differs from any.
    if problems := list(roster_problems([name, "a" if len(name.strip()) > 2 else "another"])):
        raise InputError(*problems)
    enrolment.request(node, name)
    print(f"Send {node / enrolment.REQUEST} to the operator.")
    print("Give these lines of the market file to the operator, and to every other member directly:\n")
    key = signing.read_key(node / kits.SIGNING_KEY).public_key
    print(f'[members.{json.dumps(name, ensure_ascii=False)}]\nkey = "{key}"')


def join(
    node: Node,
    approval: Annotated[Path, Argument(metavar="APPROVAL", help="The file that the operator sent back.")],
    root: Annotated[str, Option(metavar="FINGERPRINT", help="The root, as the operator told it to you.")],
) -> None:
    """Build this member's locked-down kit from its approval."""
    _require_flare()
    from alphatune.engines.flare import enrolment, kits

    enrolment.join(node, approval, root)
    print(f"Enrolled with the operator at {kits.inspect(node, 'client').address}.")


def take_part(
    node: Node,
    market: MarketFile,
    out: Out,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="This member's data, unless its table in MARKET names it.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Run this member's node under its own copy of the terms, until the market ends."""
    _require_flare()
    from alphatune.deployment import membership
    from alphatune.records import files

    name, state = membership.take_part(node, market, parse_settings(settings), data, out, say)
    payment = state.payments[name]
    verb = "receives" if payment.startswith("-") else "pays"
    print(f"{name} {verb} {payment.removeprefix('-')} {state.terms.rules.currency}. The records verify.")
    print(f"The statement is {out / files.STATEMENT}, and the ledger's final hash is\n{state.head.digest}")


def bid(
    out: Annotated[Path, Argument(metavar="DIR", help="The --out of this member's node.")],
    amount: Annotated[str, Argument(metavar="AMOUNT", help="Such as 1000.00, or 0 for no bid.")],
) -> None:
    """Place this member's bid. It is final."""
    from alphatune.deployment import membership

    print(f"The bid is {membership.bid(out, amount)}. It stays sealed until every member has committed.")


def rehearse(market: MarketFile, out: Out, bids: Bids = None, settings: Settings = None) -> None:
    """The same run over NVIDIA FLARE, with every party a process on this machine."""
    _require_flare()
    checked, folder = read_market(market, settings), out.absolute()
    from alphatune.api import result
    from alphatune.cli.markets import show_result
    from alphatune.deployment import rehearsal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    state = rehearsal.rehearse(checked, market, settings or [], parse_bids(bids), out)
    show_result(result.result_of(folder, state), out)


def _require_flare() -> None:
    from alphatune.deployment.contracts import require_flare

    require_flare()


def _seconds(option: str, value: float) -> float:
    if not 0 < value < math.inf:
        raise InputError(f"{option}: give a number of seconds above zero, not {value:g}")
    return value


def _text(option: str, value: str) -> str:
    if not (value.strip() and value.isprintable()):
        raise InputError(f"{option}: give one line of text")
    return value
