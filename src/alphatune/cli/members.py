"""The commands of a member that takes part in a consortium's market from its own machine."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from alphatune.cli import consoles, options
from alphatune.cli.engines import Engine, EngineName, Sockets, carriers
from alphatune.cli.options import (
    Locked,
    MarketFile,
    Name,
    Out,
    Remove,
    Settings,
    parse_settings,
    say,
)
from alphatune.errors import InputError

if TYPE_CHECKING:
    from alphatune.records.state import LedgerState

Node = Annotated[Path, Argument(metavar="NODE", help="The member's directory of keys.")]
Data = Annotated[
    str | None,
    Option(metavar="PATH", help="This member's file or database URL, unless its table in MARKET names it."),
]
Fingerprint = Annotated[
    str | None, Option(metavar="LETTERS", help="The roster's fingerprint, as all the members heard it.")
]

_SENT = "scrambled fingerprints of your rows, model updates, gradients, masked sums for any trees, scores"
_SENT_PRIVATELY = "noisy model updates and gradients"


def request(node: Node, name: Name, locked: Locked = False) -> None:
    """Make this member's keys, and its request to join."""
    from alphatune.enrolment import joining
    from alphatune.market_file.consistency import name_problems

    if problems := list(name_problems(name)):
        raise InputError(*problems)
    _show_request(node, name, joining.request(node, name, options.first_passphrase(locked)))


def join(
    node: Node,
    roster: Annotated[Path, Argument(metavar="ROSTER", help="The roster.zip that the operator sent.")],
    fingerprint: Fingerprint = None,
    root: Annotated[
        str | None, Option(metavar="HEX", help="Confirm only the root. The market file must give the keys.")
    ] = None,
) -> None:
    """Accept the consortium's roster, and build this member's kit from it."""
    from alphatune.enrolment import joining, kits

    if fingerprint is not None and root is None:
        options.show_roster(joining.join(node, roster, fingerprint))
    elif root is not None and fingerprint is None:
        joining.join_by_root(node, roster, root)
    else:
        raise InputError(
            "give either --fingerprint, as the operator read it out to all the members, or --root"
        )
    kit = kits.inspect(node, "client")
    options.warn(*kit.warnings)
    print(f"Enrolled with the operator at {kit.address}.")


def check(
    node: Node,
    market: MarketFile,
    data: Data = None,
    settings: Settings = None,
    as_json: Annotated[bool, Option("--json", help="Print only what would be disclosed.")] = False,
) -> None:
    """Check this member's files against the terms, and show what it would disclose. Nothing is sent."""
    from alphatune.consortium import checking, contracts
    from alphatune.enrolment import kits

    party = kits.read_party(node, "client")
    name = str(party.member)
    terms, configs = contracts.read_terms(market, parse_settings(settings), name, data)
    if party.root:
        contract = contracts.contract_of(terms, configs, node)
        options.warn(*kits.inspect(node, "client").warnings, *contracts.roster_warnings(contract, node))
    found = checking.check(name, terms, configs[name], market.absolute().parent, node)
    if not as_json:
        print("Your node describes your data to the operator with exactly this:\n")
    print(
        found.disclosure
        if as_json
        else json.dumps(json.loads(found.disclosure), ensure_ascii=False, indent=2)
    )
    options.warn(*found.warnings)
    if found.problems:
        raise InputError(*found.problems)
    if not as_json:
        sent = _SENT_PRIVATELY if terms.privacy else _SENT
        print(f"\nAfter that it sends {sent}, and your offer. It logs every answer.")
        print(f"The files of {name} fit the terms. How they fit the others' is seen when all have connected.")


