"""Private members on one machine. Each one's secret and spending are in one run directory at a time."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from alphatune.errors import InputError
from alphatune.records import files
from alphatune.records.state import Recorded
from alphatune.records.store import read_state
from alphatune.terms import Terms

if TYPE_CHECKING:
    from alphatune.member.member import Member


def kept_secrets(terms: Terms, folders: Sequence[Path | None], earlier: Recorded | None) -> dict[str, bytes]:
    """The secrets in these run directories. In a new run there are none, and each member draws its own."""
    from alphatune.member.privacy.account import read_secret

    places, kept = [folder for folder in folders if folder], {}
    was = earlier.terms if earlier else None
    if was and bool(was.privacy) != bool(terms.privacy):
        raise InputError(f"{places[-1]} was made for another market: only one of the two has [privacy]")
    for name in terms.members if terms.privacy else ():
        if secret := next(filter(None, (read_secret(files.home_of(each, name)) for each in places)), None):
            kept[name] = secret
        elif was and name in was.members:
            raise InputError(
                f"{places[-1]} does not hold the secret of {name}. A private appraisal serves one market, "
                "and its secrets move to the run that reuses it. Continue that run, or start afresh, which "
                "spends each budget again"
            )
    return kept


def open_accounts(members: Mapping[str, "Member"], folder: Path, source: Path | None = None) -> None:
    """The accounts of an appraisal at `source` are moved, so that no second market can spend what is left."""
    private = {name: member for name, member in members.items() if member.private}
    if private and source and read_state(source).market:
        raise InputError(
            f"the private market in {source} has used its appraisal, and a second would pass the budget. "
            "Run without --appraisal, which spends each budget again"
        )
    for name, member in private.items():
        home = files.home_of(folder, name)
        if source and not (home / files.PRIVACY).exists():
            home.mkdir(parents=True, exist_ok=True)
            shutil.move(files.home_of(source, name) / files.PRIVACY, home)
        member.open_account(home)


def refuse_sweep(terms: Terms) -> None:
    if terms.privacy:
        raise InputError(
            "a sweep tunes once for each bid, which would pass the budget in [privacy]; sweep without "
            "[privacy], on rows that need none"
        )
