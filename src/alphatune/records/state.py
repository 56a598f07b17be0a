"""Everything that a ledger says so far: the phase, the benefit, and the entries that have been read.

`records.reader` fills it in, and all else only reads it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from alphatune.mechanism import money
from alphatune.mechanism.money import as_whole_numbers
from alphatune.mechanism.vectors import Vector
from alphatune.methods.workload import Workloads
from alphatune.protocol.federation import Cause
from alphatune.protocol.messages import Assessment
from alphatune.records import files
from alphatune.records.entries import (
    Agreed,
    AppraisalRound,
    Appraised,
    BoostingRound,
    Cleared,
    Personalised,
    Settled,
    TuningRound,
    Voided,
    Work,
)
from alphatune.records.ledger import GENESIS, LATEST, Head, Version
from alphatune.schema.profile import Budget
from alphatune.terms import Terms
from alphatune.terms.offer import Offer

T = TypeVar("T")
Requests = Callable[[Workloads, int], Mapping[str, int]]

Matrix = list[list[float]]
BASELINE = "baseline"
"""What the scores call the model that a member uses today."""


def once(*kinds: str) -> Requests:
    """The requests of a step that asks each member once for each of these kinds."""
    return lambda workloads, t: dict.fromkeys(kinds, 1)


@dataclass(frozen=True, eq=False)
class Phase:
    """A part of a market. It has some steps, and a step is committed to the ledger whole."""

    name: str
    by_members: tuple[str, ...] = ()
    """The kinds of entry that members write. Outside rounds, each of `members` writes exactly one."""
    by_coordinator: tuple[str, ...] = ()
    """The kinds that the coordinator writes. The last ends the step; without any, the last member's does."""
    sealed: tuple[str, ...] = ()
    """The kinds that hold raw scores, which members do not show each other."""
    has_rounds: bool = False
    """Whether its steps are rounds, which are numbered from 1."""
    steps: Callable[["LedgerState"], int] = lambda state: 1
    """How many steps it has, given the ledger before it. A phase with none is skipped."""
    members: Callable[["LedgerState"], Sequence[str]] = lambda state: state.not_dropped
    """Who is asked anything."""
    requests: Requests = once()  # noqa: RUF009, as it is a function
    """For a round, the most requests of each kind that one member answers."""
    label: str = ""
    """What the plan, the cost and the progress call a phase that trains."""

    @property
    def asks_members(self) -> bool:
        return bool(self.by_members or self.label)

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.by_members + self.by_coordinator


@dataclass(frozen=True)
class Appraisal:
    """Benefit and its standard error at each round that measured them, in name order."""

    benefit_by_round: Mapping[int, Matrix]
    error_by_round: Mapping[int, Matrix]
    settled_rounds: range
    pilots: Vector = field(default_factory=lambda: np.zeros(0), compare=False)
    """Each pilot's own benefit matrix, under in-run appraisal."""

    @staticmethod
    def of_pilots(matrices: ArrayLike, t: int) -> "Appraisal":
        """Benefit is the pilots' mean, and its error their standard error, which is 0 for a lone pilot."""
        pilots = np.asarray(matrices, float)
        count = len(pilots)
        benefit = _sum_rounded_once(pilots) / count
        error = np.sqrt(_sum_rounded_once(np.square(pilots - benefit)) / (count * max(count - 1, 1)))
        return Appraisal({t: benefit.tolist()}, {t: error.tolist()}, range(t, t + 1), pilots)

    @cached_property
    def benefit(self) -> Matrix:
        return exact_mean([self.benefit_by_round[t] for t in self.settled_rounds])

    @cached_property
    def error(self) -> Matrix:
        return exact_mean([self.error_by_round[t] for t in self.settled_rounds])

    @cached_property
    def by_member_helped(self) -> tuple[Vector, Vector]:
        """Benefit and its error as arrays, in which row k is the help that member k gets."""
        return np.array(self.benefit, float).T.copy(), np.array(self.error, float).T.copy()


def exact_mean(matrices: Sequence[Matrix]) -> Matrix:
    """The mean of the numbers as the ledger writes them, taken exactly and rounded to the nearest float."""
    if len(matrices) == 1:
        # Adding zero turns −0.0 into 0.0. A row without a zero is shared, since a market may have a million.
        return [[cell + 0.0 for cell in row] if 0 in row else row for row in matrices[0]]

    def mean(rows: Sequence[Sequence[float]]) -> list[float]:
        n, (cells, unit) = len(rows[0]), as_whole_numbers([cell for row in rows for cell in row])
        return [sum(cells[k::n]) / (unit * len(rows)) for k in range(n)]

    return [*map(mean, zip(*matrices, strict=True))]


def _sum_rounded_once(matrices: Vector) -> Vector:
    rows = (zip(*row.tolist(), strict=True) for row in matrices.swapaxes(0, 1))
    return np.array([np.fromiter(map(math.fsum, cells), float) for cells in rows])


@dataclass(frozen=True)
class Absence:
    """When and why a member was dropped."""

    phase: str
    round: int
    cause: Cause
    waited: float
    """The seconds for which the operator says that it waited."""
    time: datetime
    anchor: str
    line: int
    """The anchor of the step that it interrupted, and the number of the line that records it."""

    @property
    def precedes_preview(self) -> bool:
        return self.phase in ("agree", "appraise", "solo")

    @property
    def withdraws(self) -> bool:
        """Whether it came before the member's offer was opened, so that the member has withdrawn."""
        return self.precedes_preview or self.phase in ("commit", "reveal")


@dataclass(frozen=True)
class Bills:
    """What is owed where an absent seller has forfeited something."""

    owed: Cleared
    forfeits: dict[str, dict[str, str]]


