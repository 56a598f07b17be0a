"""The phases of a market, each declared once.

The ledger's reader, a deployed member's request policy, the progress display and the coordinator's loop all
read this table.
"""

from alphatune.methods import appraisal_of
from alphatune.methods.boosting import requests as boosting_requests
from alphatune.records import attendance, boosting
from alphatune.records.state import Phase, once

OPEN = Phase("open", by_coordinator=("opened",))
AGREE = Phase("agree", by_coordinator=("agreed",))
APPRAISE = Phase(
    "appraise",
    by_members=("benefit", "score"),
    by_coordinator=("pilots", "curve", "appraisal-round"),
    sealed=("score", "curve"),
    has_rounds=True,
    steps=lambda state: appraisal_of(state.terms).rounds(state.terms),
    requests=lambda workloads, t: workloads.appraisal.requests(t),
    label="appraisal",
)
SOLO = Phase(
    "solo",
    by_members=("preview",),
    by_coordinator=("appraised",),
    sealed=("preview",),
    requests=once("train-alone", "personalise", "assess"),
    label="solo",
)
OFFER = Phase("offer", by_coordinator=("bidding",))
COMMIT = Phase("commit", by_members=("commitment",), requests=once("commit"))
REVEAL = Phase(
    "reveal",
    by_members=("bid",),
    steps=lambda state: bool(state.present),
    members=lambda state: state.present,
    requests=once("reveal"),
)
CLEAR = Phase("clear", by_coordinator=("cleared",))
TUNE = Phase(
    "tune",
    by_members=("score",),
    by_coordinator=("curve", "tuning-round"),
    sealed=("score", "curve"),
    has_rounds=True,
    steps=lambda state: state.terms.rounds if attendance.trainers(state) else 0,
    members=lambda state: sorted({*attendance.trainers(state), *attendance.licensed(state)}),
    requests=lambda workloads, t: workloads.tuning.requests(t),
    label="tuning",
)
BOOST = Phase(
    "boost",
    by_coordinator=("boosting-round",),
    has_rounds=True,
    steps=boosting.rounds,
    members=TUNE.members,
    requests=lambda workloads, t: boosting_requests(t),
    label="boosting",
)
PERSONAL = Phase(
    "personal",
    by_coordinator=("personalised",),
    steps=lambda state: state.terms.personal.enabled and bool(attendance.licensed(state)),
    members=attendance.licensed,
    requests=once("personalise"),
    label="personal",
)
SETTLE = Phase(
    "settle",
    by_members=("assessment",),
    by_coordinator=("settled",),
    sealed=("assessment",),
    members=lambda state: state.present,
    requests=once("assess"),
)

PHASES = (OPEN, AGREE, APPRAISE, SOLO, OFFER, COMMIT, REVEAL, CLEAR, TUNE, BOOST, PERSONAL, SETTLE)
BY_NAME = {phase.name: phase for phase in PHASES}
SEALED = frozenset(kind for phase in PHASES for kind in phase.sealed)


def between(first: Phase | None, before: Phase | None = None) -> tuple[Phase, ...]:
    """The phases from `first` up to, and without, `before`. None stands for the end of the market."""
    start, stop = (PHASES.index(phase) if phase else len(PHASES) for phase in (first, before))
    return PHASES[start:stop]