def take_part(
    node: Node,
    market: MarketFile,
    out: Out,
    data: Data = None,
    fingerprint: Fingerprint = None,
    roster: Annotated[
        Path | None, Option(metavar="FILE", help="The operator's roster.zip, if it is not beside MARKET.")
    ] = None,
    settings: Settings = None,
    engine: Engine = EngineName.DIRECT,
    sockets: Sockets = None,
    no_console: Annotated[bool, Option("--no-console", help="Serve no console, and open no port.")] = False,
) -> None:
    """Join the roster, and run this member's node under its own copy of the terms until the market ends."""
    from alphatune.consortium import membership
    from alphatune.enrolment import authority, joining
    from alphatune.records.store import read_growing

    (carrier,) = carriers([engine], sockets)
    if roster and not fingerprint:
        raise InputError("--roster: also give --fingerprint, as the operator read it out to all the members")
    # A market that has begun keeps its keys, so a restart must not bring back a roster that was replaced.
    if fingerprint and not joining.has_joined(node, fingerprint) and not read_growing(out, 1).keys:
        options.show_roster(joining.join(node, roster or market.with_name(authority.PUBLISHED), fingerprint))
    with consoles.beside_node(out, not no_console) as start:
        overrides = parse_settings(settings)
        _show_ending(*membership.take_part(node, market, overrides, data, out, say, carrier, start), out)


def _show_ending(name: str, state: "LedgerState", out: Path) -> None:
    from alphatune.records import files
    from alphatune.records.summary import fees_in

    if state.phase:
        print(f"{name} has withdrawn, and the operator has its signed word for that.")
        print("For the final records, run this command again and ask the operator to use --resend.")
        return
    payment, currency = state.payments[name], state.terms.rules.currency
    verb = "receives" if payment.startswith("-") else "pays"
    print(f"{name} {verb} {payment.removeprefix('-')} {currency}. The records verify.")
    if fee := fees_in(state)[name]:
        print(f"{name} also owes the operator a fee of {fee:f} {currency}.")
    print(f"The statement is {out / files.STATEMENT}, and the ledger's final hash is\n{state.head.digest}")


def privacy(
    node: Node,
    epsilon: Annotated[float | None, Option(metavar="X", help="Set the cap on each row's total ε.")] = None,
    delta: Annotated[float | None, Option(metavar="X", help="Set the cap on each row's total δ.")] = None,
) -> None:
    """Show what this member's rows have spent in private markets, or set the cap on that."""
    from alphatune.enrolment import kits
    from alphatune.privacy.lifetime import LifetimeAccount, spelled
    from alphatune.report.display import Screen

    kits.read_party(node, "client")
    if (epsilon, delta) != (None, None):
        LifetimeAccount(node).set_cap(epsilon, delta)
    account, screen = LifetimeAccount(node).read(), Screen()
    for market in account.markets:
        named = f'"{market.market}" in ' if market.market else ""
        state = "spent" if market.has_answered else "reserved"
        spending = f"{spelled(market.budget)} is {state} on {market.rows:,} rows"
        total = f"With the markets before it, a row's total is up to {spelled(market.total)}."
        screen.labelled([(str(market.began), f"{named}{market.out}: {spending}. {total}")], indent=12)
    if cap := account.effective_cap:
        print(f"The cap is {spelled(cap)} for each row, over all its markets.")
    else:
        print("Nothing has been spent. Unless you set a cap, it will be the first private market's budget.")


def renew(node: Node) -> None:
    """Make new keys between markets. They replace the present ones when you join a roster that has them."""
    from alphatune.enrolment import joining, kits

    _show_request(node, str(kits.read_party(node, "client").member), joining.renew(node))


def passphrase(node: Node, remove: Remove = False) -> None:
    """Give this member's keys a passphrase, or change it."""
    from alphatune.enrolment import kits

    kits.read_party(node, "client")
    options.change_passphrase(node, remove)


def _show_request(node: Path, name: str, key: str) -> None:
    from alphatune.enrolment.joining import REQUEST

    print(f"Send {node / REQUEST} to the operator.\n")
    print("Only a consortium that uses no roster also needs these lines, for its market file:")
    print(f'[members.{options.quoted_name(name)}]\nkey = "{key}"')
