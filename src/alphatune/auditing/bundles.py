"""One member's part of the operator's records, for a node that has lost its own copy or disputes it."""

from contextlib import closing
from pathlib import Path

from alphatune.auditing.history import History
from alphatune.errors import InputError
from alphatune.protocol import codec
from alphatune.records.archive import Archive


def export(run: Path, member: str | None, target: Path) -> Path:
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
