"""The phases of a market, each declared once.

The ledger's reader, a deployed member's request policy, the progress display and the coordinator's loop all
read this table. A phase has some steps, and a step is committed to the ledger whole.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from alphatune.terms.methods import Workloads

if TYPE_CHECKING:
    from alphatune.records.state import LedgerState

Requests = Callable[[Workloads, int], Mapping[str, int]]


def _once(*kinds: str) -> Requests:
    return lambda workloads, t: dict.fromkeys(kinds, 1)


@dataclass(frozen=True, eq=False)
class Phase:
    name: str
    by_members: tuple[str, ...] = ()
    """The kinds of entry that members write. Outside rounds, each of `members` writes exactly one."""
    by_coordinator: tuple[str, ...] = ()
    """The kinds that the coordinator writes. The last ends the step; without any, the last member's does."""
    sealed: tuple[str, ...] = ()
    """The kinds that hold raw scores, which members do not show each other."""
    has_rounds: bool = False
    """Whether its steps are rounds, which are numbered from 1."""
    steps: Callable[[LedgerState], int] = lambda state: 1
    """How many steps it has, given the ledger before it. A phase with none is skipped."""
    members: Callable[[LedgerState], Sequence[str]] = lambda state: state.terms.members
    """Who is asked anything."""
    requests: Requests = _once()  # noqa: RUF009, as it is a function
    """For a round, the most requests of each kind that one member answers."""
    label: str = ""
    """What the plan, the cost and the progress call a phase that trains."""

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.by_members + self.by_coordinator


OPEN = Phase("open", by_coordinator=("opened",))
AGREE = Phase("agree", by_coordinator=("agreed",))
APPRAISE = Phase(
    "appraise",
    by_members=("benefit", "score"),
    by_coordinator=("pilots", "curve", "appraisal-round"),
    sealed=("score", "curve"),
    has_rounds=True,
    steps=lambda state: state.terms.appraisal.facts.rounds(state.terms),
    requests=lambda workloads, t: workloads.appraisal.requests(t),
    label="appraisal",
)
SOLO = Phase(
    "solo",
    by_members=("preview",),
    by_coordinator=("appraised",),
    sealed=("preview",),
    requests=_once("train-alone", "personalise", "assess"),
    label="solo",
)
OFFER = Phase("offer", by_coordinator=("bidding",))
COMMIT = Phase("commit", by_members=("commitment",), requests=_once("commit"))
REVEAL = Phase(
    "reveal",
    by_members=("bid",),
    steps=lambda state: bool(state.present),
    members=lambda state: state.present,
    requests=_once("reveal"),
)
CLEAR = Phase("clear", by_coordinator=("cleared",), steps=lambda state: state.format.records_clearing)
TUNE = Phase(
    "tune",
    by_members=("score",),
    by_coordinator=("curve", "tuning-round"),
    sealed=("score", "curve"),
    has_rounds=True,
    steps=lambda state: state.terms.rounds if state.cleared.took_part else 0,
    members=lambda state: state.cleared.took_part,
    requests=lambda workloads, t: workloads.tuning.requests(t),
    label="tuning",
)
PERSONAL = Phase(
    "personal",
    by_coordinator=("personalised",),
    steps=lambda state: state.terms.personal.enabled and bool(state.cleared.took_part),
    members=lambda state: state.cleared.took_part,
    requests=_once("personalise"),
    label="personal",
)
SETTLE = Phase(
    "settle",
    by_members=("assessment",),
    by_coordinator=("settled",),
    sealed=("assessment",),
    members=lambda state: state.present,
    requests=_once("assess"),
)

PHASES = (OPEN, AGREE, APPRAISE, SOLO, OFFER, COMMIT, REVEAL, CLEAR, TUNE, PERSONAL, SETTLE)
BY_NAME = {phase.name: phase for phase in PHASES}
SEALED = frozenset(kind for phase in PHASES for kind in phase.sealed)


def between(first: Phase | None, before: Phase | None = None) -> tuple[Phase, ...]:
    """The phases from `first` up to, and without, `before`. None stands for the end of the market."""
    places = [PHASES.index(phase) if phase else len(PHASES) for phase in (first, before)]
    return PHASES[places[0] : places[1]]
