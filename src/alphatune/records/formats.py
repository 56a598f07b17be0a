"""The stored formats of a run, by version. A new run has the latest, and no other is continued."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from alphatune.errors import InputError
from alphatune.mechanism.rules import Settle
from alphatune.records import flags, payments, phases, summary
from alphatune.records.bodies import BodyReader
from alphatune.records.flags import Flag
from alphatune.records.ledger import Line
from alphatune.records.privacy_advice import cost_of_new_run
from alphatune.records.released import flags as released_flags
from alphatune.records.released import ledger as released_ledger
from alphatune.records.released import results as released_results
from alphatune.records.state import LedgerState, Phase
from alphatune.records.summary import Cost, Summary


class Bodies(Protocol):
    def read(self, line: Line, body: str) -> None:
        """Take a line's body into the state, or raise ValueError."""

    def end(self, phase: Phase) -> None:
        """Work out what follows once a phase is over."""


@dataclass(frozen=True)
class Format:
    """All that `verify` recomputes. It demands equality, so a released format gets frozen copies of these."""

    release: str
    """The release that wrote it."""
    phases: Sequence[Phase]
    bodies: Callable[[LedgerState, Settle | None], Bodies]
    flags: Callable[[LedgerState], list[Flag]]
    score_flags: Collection[str]
    """The kinds of flag that rest on a member's sealed scores."""
    cost: Callable[[LedgerState], Cost]
    summarise: Callable[[LedgerState], Summary]
    result_file: Callable[[Summary], str]
    payment_files: Callable[[LedgerState, Summary], dict[str, bytes]]
    optional_files: tuple[str, ...] = ()
    """The payment files that only a later release added to a run of this format."""


_FORMAT_2 = Format(
    "0.2.0",
    released_ledger.PHASES,
    released_ledger.ReleasedBodies,
    released_flags.flags,
    released_flags.SCORE_FLAGS,
    released_results.cost,
    released_results.summarise,
    released_results.result_file,
    released_results.payment_files,
)
FORMATS = {
    1: replace(_FORMAT_2, release="0.1.0", optional_files=("netted.csv",)),
    2: _FORMAT_2,
    3: Format(
        "0.3.0",
        phases.PHASES,
        BodyReader,
        flags.flags,
        flags.SCORE_FLAGS,
        summary.cost,
        summary.summarise,
        summary.result_file,
        payments.payment_files,
    ),
}


def format_of(state: LedgerState) -> Format:
    return FORMATS[state.version]


def require_latest(where: object, state: LedgerState) -> None:
    """Refuse to add to a run, or to build on an appraisal, that an earlier release wrote."""
    if state.is_latest:
        return
    written = f"{where} was written in format {state.version}, which this release reads but does not add to."
    if not state.phase:
        raise InputError(
            f"{written} Its market has ended, and `alphatune verify` and `alphatune predict` open it. "
            "Give a new market a new directory"
        )
    void = "end it with `alphatune consortium void`, " if state.keys else ""
    raise InputError(
        f"{written} Finish it with alphatune {format_of(state).release}, {void}or start afresh in a new "
        "directory" + (f". {cost_of_new_run(state.terms)}" if state.terms.privacy else "")
    )
