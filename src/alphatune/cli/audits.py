"""The commands that audit a market, and that check somebody else's finding."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import alphatune
from alphatune.cli.options import MarketFile, RunDirectory, Settings, parse_settings
from alphatune.errors import InputError


def audit(
    folder: RunDirectory,
    market: MarketFile,
    member: Annotated[str | None, Option(metavar="NAME", help="Audit this member alone.")] = None,
    tasks: Annotated[int, Option(metavar="N", help="How many tasks to draw for each member.")] = 20,
    challenge: Annotated[
        str | None, Option(metavar="TEXT", help="Decides the draw. By default it is random.")
    ] = None,
    share: Annotated[
        float, Option(metavar="X", help="Give the chance of escape for a cheat in this share of the tasks.")
    ] = 0.1,
    tolerance: Annotated[
        float, Option(metavar="X", help="How far a replay may be off, where answers were kept.")
    ] = 1e-3,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the finding here, as JSON.")] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="The member's file or database URL.")] = None,
    settings: Settings = None,
    export: Annotated[
        Path | None, Option(metavar="FOLDER", help="Only write the member's tasks here, for its node.")
    ] = None,
) -> None:
    """Replay drawn tasks and the operator's merges, and compare them with the ledger."""
    if export:
        from alphatune.auditing import handover

        written = handover.export_tasks(folder, member, export)
        print(f"Send {member} the file in {written}, to put in the folder `audit` of its own directory.")
        return
    if out and (out.exists() or not out.absolute().parent.is_dir()):
        raise InputError(f"--out {out}: give the name of a new file in a folder that exists")
    finding = alphatune.audit(
        folder,
        market,
        member,
        tasks,
        challenge=challenge,
        share=share,
        tolerance=tolerance,
        overrides=parse_settings(settings),
        data=data,
    )
    from alphatune.auditing.terminal import show_finding

    show_finding(finding)
    if out:
        out.write_text(finding.model_dump_json(indent=2) + "\n", encoding="utf-8")
        print(f"The finding is in {out}. It holds no row, score or update.")
    raise Exit(0 if finding.passed else 1)


def finding(
    folder: RunDirectory,
    file: Annotated[Path, Argument(metavar="FILE", help="A finding that `audit --out` wrote.")],
) -> None:
    """Check the draw of somebody else's audit against your own ledger, and show what it found."""
    from alphatune.auditing.handover import check_finding, read_finding
    from alphatune.auditing.terminal import show_finding

    found = read_finding(file)
    checked = check_finding(folder, found)
    show_finding(found)
    print()
    for subject in checked:
        print(f"checked      {subject}")
    print("not checked  that the replay took place, which rests on whoever ran the audit")
    raise Exit(0 if found.passed else 1)
