"""Everything that a ledger says so far. `records.reader` fills it in, and all else only reads it."""

from dataclasses import dataclass, field
from typing import TypeVar

from alphatune.mechanism import money
from alphatune.protocol.messages import Assessment
from alphatune.records import files, formats, phases
from alphatune.records.benefit import Appraisal
from alphatune.records.entries import (
    Agreed,
    AppraisalRound,
    Appraised,
    Cleared,
    Personalised,
    Settled,
    TuningRound,
    Voided,
)
from alphatune.records.formats import Format
from alphatune.records.ledger import GENESIS, Head
from alphatune.records.phases import Phase
from alphatune.schema.privacy import Budget
from alphatune.terms import Terms

T = TypeVar("T")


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
    format: Format = formats.LATEST
    head: Head = field(default_factory=Head)
    anchor: str = GENESIS
    """The ledger's hash when the present step began, which the step's signatures cover."""
    phase: Phase | None = phases.OPEN
    """The phase under way, or None once the market has settled or is void."""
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
    bids: dict[str, int] = field(default_factory=dict)
    """In minor units. A member that withdrew bids 0."""
    influence: list[dict[str, float]] = field(default_factory=list)
    """What the rule gives for each round of tuning. It is empty if a custom rule's code was not at hand."""
    tuning_rounds: list[TuningRound] = field(default_factory=list)
    personalised: Personalised | None = None
    assessments: dict[str, Assessment] = field(default_factory=dict)
    spent: dict[str, Budget] = field(default_factory=dict)
    """Under `[privacy]`, what each member has spent, as far as the opened lines say."""
    settled: Settled | None = None
    voided: Voided | None = None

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
    def result_format(self) -> Format:
        """The oldest format whose result.json can describe this market, for the programs that read it."""
        fitting = (format for format in formats.FORMATS.values() if format.holds(self.terms))
        return next(format for format in fitting if format.records_clearing or not self.withdrawn)

    @property
    def present(self) -> tuple[str, ...]:
        """The members who have not withdrawn."""
        return tuple(name for name in self.terms.members if name not in self.withdrawn)

    @property
    def payments(self) -> dict[str, str]:
        return self.cleared.payments

    @property
    def written_bids(self) -> dict[str, str]:
        return {
            name: money.format_units(units, self.terms.rules.decimals) for name, units in self.bids.items()
        }

    def model_files(self, member: str) -> tuple[str, ...]:
        """The shared models that a member is due once the market has settled."""
        if not self.settled:
            return ()
        return (files.MODEL, files.FEDAVG) if member in self.cleared.took_part else (files.FEDAVG,)


def _reached(part: T | None, name: str) -> T:
    if part is None:
        raise LookupError(f"the ledger records no {name} yet")
    return part
