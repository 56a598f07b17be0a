"""Checking a run directory against its own ledger. Each file is checked, or is listed as not checked."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from alphatune.errors import VerificationError
from alphatune.mechanism import money
from alphatune.mechanism.rules import Settle
from alphatune.records import files, ledger, member_log, witnessing
from alphatune.records.flags import Flag
from alphatune.records.formats import format_of
from alphatune.records.ledger import Version
from alphatune.records.member_log import PinnedContract
from alphatune.records.shared_models import check_model, check_start, recorded_models
from alphatune.records.state import BASELINE, LedgerState
from alphatune.records.store import read_state
from alphatune.records.summary import Summary
from alphatune.schema import Schema
from alphatune.terms.difference import differences
from alphatune.wording import counted, listing

Drafts = Mapping[str, Callable[[], bytes | str]]
"""How to draw each file, by its path within the run directory."""

Pages = Callable[[Path, LedgerState, Summary | None, str | None], Drafts]
"""Gives the pages of a directory with this ledger and result: the operator's, or the named member's."""
_BINARY = (".safetensors", ".digests")
_MOST_NAMED = 8
_OLD_PAGE = "a page of an earlier release, which this one cannot draw again"
_NOT_DRAWN = "which is not drawn from this ledger"
_SOURCES = (files.AUDIT, files.LEDGER, files.OPENINGS, files.PINNED, files.SENT)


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
    payments = (
        checks.settlement() if state.settled else checks.void() if state.voided else checks.unfinished()
    )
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

    def unfinished(self) -> dict[str, Decimal]:
        """A run of an earlier format cannot be finished here, so it is checked as far as it goes."""
        state = self.state
        if state.is_latest or any(
            (self.folder / name).exists() for name in (files.RESULT, *files.PAYMENT_FILES)
        ):
            raise VerificationError(
                f"the ledger ends at line {state.head.lines} with no settlement, so nobody pays: "
                "the run is unfinished, or lines were dropped"
            )
        if state.unopened:
            self.unchecked.append(self._sealed)
        self.unchecked.append(
            "the rest of the market, which has not settled, so that nothing is owed. "
            f"alphatune {format_of(state).release} can finish it"
        )
        return self._nothing_owed()

    def _nothing_owed(self) -> dict[str, Decimal]:
        return dict.fromkeys(self.state.terms.members, money.to_decimal(0, self.state.terms.rules.decimals))

    def settlement(self) -> dict[str, Decimal]:
        state, format = self.state, format_of(self.state)
        due = self.result = format.summarise(state)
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
        if state.absent:
            self.checked.append(
                f"the bills without {listing([*state.absent], _MOST_NAMED)}, recomputed from the rounds "
                "served"
            )
        if state.unopened:
            self.unchecked.append(self._sealed)
        stored = format.result_file(due)
        self._file(
            files.RESULT,
            partial(
                check_result, due=due, stored=stored, score_flags=format.score_flags, previews=state.previews
            ),
        )
        if state.is_trial:
            self._refuse_any("the run is a trial and nothing is owed", *files.PAYMENT_FILES)
            self.checked.append("that the run is a sweep's trial, so nothing is owed")
            return self._nothing_owed()
        for name, content in format.payment_files(state, due).items():
            if name not in format.optional_files or (self.folder / name).exists():
                self._file(name, partial(check_lines, name, due=content))
        self._refuse_any(
            "the payment rule has one pot, and nobody pays another member directly", files.TRANSFERS
        )
        return due.payments

    def models_and_schema(self) -> None:
        """An unsettled market delivers nothing, so there these are checked only if they are present."""
        state = self.state
        checks = {name: partial(check_model, name, state=state) for name in recorded_models(state)}
        if agreed := state.recorded.agreed:
            checks[files.SCHEMA] = partial(check_schema, due=agreed.data_schema)
        if (start := state.terms.task.start) and (self.folder / files.START).is_file():
            checks[files.START] = partial(check_start, start=start)
        for name, check in checks.items():
            if state.settled or (self.folder / name).is_file():
                self._file(name, check)

    def remaining_files(self, pages: Pages, owner: str | None) -> None:
        """Pages change from one release to the next, so one that differs is listed and is not an error."""
        folder, state = self.folder, self.state
        same = compare_pages(folder, pages(folder, state, self.result, owner) if state.is_latest else {})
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
        bids = compare_bids(folder, state, owner)
        self.unchecked += [f"{name}, which does not hold the ledger's bid" for name in bids if not bids[name]]
        others = other_files(folder, self.seen | same.keys() | bids.keys())
        for name in others:
            is_old_page = name.endswith(".html") and not state.is_latest
            self.unchecked.append(f"{name}, {_OLD_PAGE if is_old_page else _NOT_DRAWN}")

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
        for name in self.state.absent:
            doubts = witnessing.doubts(self.state, name, member, log)
            self.unchecked += [f"that {name} was rightly dropped, since {doubt}" for doubt in doubts]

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


class _StatedResult(BaseModel):
    """A result.json of any format, with the fields in which another member's sealed scores may show."""

    model_config = ConfigDict(extra="allow", defer_build=True)

    format: Version
    scores: dict[str, Any]
    score_errors: dict[str, Any]
    flags: list[Flag]


