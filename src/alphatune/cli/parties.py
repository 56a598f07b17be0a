"""What the operator's commands and a member's have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from alphatune.cli.stderr import say

if TYPE_CHECKING:
    from alphatune.engines.flare.rosters import Roster

Name = Annotated[str, Option("--name", metavar="NAME", help="The member's name in the market file.")]
Locked = Annotated[bool, Option("--passphrase", help="Ask for a passphrase, and lock the keys with it.")]
Remove = Annotated[bool, Option("--remove", help="Store the keys without a passphrase.")]


def require_flare() -> None:
    from alphatune.deployment import contracts

    contracts.require_flare()


def first_passphrase(locked: bool) -> str | None:
    from alphatune.member import private_keys

    return private_keys.new_passphrase(private_keys.PASSPHRASE) if locked else None


def change_passphrase(folder: Path, remove: bool) -> None:
    from alphatune.member import private_keys

    keys = private_keys.read_all(folder)
    passphrase = None if remove else private_keys.new_passphrase(private_keys.NEW_PASSPHRASE)
    for path, key in keys.items():
        private_keys.write(path, key, passphrase)
    print(f"The keys in {folder} have {'no' if remove else 'the new'} passphrase. Replace your backup too.")


def show_roster(roster: "Roster") -> None:
    print(f"The roster has {', '.join(map(quoted, roster.keys)) or 'nobody'}.")
    print(f"Its fingerprint is {roster.fingerprint}")


def quoted(name: str) -> str:
    """A member's name in quotes, as a market file has it. It may come from another party."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in name) + '"'


def warn(*warnings: str) -> None:
    say(*(f"warning: {warning}" for warning in warnings))
