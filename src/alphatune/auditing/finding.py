"""What an audit found. It holds no row, score, update or gradient, so it can be handed to others."""

from typing import Literal

from pydantic import Field

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen
from alphatune.protocol.messages import Digest
from alphatune.records import phases


class Difference(Frozen):
    member: str | None
    """Whose task differs, or None for the operator's own work."""
    phase: str
    round: int = 0
    kind: str | None = None
    """The kind of request, if the difference is in one task."""
    asked: Digest | None = None
    reason: str

    @property
    def order(self) -> tuple[int, int]:
        return phases.PHASES.index(phases.BY_NAME[self.phase]), self.round

    def __str__(self) -> str:
        when = f"{self.phase}, round {self.round}" if self.round else self.phase
        task = f', "{self.kind}" request {self.asked[:12]}' if self.kind and self.asked else ""
        return f"{self.member or 'the operator'} ({when}{task}): {self.reason}"


class Stratum(Frozen):
    """Tasks of one kind in like rounds. Each stratum has a draw of its own."""

    phase: str
    kind: str
    rounds: tuple[int, int]
    """The first and the last."""
    tasks: int
    drawn: tuple[int, ...]
    """Indices from 0 among its tasks, which are in the order of the steps and then of each transcript."""


class ReplayedTask(Frozen):
    phase: str
    round: int
    kind: str
    asked: Digest
    gap: float | None = None
    """None if the replay gave the very bytes, and otherwise its relative distance from the kept answer."""


class Copies(Frozen):
    rows: int
    repeats: int
    """Rows that equal an earlier one."""
    near_share: float
    """The share of distinct rows that have a near-copy."""


class MemberFinding(Frozen):
    strata: tuple[Stratum, ...] = ()
    replayed: tuple[ReplayedTask, ...] = ()
    """The drawn tasks that agreed. The audit of a member ends at its first difference."""
    difference: Difference | None = None
    escape: float | None = None
    """The chance that a cheat in `share` of the tasks escapes, at most. It is None after a difference."""
    copies: Copies | None = None
    private_copies: Copies | None = Field(default=None, exclude=True, repr=False)
    """A private member's copies. They carry no noise, so the auditor sees them and no file does."""

    @property
    def tasks(self) -> int:
        return sum(stratum.tasks for stratum in self.strata)

    @property
    def shown_copies(self) -> Copies | None:
        return self.copies or self.private_copies


class OperatorFinding(Frozen):
    signatures: int = 0
    """How many tasks were found to be signed by their members."""
    steps: int = 0
    """How many steps were taken again from the members' answers, and agreed."""
    pilots_only: bool = False
    """Whether only the pilots' answers were kept, so that no later step could be taken again."""
    difference: Difference | None = None


class Finding(Frozen):
    format: Literal[1] = 1
    ledger_hash: Digest
    ledger_lines: int
    challenge: str
    """With the ledger's hash, it decides the draw."""
    challenge_was_given: bool
    tasks: int
    """How many tasks were to be drawn for each member."""
    share: float
    tolerance: float | None
    """None where no answers were kept, so that only the very same bytes agree."""
    members: dict[str, MemberFinding]
    operator: OperatorFinding | None
    unchecked: tuple[str, ...]

    @property
    def differences(self) -> list[Difference]:
        """Each party's first difference, the earliest first."""
        found = [party.difference for party in (*self.members.values(), self.operator) if party]
        return sorted(filter(None, found), key=lambda difference: difference.order)

    @property
    def passed(self) -> bool:
        return not self.differences

    def __bool__(self) -> bool:
        return self.passed


class Differs(VerificationError):
    """Ends a party's audit at its first difference. Outside an audit, it means that the records disagree."""

    def __init__(self, difference: Difference) -> None:
        super().__init__(difference)
        self.difference = difference
