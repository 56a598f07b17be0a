"""A finding in words, as `alphatune audit` prints it."""

from collections.abc import Iterator

from alphatune.auditing import draw
from alphatune.auditing.finding import Copies, Finding, MemberFinding, Stratum
from alphatune.auditing.members import ANY
from alphatune.report.display import Screen
from alphatune.wording import counted

MANY_COPIES = 0.25
"""The share of rows with a near-copy from which a member is asked to explain them."""


def show_finding(finding: Finding) -> None:
    screen = Screen()
    if len(finding.members) == 1 and (strata := next(iter(finding.members.values())).strata):
        header = ["phase", "rounds", "request", "tasks", "drawn", "escape"]
        screen.table(header, [_stratum(stratum, finding.share) for stratum in strata], numbers=(3, 4, 5))
        screen.say()
    if finding.members:
        header = ["member", "tasks", "replayed", "outcome", "escape", "repeated rows", "with a near-copy"]
        screen.table(header, [_member(*pair) for pair in finding.members.items()], numbers=(1, 2, 4, 5, 6))
        screen.say(
            f"Escape is the chance that this draw misses a cheat in {finding.share * 100:g}% of the tasks.",
            "dim",
        )
        screen.say()
    screen.labelled(
        [*_notes(finding), *(("Not checked", subject) for subject in finding.unchecked)], indent=13
    )
    screen.say()
    for difference in finding.differences:
        screen.say(f"DIFFERS: {difference}.", "bold red")
    if not finding.passed and finding.tolerance is None:
        screen.say("Only the very same bytes agree, so replay on the machine and software that answered.")
    if finding.passed:
        was_replayed = finding.members or (finding.operator and finding.operator.steps)
        screen.say(
            "All that was replayed agrees with the ledger. This does not show that the data is real."
            if was_replayed
            else "The transcripts agree with the ledger, but nothing could be replayed here."
        )


def _stratum(stratum: Stratum, share: float) -> list[str]:
    first, last = stratum.rounds
    rounds = "" if not first else str(first) if first == last else f"{first} to {last}"
    escape = _chance(draw.escape([stratum.tasks], [len(stratum.drawn)], share))
    phase = "" if stratum.phase == ANY else stratum.phase
    return [phase, rounds, stratum.kind, f"{stratum.tasks:,}", f"{len(stratum.drawn):,}", escape]


def _member(name: str, found: MemberFinding) -> list[str]:
    gaps = [task.gap for task in found.replayed if task.gap is not None]
    outcome = "DIFFERS" if found.difference else f"within {max(gaps):.1g}" if gaps else "identical"
    counts = [f"{found.tasks:,}", f"{len(found.replayed):,}"] if found.strata else ["", ""]
    escape = "" if found.escape is None else _chance(found.escape)
    return [name, *counts, outcome, escape, *_copies(found.shown_copies)]


def _copies(copies: Copies | None) -> list[str]:
    return [f"{copies.repeats:,} of {copies.rows:,}", f"{copies.near_share:.0%}"] if copies else ["", ""]


def _chance(chance: float) -> str:
    return "0%" if not chance else "under 0.1%" if chance < 0.001 else f"{chance:.1%}"


def _notes(finding: Finding) -> Iterator[tuple[str, str]]:
    if (operator := finding.operator) and operator.signatures:
        yield "Signatures", f"{counted(operator.signatures, 'task')}, each signed by its member"
    if operator and operator.steps:
        what = (
            "the pilots' merges and benefit in"
            if operator.pilots_only
            else "the merges, benefit and steering of"
        )
        yield "Operator", f"{what} {counted(operator.steps, 'step')} are identical"
    if finding.members and finding.tolerance is not None:
        yield "Tolerance", f"an answer may be off by {finding.tolerance:g} times its length"
    if finding.members:
        origin = "as given" if finding.challenge_was_given else "drawn on this machine"
        yield "Challenge", f"{finding.challenge}, {origin}"
    yield "Ledger", finding.ledger_hash
    if any(found.private_copies for found in finding.members.values()):
        yield (
            "Privacy",
            "the counts of copies carry no noise, so they are shown here and left out of the finding",
        )
    for name, found in finding.members.items():
        if (copies := found.shown_copies) and copies.near_share >= MANY_COPIES:
            yield (
                "Warning",
                f"{copies.near_share:.0%} of the rows of {name} have a near-copy. Copies raise a "
                "member's weight in the merges, so ask where they come from.",
            )
        if (copies := found.shown_copies) and copies.repeats >= MANY_COPIES * copies.rows:
            yield (
                "Warning",
                f"{copies.repeats / copies.rows:.0%} of the rows of {name} repeat another. Copies can raise "
                "a member's weight in the merges, so ask where they come from.",
            )
