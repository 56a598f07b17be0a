"""A private member's scores, which stay in its own folder and never enter the ledger."""

from pathlib import Path

from alphatune.protocol.messages import Assessment
from alphatune.records import files, ledger, member_log
from alphatune.records.state import LedgerState

ON_RETURN = "return"
"""It stands in place of a split for the test scores that an absent member works out when it returns."""


def write(home: Path, split: str, assessment: Assessment) -> None:
    files.write_atomically(_path(home, split), assessment.model_dump_json(indent=2))


def read(home: Path, split: str) -> Assessment | None:
    path = _path(home, split)
    with ledger.reading(path):
        return Assessment.model_validate_json(path.read_bytes()) if path.is_file() else None


def fill_in(folder: Path, state: LedgerState) -> None:
    """Give the state the scores of each member whose folder is here. A deployed operator has none."""
    if state.settled and state.absent and (own := member_log.read_pinned(folder)):
        _add(folder, ON_RETURN, own.member, state.assessments)
    if not (state.appraised and state.terms.privacy):
        return
    if state.keys:
        homes = {pinned.member: folder} if (pinned := member_log.read_pinned(folder)) else {}
    else:
        homes = {name: files.home_of(folder, name) for name in state.terms.members}
    for name, home in homes.items():
        _add(home, "validation", name, state.previews)
        if state.settled:
            _add(home, "test", name, state.assessments)


def _add(home: Path, split: str, name: str, into: dict[str, Assessment]) -> None:
    if name not in into and (assessment := read(home, split)):
        into[name] = assessment


def _path(home: Path, split: str) -> Path:
    return home / ".scores.json" if split == ON_RETURN else home / files.PRIVACY / f"{split}-scores.json"
