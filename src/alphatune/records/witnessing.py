"""What a member's own log says of the absences that the operator has recorded.

Nobody can prove that a member was silent. But the others' logs show for how long the market stood still, and
the member's own shows whether it had made or opened its offer.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from alphatune.records.member_log import SentReply
from alphatune.records.state import Absence, LedgerState
from alphatune.wording import duration

_SLACK_SECONDS, _SLACK_SHARE = 2, 0.01
"""The log has whole seconds, and two machines' clocks run a little apart."""
_AT_ANY_TIME = ("describe", "agree")
"""The operator asks these whenever it starts, so they show no step to be finished."""
_DEEDS = {"commit": "made", "reveal": "opened"}


def doubts(
    state: LedgerState, dropped: str, witness: str, log: Sequence[SentReply], now: datetime | None = None
) -> Iterator[str]:
    """Where the log of `witness` speaks against an absence. `now` is given as the absence is received."""
    absence, grace = state.absent[dropped], state.terms.rules.grace_seconds
    if dropped == witness:
        for sent in (sent for sent in log if sent.anchor == absence.anchor and sent.request in _DEEDS):
            yield f"the log of {witness} shows that it {_DEEDS[sent.request]} its offer at {sent.time}"
            break
    if absence.phase == "reveal" and absence.cause in ("away", "late") and absence.waited < grace:
        yield f"the operator waited {duration(absence.waited)}, and the terms give {duration(grace)}"
    passed = _longest_possible_wait(state, absence, log, now)
    if passed is not None and passed < absence.waited * (1 - _SLACK_SHARE) - _SLACK_SECONDS:
        yield (
            f"the operator says that it waited {duration(absence.waited)}, and the log of {witness} leaves "
            f"at most {duration(passed)} for that"
        )


def _longest_possible_wait(
    state: LedgerState, absence: Absence, log: Sequence[SentReply], now: datetime | None
) -> float | None:
    """The seconds from the member's last answer in a finished step to its first after the absence."""
    unfinished = {absence.anchor, *state.interrupted}
    lines = [
        (state.anchor_lines[sent.anchor], sent)
        for sent in log
        if sent.anchor in state.anchor_lines and sent.request not in _AT_ANY_TIME
    ]
    before = [sent for line, sent in lines if line < absence.line and sent.anchor not in unfinished]
    end = next((datetime.fromisoformat(sent.time) for line, sent in lines if line >= absence.line), now)
    return (end - datetime.fromisoformat(before[-1].time)).total_seconds() if before and end else None
