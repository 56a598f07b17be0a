"""The scores that stay in a member's own folder: all those of a private member, and those of a baseline."""

from pathlib import Path
from typing import Literal

from alphatune.frozen import Frozen
from alphatune.protocol.messages import Assessment, Error, Score
from alphatune.records import files, ledger, member_log
from alphatune.records.state import BASELINE, LedgerState

ON_RETURN = "return"
"""It stands in place of a split for the test scores that an absent member works out when it returns."""


class BaselineScores(Frozen):
    """Each table is by metric, with None where the baseline has no such score."""

    format: Literal[1] = 1
    scores: dict[str, Score | None]
    errors: dict[str, Error | None]
    gap_errors: dict[str, Error | None]
    """The paired standard error of its gap to the member's final model."""

    def added_to(self, assessment: Assessment) -> Assessment:
        final = assessment.personal or assessment
        gaps = {"gap_errors": final.gap_errors | {BASELINE: self.gap_errors}}
        tables = {
            "scores": assessment.scores | {BASELINE: self.scores},
            "errors": assessment.errors | {BASELINE: self.errors},
        }
        changed = {"personal": final.model_copy(update=gaps)} if assessment.personal else gaps
        return assessment.model_copy(update={**tables, **changed})


def write_baseline(home: Path, scores: BaselineScores | None) -> None:
    """Keep the baseline's scores on the test rows, or remove any that are stale."""
    if scores:
        files.write_atomically(home / files.BASELINE, scores.model_dump_json(indent=2))
    else:
        (home / files.BASELINE).unlink(missing_ok=True)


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
    if not (state.appraised and (state.terms.privacy or state.settled)):
        return
    if state.keys:
        homes = {pinned.member: folder} if (pinned := member_log.read_pinned(folder)) else {}
    else:
        homes = {name: files.home_of(folder, name) for name in state.terms.members}
    for name, home in homes.items():
        if state.terms.privacy:
            _add(home, "validation", name, state.previews)
        if state.terms.privacy and state.settled:
            _add(home, "test", name, state.assessments)
        if name in state.assessments and (path := home / files.BASELINE).is_file():
            with ledger.reading(path):
                baseline = BaselineScores.model_validate_json(path.read_bytes())
            state.assessments[name] = baseline.added_to(state.assessments[name])


def _add(home: Path, split: str, name: str, into: dict[str, Assessment]) -> None:
    if name not in into and (assessment := read(home, split)):
        into[name] = assessment


def _path(home: Path, split: str) -> Path:
    return home / ".scores.json" if split == ON_RETURN else home / files.PRIVACY / f"{split}-scores.json"