@dataclass(eq=False)
class Recorded:
    """The parts that nearly every reader needs. Each is None until the ledger reaches it."""

    terms: Terms | None = None
    agreed: Agreed | None = None
    appraisal: Appraisal | None = None
    cleared: Cleared | None = None


@dataclass(eq=False)
class LedgerState:
    # Where the ledger stands.
    phase: Phase | None
    """The phase under way, or None once the market has settled or is void."""
    version: Version = LATEST
    """The format of the last line."""
    head: Head = field(default_factory=Head)
    anchor: str = GENESIS
    """The ledger's hash when the present step began, which the step's signatures cover."""
    anchor_lines: dict[str, int] = field(default_factory=dict)
    """The number of the line whose hash each anchor so far is."""
    round: int = 0
    """The round under way, or 0 in a phase without rounds."""
    unopened: int = 0
    """How many sealed lines came without their opening."""

    # Who wrote it.
    keys: dict[str, str] = field(default_factory=dict)
    answered: set[tuple[str, str, str]] = field(default_factory=set)
    """The author, anchor and request of each signed line."""

    # What it records, in order.
    recorded: Recorded = field(default_factory=Recorded)
    appraisal_rounds: list[AppraisalRound] = field(default_factory=list)
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    previews: dict[str, Assessment] = field(default_factory=dict)
    appraised: Appraised | None = None
    appraised_at: Head = field(default_factory=Head)
    market: str | None = None
    """The ledger's hash when bidding opened."""
    is_trial: bool = False
    """Whether the bids are only being tried, so that nothing is owed."""
    commitments: dict[str, str] = field(default_factory=dict)
    withdrawn: tuple[str, ...] = ()
    """The members who chose to withdraw, and those who were dropped before their offers were opened."""
    absent: dict[str, Absence] = field(default_factory=dict)
    """The members who have been dropped, in that order."""
    interrupted: set[str] = field(default_factory=set)
    """The anchors of steps that were given up for an absence, whose answers the ledger does not hold."""
    bids: dict[str, int] = field(default_factory=dict)
    """In minor units. A member that withdrew bids 0."""
    offers: dict[str, Offer] = field(default_factory=dict)
    """The offers that have been opened."""
    influence: list[dict[str, float]] = field(default_factory=list)
    """What the rule gives for each round of tuning. It is empty if a custom rule's code was not at hand."""
    tuning_rounds: list[TuningRound] = field(default_factory=list)
    boosting_rounds: list[BoostingRound] = field(default_factory=list)
    personalised: Personalised | None = None
    assessments: dict[str, Assessment] = field(default_factory=dict)
    spent: dict[str, Budget] = field(default_factory=dict)
    """Under `[privacy]`, what each member has spent, as far as the opened lines say."""
    bills: Bills | None = None
    settled: Settled | None = None
    voided: Voided | None = None
    work: dict[str, list[Work]] = field(default_factory=dict)
    """What each step took, by the name of its phase."""
    released: object = None
    """What only `records.released` reads, in a ledger of an earlier format."""

    @property
    def is_latest(self) -> bool:
        return self.version == LATEST

    @property
    def terms(self) -> Terms:
        """The appraisal's terms, and from the opening of bids the market's."""
        return _reached(self.recorded.terms, "terms")

    @property
    def agreed(self) -> Agreed:
        return _reached(self.recorded.agreed, "schema")

    @property
    def appraisal(self) -> Appraisal:
        return _reached(self.recorded.appraisal, "benefit")

    @property
    def cleared(self) -> Cleared:
        return _reached(self.recorded.cleared, "payments")

    @property
    def not_dropped(self) -> tuple[str, ...]:
        members = self.terms.members
        return tuple(name for name in members if name not in self.absent) if self.absent else members

    @property
    def present(self) -> tuple[str, ...]:
        """The members who have neither withdrawn nor been dropped."""
        return tuple(name for name in self.not_dropped if name not in self.withdrawn)

    @property
    def unappraised(self) -> tuple[str, ...]:
        """The members who were dropped before their previews."""
        return tuple(name for name, absence in self.absent.items() if absence.precedes_preview)

    @property
    def appraised_members(self) -> tuple[str, ...]:
        gone = set(self.unappraised)
        return tuple(name for name in self.terms.members if name not in gone)

    @property
    def billed(self) -> Cleared:
        """What the rule decided, less what absent sellers forfeit. It is final once boosting has ended."""
        return self.bills.owed if self.bills else self.cleared

    @property
    def forfeits(self) -> dict[str, dict[str, str]]:
        """By absent seller and then by payer, what the payer keeps."""
        return self.bills.forfeits if self.bills else {}

    @property
    def payments(self) -> dict[str, str]:
        return self.billed.payments

    @property
    def asks(self) -> dict[str, str]:
        """Each ask above zero, as far as the opened offers have lowered it."""
        opened = self.terms.asks | {name: o.ask for name, o in self.offers.items() if o.ask is not None}
        return {name: ask for name, ask in opened.items() if money.units_in(ask)}

    @property
    def written_bids(self) -> dict[str, str]:
        return {
            name: money.format_units(units, self.terms.rules.decimals) for name, units in self.bids.items()
        }

    def model_files(self, member: str) -> tuple[str, ...]:
        """The shared models that a member is due once the market has settled."""
        if not self.settled or member in self.unappraised:
            return ()
        return (files.MODEL, files.FEDAVG) if member in self.cleared.took_part else (files.FEDAVG,)


def _reached(part: T | None, name: str) -> T:
    if part is None:
        raise LookupError(f"the ledger records no {name} yet")
    return part
