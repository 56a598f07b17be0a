"""Checking a run directory against its own ledger. Each file is checked, or is listed as not checked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path

from alphatune.errors import VerificationError
from alphatune.mechanism import money
from alphatune.mechanism.rules import Settle
from alphatune.records import derived_files, files, member_log, summary
from alphatune.records.derived_files import Drafts
from alphatune.records.member_log import PinnedContract
from alphatune.records.shared_models import check_model, check_start, recorded_models
from alphatune.records.state import LedgerState
from alphatune.records.store import read_state
from alphatune.records.summary import Summary
from alphatune.wording import counted, listing

Pages = Callable[[Path, LedgerState, Summary | None, str | None], Drafts]
"""Gives the pages of a directory with this ledger and result: the operator's, or the named member's."""

_MOST_NAMED = 8


@dataclass(frozen=True)
class Verification:
    """What a directory that passed was checked for."""

    ledger_hash: str
    payments: dict[str, Decimal]
    """What is owed, which is nothing in a void market or a trial."""
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]
    """What could not be checked from the files at hand."""


def verify(folder: Path, rule: Settle | None = None, pages: Pages = lambda *_: {}) -> Verification:
    """Raises VerificationError at the first thing that differs."""
    state, pinned = read_state(folder, rule), member_log.read_pinned(folder)
    checks = _Checks(folder, state, [f"the chain of {state.head.lines:,} ledger lines"])
    checks.authorship(pinned)
    payments = checks.void() if state.voided else checks.settlement()
    checks.models_and_schema()
    checks.remaining_files(pages, pinned.member if pinned else None)
    return Verification(state.head.digest, payments, tuple(checks.checked), tuple(checks.unchecked))


@dataclass
class _Checks:
    folder: Path
    state: LedgerState
    checked: list[str]
    unchecked: list[str] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    """The files that are in one of the two lists."""
    result: Summary | None = None
    """What the ledger gives, once the settlement has been checked."""

    def authorship(self, pinned: PinnedContract | None) -> None:
        state = self.state
        if state.keys:
            self.checked.append(f"the members' signatures on {len(state.answered):,} reports and bids")
        if state.head.lines and pinned:
            member_log.require_contract(state, pinned)
            self.checked.append(
                f"the terms and every member's key, against those that {pinned.member} agreed to"
            )
            self._log(pinned.member)
        elif state.keys:
            self.unchecked.append(
                "that the ledger's keys are the members' own, which each member's directory shows"
            )

    def void(self) -> dict[str, Decimal]:
        self._refuse_any("the market is void and nobody pays", files.RESULT, *files.PAYMENT_FILES)
        self.checked.append("that the market is void, so nobody pays")
        return self._nothing_owed()

    def _nothing_owed(self) -> dict[str, Decimal]:
        return dict.fromkeys(self.state.terms.members, money.to_decimal(0, self.state.terms.rules.decimals))

    def settlement(self) -> dict[str, Decimal]:
        state = self.state
        due = self.result = summary.summarise(state)
        self.checked.append("each bid against its commitment")
        if state.influence:
            self.checked.append(
                "benefit, influence and payments, recomputed from the members' reports and bids"
            )
        else:
            self.checked.append("that the payments sum to zero, and that nobody pays more than its bid")
            self.unchecked.append(
                f'the payments and influence, which follow the custom rule "{state.terms.rules.payment}". '
                "Code is never imported on a ledger's word; if you trust it, name it yourself with --rule"
            )
        if state.unopened:
            self.unchecked.append(self._sealed)
        self._file(files.RESULT, partial(derived_files.check_result, due=due))
        if state.is_trial:
            self._refuse_any("the run is a trial and nothing is owed", *files.PAYMENT_FILES)
            self.checked.append("that the run is a sweep's trial, so nothing is owed")
            return self._nothing_owed()
        for name, content in summary.payment_files(state, due).items():
            # The release that wrote format 1 had no netted list, so there it is checked only if present.
            if name != files.NETTED or state.format.version > 1 or (self.folder / name).exists():
                self._file(name, partial(derived_files.check_lines, name, due=content))
        self._refuse_any(
            "the payment rule has one pot, and nobody pays another member directly", files.TRANSFERS
        )
        return due.payments

    def models_and_schema(self) -> None:
        """A void market delivers nothing, so there these are checked only if they are present."""
        state = self.state
        checks = {name: partial(check_model, name, state=state) for name in recorded_models(state)}
        checks[files.SCHEMA] = partial(derived_files.check_schema, due=state.agreed.data_schema)
        if (start := state.terms.task.start) and (self.folder / files.START).is_file():
            checks[files.START] = partial(check_start, start=start)
        for name, check in checks.items():
            if state.settled or (self.folder / name).is_file():
                self._file(name, check)

    def remaining_files(self, pages: Pages, owner: str | None) -> None:
        """Pages change from one release to the next, so one that differs is listed and is not an error."""
        folder, state = self.folder, self.state
        same = derived_files.compare_pages(folder, pages(folder, state, self.result, owner))
        if agreeing := [name for name in same if same[name]]:
            self.checked.append(f"{counted(len(agreeing), 'page')}, drawn again from the ledger")
        differing = [name for name in same if not same[name]]
        if differing and not owner and self._sealed in self.unchecked:
            names = listing(differing, _MOST_NAMED)
            self.unchecked[self.unchecked.index(self._sealed)] += (
                f", and so the pages that show them: {names}"
            )
        else:
            self.unchecked += [
                f"{name}, which differs from the page that the ledger gives: it was edited, or another "
                "release drew it. Do not rely on it; delete it and repeat the run's command to draw it again"
                for name in differing
            ]
        bids = derived_files.compare_bids(folder, state, owner)
        self.unchecked += [f"{name}, which does not hold the ledger's bid" for name in bids if not bids[name]]
        others = derived_files.other_files(folder, self.seen | same.keys() | bids.keys())
        self.unchecked += [f"{name}, which is not drawn from this ledger" for name in others]

    @property
    def _sealed(self) -> str:
        return f"{self.state.unopened:,} sealed entries of raw scores, whose openings are not here"

    def _log(self, member: str) -> None:
        """A log that lacks a report which the ledger has may also lack one that the ledger dropped."""
        log = list(member_log.read_log(self.folder))
        member_log.require_reports(self.state, member, log)
        logged = {(member, sent.anchor, sent.asked) for sent in log}
        subject = f"that every report in the log of {member} is in the ledger"
        if not (self.folder / files.SENT).is_file():
            self.unchecked.append(f"{subject}, since {files.SENT} is not here")
        elif any(answer[0] == member for answer in self.state.answered - logged):
            self.unchecked.append(f"{subject}, since {files.SENT} has lost some lines")
        else:
            self.checked.append(subject)

    def _file(self, name: str, check: Callable[[bytes], None]) -> None:
        self.seen.add(name)
        if (self.folder / name).is_file():
            check((self.folder / name).read_bytes())
            self.checked.append(name)
        else:
            self.unchecked.append(f"{name}, which is not here")

    def _refuse_any(self, reason: str, *names: str) -> None:
        for name in names:
            if name not in self.seen and (self.folder / name).exists():
                raise VerificationError(f"{reason}, yet there is a {name}")
