"""The arguments that several commands share, and what those commands say alike."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import alphatune
from alphatune.errors import InputError

if TYPE_CHECKING:
    from alphatune import Market
if TYPE_CHECKING:
    from alphatune.enrolment.documents import Roster


MarketFile = Annotated[Path, Argument(metavar="MARKET", help="The market file.")]
RunDirectory = Annotated[Path, Argument(metavar="DIR", help="A run directory.")]
NodeOut = Annotated[Path, Argument(metavar="DIR", help="The --out of this member's node.")]
File = Annotated[Path, Argument(metavar="FILE", help="A data file, or a folder of images.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where to write. The same command continues there.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key of the market file, such as training.lr=0.1."),
]
Bids = Annotated[list[str] | None, Option("--bid", metavar="NAME=AMOUNT", help="Replace a member's bid.")]
Limits = Annotated[
    list[str] | None,
    Option("--limit", metavar="NAME=AMOUNT", help="Replace the most that a member will pay."),
]
Asks = Annotated[
    list[str] | None, Option("--ask", metavar="NAME=AMOUNT", help="Lower a member's ask in its sealed offer.")
]
Appraisal = Annotated[Path | None, Option(metavar="DIR", help="Reuse the appraisal in this directory.")]
Workers = Annotated[
    int | None, Option(metavar="N", help="Processes to train in. By default, the cores when that pays.")
]
Columns = Annotated[str | None, Option(metavar="A,B,...", help="The column names, if there is no header.")]
Encoding = Annotated[str | None, Option(help="The text encoding, if it is detected wrongly.")]
Delimiter = Annotated[str | None, Option(help="The separator, if it is detected wrongly.")]
Dates = Annotated[
    Literal["day-first", "month-first"] | None, Option(help="How to read 02/11/2024, if that is ambiguous.")
]
DecimalMark = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if it is ambiguous.")]
Sheet = Annotated[str | None, Option(help="The worksheet of an Excel file.")]

Name = Annotated[str, Option("--name", metavar="NAME", help="The member's name in the market file.")]
Locked = Annotated[bool, Option("--passphrase", help="Ask for a passphrase, and lock the keys with it.")]
Remove = Annotated[bool, Option("--remove", help="Store the keys without a passphrase.")]


def read_market(path: Path, settings: list[str] | None) -> "Market":
    return alphatune.Market.from_toml(path, parse_settings(settings))


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    from alphatune.market_file.parsing import parse_assignment

    return dict(map(parse_assignment, settings or []))


def parse_amounts(option: str, given: list[str] | None) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for each in given or []:
        name, equals, amount = each.rpartition("=")
        if not equals or name in parsed:
            raise InputError(f'{option} {each}: write NAME=AMOUNT once for a member, such as "clinic=100.00"')
        parsed[name] = amount
    return parsed


def parse_offers(
    bids: list[str] | None, limits: list[str] | None, asks: list[str] | None
) -> list[dict[str, str]]:
    return [parse_amounts("--bid", bids), parse_amounts("--limit", limits), parse_amounts("--ask", asks)]


def names(listed: str | None) -> list[str] | None:
    return [name.strip() for name in listed.split(",")] if listed else None


def reading_options(
    encoding: str | None, delimiter: str | None, decimal: str | None, sheet: str | None
) -> dict[str, Any]:
    if decimal not in (None, ".", ","):
        raise InputError(f'--decimal {decimal}: the decimal mark is "." or ","')
    return {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "sheet": sheet}


def say(*lines: str) -> None:
    """Unwrapped, since they hold paths and commands to copy."""
    for line in lines:
        print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), file=sys.stderr)


def first_passphrase(locked: bool) -> str | None:
    from alphatune.enrolment import keys

    return keys.new_passphrase(keys.PASSPHRASE) if locked else None


def change_passphrase(folder: Path, remove: bool) -> None:
    from alphatune.enrolment import keys

    held = keys.read_all(folder)
    passphrase = None if remove else keys.new_passphrase(keys.NEW_PASSPHRASE)
    for path, key in held.items():
        keys.write(path, key, passphrase)
    print(f"The keys in {folder} have {'no' if remove else 'the new'} passphrase. Replace your backup too.")


def show_roster(roster: "Roster") -> None:
    print(f"The roster has {', '.join(map(quoted_name, roster.keys)) or 'nobody'}.")
    print(f"Its fingerprint is {roster.fingerprint}")


def quoted_name(name: str) -> str:
    """A member's name in quotes, as a market file has it. It may come from another party."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in name) + '"'


def warn(*warnings: str) -> None:
    say(*(f"warning: {warning}" for warning in warnings))
