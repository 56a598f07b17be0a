"""The commands that write documents for a lawyer or a finance clerk."""

from pathlib import Path
from typing import Annotated

from typer import Option

from alphatune.cli.options import MarketFile, RunDirectory, Settings, parse_settings, warn
from alphatune.errors import InputError
from alphatune.wording import counted, suggestion


def terms(
    market: MarketFile,
    out: Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")],
    settings: Settings = None,
) -> None:
    """Write the term sheet: the market's terms in plain words. It reads no data."""
    from alphatune.consortium.contracts import read_terms
    from alphatune.report import publishing, term_sheet

    agreed, _ = read_terms(market, parse_settings(settings))
    publishing.publish_term_sheet(out, agreed)
    warn(*term_sheet.open_points(agreed))
    print(f"Wrote {out}. The SHA-256 of the terms is\n{agreed.digest}")


def invoices(
    folder: RunDirectory,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")],
    member: Annotated[
        str | None, Option(metavar="NAME", help="Only what this member owes or is owed.")
    ] = None,
) -> None:
    """Draw a settled market's invoices from its ledger, as pages and as CSV."""
    from alphatune.records.store import read_state
    from alphatune.report import publishing
    from alphatune.serving.stored_models import require_settled

    state = read_state(folder)
    require_settled(folder, state)
    if state.is_trial or not state.is_latest:
        why = (
            "is a sweep's trial, in which nothing is owed"
            if state.is_trial
            else "is of a release without them"
        )
        raise InputError(f"there are no invoices, since the run in {folder} {why}")
    if member is not None and member not in state.terms.members:
        raise InputError(
            f'--member: there is no member "{member}"; {suggestion(member, state.terms.members)}'
        )
    count = publishing.publish_invoices(out, state, member)
    print(
        f"Wrote {counted(count, 'invoice')} to {out}."
        if count
        else "Nothing is owed, so there is no invoice."
    )