def check_result(
    content: bytes, due: Summary, stored: str, score_flags: Collection[str], previews: Collection[str]
) -> None:
    """Only a file that is not the very one due is parsed, to pass over its layout and any sealed scores."""
    if content == stored.encode():
        return
    with ledger.reading(files.RESULT):
        stated = _StatedResult.model_validate_json(content).model_dump()
    sealed = set(due.members) - due.scores.keys()
    for table in ("scores", "score_errors"):
        stated[table] = {name: scores for name, scores in stated[table].items() if name not in sealed}
        for name, scores in stated[table].items():
            # A baseline's scores are in no ledger, and its member's folder may not be here.
            if isinstance(scores, dict) and BASELINE not in due.scores.get(name, {}):
                scores.pop(BASELINE, None)
    if isinstance(forecasts := stated.get("forecasts"), dict):
        stated["forecasts"] = {name: each for name, each in forecasts.items() if name in previews}
    stated["flags"] = [
        flag for flag in stated["flags"] if flag["member"] not in sealed or flag["kind"] not in score_flags
    ]
    for key, said, right in differences(stated, json.loads(stored)):
        raise VerificationError(f"{files.RESULT}: {key} is {said}, but the ledger gives {right}")


def check_lines(name: str, content: bytes, due: bytes) -> None:
    if content == due:
        return
    for number, (said, right) in enumerate(zip_longest(_lines(content), _lines(due), fillvalue=""), start=1):
        if said != right:
            raise VerificationError(f"{name}: line {number} is {said!r}, but the ledger gives {right!r}")


def check_schema(content: bytes, due: Schema) -> None:
    try:
        same = Schema.model_validate_json(content) == due
    except ValidationError:
        same = False
    if not same:
        raise VerificationError(f"{files.SCHEMA} is not the schema that the ledger records")


def compare_pages(folder: Path, drafts: Drafts) -> dict[str, bool]:
    """For each page that is here, whether it is the very page that this release draws."""
    present = {name: draft for name, draft in drafts.items() if (folder / name).is_file()}
    return {name: _lines((folder / name).read_bytes()) == _lines(draft()) for name, draft in present.items()}


def compare_bids(folder: Path, state: LedgerState, owner: str | None) -> dict[str, bool]:
    """For each file in which a member keeps its bid, whether it states the amount that the ledger does.

    The offer of a member that was dropped before it was opened is in no ledger, and counts for nothing.
    """
    unopened = {name for name, absence in state.absent.items() if absence.withdraws}
    return {
        path.relative_to(folder).as_posix(): name in unopened or _amount_in(path) == Decimal(bid)
        for name, bid in state.written_bids.items()
        for path in sorted((folder if name == owner else files.home_of(folder, name)).glob("bid*.json"))
    }


def other_files(folder: Path, known: Collection[str]) -> Iterator[str]:
    """What else is here and might state an amount. Hidden files and tensors do not.

    Another run's directory, such as a member's copy, is named whole.
    """
    pending = sorted(folder.iterdir(), reverse=True)
    while pending:
        name = (path := pending.pop()).relative_to(folder).as_posix()
        if name in known or name in _SOURCES or path.name.startswith(".") or path.suffix in _BINARY:
            continue
        is_whole = path.name == files.PRIVACY or (path / files.LEDGER).is_file()
        if path.is_dir() and not path.is_symlink() and not is_whole:
            pending += sorted(path.iterdir(), reverse=True)
        else:
            yield name


def _lines(content: bytes | str) -> list[str]:
    return (content if isinstance(content, str) else content.decode("utf-8-sig", "replace")).splitlines()


def _amount_in(path: Path) -> Decimal | None:
    try:
        return Decimal(json.loads(path.read_bytes())["amount"])
    except (ValueError, LookupError, TypeError, InvalidOperation):
        return None
