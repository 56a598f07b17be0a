"""The one reader of a ledger, which the coordinator, the members, the reports and `verify` all go through.

Reading is also checking. This module checks that each line is in its place and by its author, as
its format's phases declare them. The format's reader of bodies checks that what it says follows from the
lines before.
"""

from collections.abc import Iterable

from pydantic import ValidationError

from alphatune.errors import VerificationError
from alphatune.frozen import upgrade_advice
from alphatune.mechanism.rules import Settle
from alphatune.records import attendance, ledger, phases
from alphatune.records.bodies import require
from alphatune.records.entries import Absent
from alphatune.records.formats import format_of
from alphatune.records.ledger import Line, Opening
from alphatune.records.state import LedgerState, Phase
from alphatune.records.transcripts import is_due


class LedgerReader:
    def __init__(self, rule: Settle | None = None) -> None:
        """`rule` is the function of a custom payment rule. It is never imported on a ledger's word."""
        self.state, self._rule = LedgerState(phases.OPEN), rule
        self._bodies = format_of(self.state).bodies(self.state, rule)
        self._steps_done = 0
        self._authors: set[str] = set()
        """The members who have written in the present step."""
        self._is_within_step = False

    def read(self, raw_lines: Iterable[bytes], raw_openings: Iterable[bytes] = ()) -> None:
        """Go on from the head through more lines, with whatever openings are at hand."""
        openings = ledger.read_openings(raw_openings)
        opening = next(openings, None)
        for line, head in ledger.read_lines(raw_lines, self.state.head):
            self.state.head = head
            own = opening if opening and opening.number == line.number else None
            try:
                self._enter(line, own)
            except ValueError as error:
                if advice := upgrade_advice(f"ledger line {line.number}", error):
                    raise VerificationError(advice) from error
                reason = ledger.first_reason(error) if isinstance(error, ValidationError) else error
                raise VerificationError(f"ledger line {line.number} ({line.kind}): {reason}") from error
            opening = next(openings, None) if own else opening
        if opening:
            raise VerificationError(f"there is an opening for line {opening.number}, which the ledger lacks")

    def _enter(self, line: Line, opening: Opening | None) -> None:
        state = self.state
        self._check_format(line)
        phase = self._check_place(line)
        self._check_signature(line)
        if line.author is not None:
            require(phase.has_rounds or line.author not in self._authors, f"{line.author} wrote it twice")
            self._authors.add(line.author)
        is_last = line.kind in phase.by_coordinator[-1:]
        may_record = set(phase.members(state)) if line.transcripts and is_last and is_due(state) else set()
        require(line.transcripts.keys() <= may_record, "it has a transcript that does not belong here")
        if is_last and phase.by_members and not phase.has_rounds:
            for name in sorted(set(phase.members(state)) - self._authors):
                raise ValueError(f"the {phase.by_members[0]} of {name} is missing")
        if opening:
            require(line.kind in phase.sealed and opening.seal == line.body, "its opening does not match")
        if opening or line.kind not in phase.sealed:
            self._bodies.read(line, opening.body if opening else line.body)
        else:
            state.unopened += 1
        if state.voided:
            state.phase, state.round = None, 0
        elif line.kind == Absent.kind:
            self._interrupt(phase)
        elif is_last or (not phase.by_coordinator and len(self._authors) == len(phase.members(state))):
            self._end_step()
        else:
            self._is_within_step = True

    def _check_place(self, line: Line) -> Phase:
        state, phase = self.state, self.state.phase
        if phase is None:
            raise ValueError("expected no further entry here")
        voids = line.kind == "voided" and state.recorded.agreed is not None
        drops = (
            line.kind == Absent.kind and phase.asks_members and state.is_latest and not self._is_within_step
        )
        require(line.kind in phase.kinds or voids or drops, f"expected {' or '.join(phase.kinds)} here")
        authors = phase.members(state) if line.kind in phase.by_members else (None,)
        require(line.author in authors, f"{line.author or 'the coordinator'} cannot be its author")
        require(line.round == state.round, f"it is for round {line.round} during round {state.round}")
        return phase

    def _check_format(self, line: Line) -> None:
        """The first line gives the format. Only format 1 could change, to 2, where the bids open."""
        state, was = self.state, self.state.version
        may_change = line.number == 1 or (was, line.version, line.kind) == (1, 2, "bidding")
        require(
            line.version == was or may_change, f"it has format {line.version} in a ledger of format {was}"
        )
        state.version = line.version
        if line.number == 1:
            state.phase, self._bodies = format_of(state).phases[0], format_of(state).bodies(state, self._rule)

    def _check_signature(self, line: Line) -> None:
        state = self.state
        if line.author not in state.keys:
            require(line.signature is None and line.asked is None, "it is signed, but its author has no key")
            return
        author, asked = str(line.author), line.asked or ""
        said = ledger.line_statement(state.anchor, line.kind, line.round, author, asked, line.body)
        require(
            ledger.is_signed(said, line.signature or "", state.keys[author]),
            f"{author} did not sign this: the line, or one before it, is not what {author} saw and sent",
        )
        state.answered.add((author, state.anchor, asked))

    def _interrupt(self, phase: Phase) -> None:
        """The step is taken afresh. Commitments and openings keep their anchor, and so stay signed."""
        state = self.state
        if phase.by_coordinator:
            state.interrupted.add(state.anchor)
            state.anchor = state.head.digest
        if phase is phases.APPRAISE and attendance.restarts_appraisal(state.terms, state.round):
            self._steps_done = 0
        self._move_on()

    def _end_step(self) -> None:
        self.state.anchor, self._authors, self._is_within_step = self.state.head.digest, set(), False
        self._steps_done += 1
        self._move_on()

    def _move_on(self) -> None:
        """Pass each phase that has no step left."""
        state, order = self.state, format_of(self.state).phases
        while state.phase and self._steps_done >= state.phase.steps(state):
            self._bodies.end(state.phase)
            state.phase, self._steps_done = next(iter(order[order.index(state.phase) + 1 :]), None), 0
            state.anchor = state.head.digest
        state.anchor_lines.setdefault(state.anchor, state.head.lines)
        state.round = self._steps_done + 1 if state.phase and state.phase.has_rounds else 0
