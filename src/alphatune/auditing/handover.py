"""What one party hands another for an audit: a member's part of the records, and a finding to check."""

from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from alphatune.auditing import draw, members
from alphatune.auditing.finding import Finding, MemberFinding
from alphatune.auditing.history import History
from alphatune.errors import InputError, VerificationError
from alphatune.protocol import codec
from alphatune.records import files, ledger, member_log
from alphatune.records.archive import Archive


def export_tasks(run: Path, member: str | None, target: Path) -> Path:
    """Write the member's transcripts and tasks, and nobody else's, into a new folder that is returned."""
    history = History(run)
    terms = history.state.recorded.terms
    if not terms or member is None or member not in terms.members:
        raise InputError(f"--export needs --member, with the name of a member of the market in {run}")
    if not terms.audit.keeps_requests:
        raise InputError("this market kept no requests, so there are none to export")
    if target.exists():
        raise InputError(f"--export {target}: give the name of a new folder")
    bundle = Archive(target)
    with closing(history.archive), bundle.adding(0):
        for step in (step for step in history.steps if member in step.lines[-1].transcripts):
            bundle.add(history.archive[step.lines[-1].transcripts[member]].decode())
            for task in history.tasks(step, member):
                bundle.add(*codec.spell_out(history.request(task)))
                if terms.audit.keeps_answers:
                    bundle.add(*codec.spell_out(history.answer(task)))
    return bundle.folder


def read_finding(path: Path) -> Finding:
    try:
        return Finding.model_validate_json(path.read_bytes())
    except FileNotFoundError as error:
        raise InputError(f"there is no file {path}") from error
    except ValidationError as error:
        raise InputError(ledger.unreadable(f"the finding {path}", error)) from error


def check_finding(folder: Path, finding: Finding) -> list[str]:
    """Returns what was checked, or raises VerificationError. That the replay took place cannot be checked."""
    history, pinned = History(folder), member_log.read_pinned(folder)
    heads = {step.lines[-1].number: files.sha256(step.raw_lines[-1][:-1]) for step in history.steps}
    heads[history.state.head.lines] = history.state.head.digest
    if heads.get(finding.ledger_lines) != finding.ledger_hash:
        raise VerificationError(f"the finding is about another ledger than the one in {folder}")
    history.steps = [step for step in history.steps if step.lines[-1].number <= finding.ledger_lines]
    checked = ["that the finding is about this ledger"]
    with closing(history.archive):
        for name, found in finding.members.items():
            if found.difference:
                continue
            _require_draw(finding, name, found)
            checked.append(f"that the draw of {name} and its chance of escape follow from the challenge")
            if not pinned or pinned.member == name:
                _require_tasks(history, name, found)
                checked.append(f"that the tasks replayed for {name} are the drawn ones of its transcripts")
    return checked


def _require_draw(finding: Finding, name: str, found: MemberFinding) -> None:
    sizes, stated = [s.tasks for s in found.strata], [list(s.drawn) for s in found.strata]
    count = sum(map(len, stated))
    if (
        min(sizes, default=0) < 1
        or count not in (finding.tasks, found.tasks)
        or stated != draw.draw(finding.challenge, finding.ledger_hash, name, sizes, count)
        or len(found.replayed) != count
        or found.escape != draw.escape(sizes, [*map(len, stated)], finding.share)
    ):
        raise VerificationError(f"the finding's draw of {name} does not follow from its challenge")


def _require_tasks(history: History, name: str, found: MemberFinding) -> None:
    strata = members.strata(history, name, len(found.replayed))
    if [len(own) for own in strata.values()] != [stratum.tasks for stratum in found.strata]:
        raise VerificationError(f"the finding does not count the tasks of {name} as its transcripts do")
    due = members.at_indices(strata, [stratum.drawn for stratum in found.strata])
    stated = sorted((task.phase, task.round, task.asked) for task in found.replayed)
    if stated != sorted((step.phase.name, step.round, task.asked) for step, task in due):
        raise VerificationError(f"the finding lists other tasks of {name} than were drawn")
