"""The public call, which audits whatever can be audited from a directory and the data that is at hand."""

import math
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from alphatune import interrupts
from alphatune.api.market import Market, Resolved, continued_in, resolved
from alphatune.auditing import members, merges
from alphatune.auditing.finding import Difference, Differs, Finding, MemberFinding, OperatorFinding
from alphatune.auditing.history import History
from alphatune.auditing.replay import ReplayMember
from alphatune.consortium.contracts import read_terms
from alphatune.errors import InputError
from alphatune.learners.network.builder import ModelBuilder
from alphatune.mechanism.overlap import overlap_of
from alphatune.methods import appraisal_binding, workloads_of
from alphatune.protocol.messages import RowDigests
from alphatune.records import files, member_log, phases
from alphatune.records.state import LedgerState
from alphatune.records.transcripts import kept_pilot_rounds, operator_keeps_answers
from alphatune.terms.database import is_url
from alphatune.terms.difference import differences
from alphatune.terms.plugins import Plugins
from alphatune.terms.values import StrPath
from alphatune.wording import suggestion

_KEEP = 'set audit.keep = "{}" before the next market begins'


@interrupts.watched()
def audit(
    out: StrPath,
    market: Market | StrPath,
    member: str | None = None,
    tasks: int = 20,
    *,
    challenge: str | None = None,
    share: float = 0.1,
    tolerance: float = 1e-3,
    overrides: Mapping[str, Any] | None = None,
    data: StrPath | None = None,
) -> Finding:
    """Replay `tasks` drawn tasks of each member whose data is here, and the operator's merges where it can.

    `out` is a run directory or a node's own, and is only read. A difference is in the finding that is
    returned, and damaged records raise `VerificationError`. `challenge` decides the draw, and is random by
    default. The chance of escape is given for a cheat in `share` of the tasks. Where answers were kept, a
    replay may be off by `tolerance` times its length. `overrides` and `data` change a market file as `--set`
    and `--data` do.
    """
    _require_settings(tasks, share, tolerance, challenge)
    folder, history = Path(out), History(Path(out))
    state, pinned = history.state, member_log.read_pinned(folder)
    if not any(step.lines[-1].transcripts for step in history.steps):
        raise InputError(f"the market in {folder} has not finished a round, so there is nothing to audit")
    if pinned:
        member_log.require_contract(state, pinned)
    names = _whom(history, member, pinned.member if pinned else None)
    given = _read_market(market, state, names, overrides or {}, data, folder)
    _require_terms(given, state, folder)
    keys = state.terms.audit
    settings = members.Settings(
        challenge or secrets.token_hex(16), tasks, share, tolerance if keys.keeps_answers else None
    )
    with closing(history.archive), interrupts.temporary_folder("alphatune-audit-") as scratch:
        site = _Site(history, given, ModelBuilder(given.terms, given.plugins), scratch, bool(pinned))
        if keys.keeps_requests or not names:
            found = {name: site.audit_member(name, settings) for name in names}
            operator = None if pinned or member else site.audit_operator()
        else:
            found, operator = site.audit_everything()
    if difference := site.overlap_difference():
        operator = (operator or OperatorFinding()).model_copy(update={"difference": difference})
    return Finding(
        ledger_hash=state.head.digest,
        ledger_lines=state.head.lines,
        challenge=settings.challenge,
        challenge_was_given=challenge is not None,
        tasks=tasks,
        share=share,
        tolerance=settings.tolerance,
        members=found,
        operator=operator,
        unchecked=tuple(_unchecked(history, found, operator, site.has_all_rows)),
    )


@dataclass(frozen=True)
class _Site:
    history: History
    market: Resolved
    builder: ModelBuilder
    scratch: Path
    is_node: bool
    _row_digests: dict[str, RowDigests] = field(default_factory=dict)
    """Those of each member whose data has been opened, and is the data that the ledger records."""

    @property
    def has_all_rows(self) -> bool:
        return len(self._row_digests) == len(self.history.state.agreed.members)

    def overlap_difference(self) -> Difference | None:
        """The first share of rows in common that the ledger misstates, if everyone's rows are here."""
        if not self.has_all_rows:
            return None
        held, stated = dict(sorted(self._row_digests.items())), self.history.state.agreed.overlap
        due = overlap_of(held)
        for name, holder in sorted({(i, k) for shares in (stated, due) for i in shares for k in shares[i]}):
            said, right = (shares.get(name, {}).get(holder, 0.0) for shares in (stated, due))
            if said != right:
                reason = (
                    f"it records that {holder} holds {said:.2%} of the rows of {name}, and their data gives "
                    f"{right:.2%}"
                )
                return Difference(member=None, phase=phases.AGREE.name, reason=reason)
        return None

    def audit_member(self, name: str, settings: members.Settings) -> MemberFinding:
        workloads = workloads_of(self.market.terms, self.market.plugins)
        return members.audit(self.history, name, settings, workloads, lambda: self._replay_member(name))

    def audit_operator(self) -> OperatorFinding | None:
        history, terms = self.history, self.history.state.terms
        if kept := {step for step in history.steps if operator_keeps_answers(terms, step.phase, step.round)}:
            found = merges.audit(
                history, self.builder, merges.kept_answers(history), self.scratch / "run", kept
            )
            return found.model_copy(update={"pilots_only": not terms.audit.keeps_answers})
        return merges.check_signatures(history) if history.state.keys else None

    def audit_everything(self) -> tuple[dict[str, MemberFinding], OperatorFinding | None]:
        """Without kept requests, the only way to have one is to run the whole market again up to it."""
        history, names = self.history, self.history.contributors
        try:
            replaying = {name: self._replay_member(name) for name in names}
        except Differs as error:
            return {str(error.difference.member): MemberFinding(difference=error.difference)}, None
        answers = merges.fresh_answers(replaying)
        operator = merges.audit(history, self.builder, answers, self.scratch / "run", set(history.steps))
        if difference := operator.difference:
            blamed = {difference.member: MemberFinding(difference=difference)} if difference.member else {}
            return blamed, operator.model_copy(update={"difference": None}) if blamed else operator
        return {name: members.replayed_whole(history, replaying[name]) for name in names}, operator

    def _replay_member(self, name: str) -> ReplayMember:
        folder, agreed = self.history.folder, self.history.state.agreed
        home = folder if self.is_node else files.home_of(folder, name)
        member = ReplayMember(
            name, self.market.configs[name], self.builder, agreed, home, files.home_of(self.scratch, name)
        )
        if member.row_digests:
            self._row_digests[name] = member.row_digests
        return member


def _require_settings(tasks: int, share: float, tolerance: float, challenge: str | None) -> None:
    checks = {
        f"tasks is {tasks}; give a whole number of 1 or more": isinstance(tasks, int) and tasks > 0,
        f"share is {share}; give a share of the tasks above 0 and up to 1, such as 0.1": 0 < share <= 1,
        f"tolerance is {tolerance}; give 0 or more, such as 0.001": 0 <= tolerance < math.inf,
        "challenge is empty; give some text that the member could not foresee": challenge != "",
    }
    if problems := [problem for problem, holds in checks.items() if not holds]:
        raise InputError(*problems)


def _whom(history: History, member: str | None, owner: str | None) -> tuple[str, ...]:
    """The members whose tasks are replayed. A deployed operator has nobody's data."""
    state, folder, everyone = history.state, history.folder, history.state.terms.members
    if member is not None and member not in everyone:
        raise InputError(f'there is no member "{member}" in {folder}; {suggestion(member, everyone)}')
    if owner and member not in (None, owner):
        raise InputError(f"{folder} belongs to {owner}; audit {member} in its own directory")
    if (name := owner or member) and name not in history.contributors:
        raise InputError(f"{name} was dropped before it had finished a round, so there is nothing to audit")
    names = (name,) if name else () if state.keys else history.contributors
    if state.terms.audit.keeps_requests or not names:
        return names
    if state.keys:
        raise InputError(f"this market kept no requests, so none can be replayed; {_KEEP.format('requests')}")
    return history.contributors


def _read_market(
    market: Market | StrPath,
    state: LedgerState,
    names: tuple[str, ...],
    overrides: Mapping[str, Any],
    data: StrPath | None,
    out: Path,
) -> Resolved:
    """Of a market file, only the tables of the members who are audited are read."""
    if data is not None and len(names) != 1:
        raise InputError("--data is one member's data; name that member with --member")
    if isinstance(market, Market):
        own = (
            {}
            if data is None
            else {f"members.{names[0]}.data": data if is_url(data) else Path(data).absolute()}
        )
        return resolved(
            continued_in(market.replace({**overrides, **own}) if overrides or own else market, out)
        )
    if len(names) > 1:
        return resolved(continued_in(Market.from_toml(market, overrides), out))
    path, source = Path(market), None if data is None else os.fspath(data)
    terms, configs = read_terms(path, overrides, next(iter(names), None), source, out)
    return Resolved(terms, configs, Plugins(path.absolute().parent))


def _require_terms(market: Resolved, state: LedgerState, folder: Path) -> None:
    """Code is never imported on a ledger's word, and other terms would make an honest member differ."""
    was, now = (
        terms.model_dump(mode="json") if state.market else appraisal_binding(terms)
        for terms in (state.terms, market.terms)
    )
    if changes := [f"{key} was {old} and is now {new}" for key, old, new in differences(was, now)]:
        raise InputError(*(f"{folder} was made for another market: {change}" for change in changes))


def _unchecked(
    history: History,
    found: Mapping[str, MemberFinding],
    operator: OperatorFinding | None,
    has_all_rows: bool,
) -> Iterator[str]:
    state = history.state
    if state.phase:
        yield "the rest of the market, which has not ended"
    if len(found) < len(history.contributors):
        whose = "the other members' answers" if found else "the members' answers"
        yield whose + (", which are audited where their data is" if state.keys else "")
    if not (has_all_rows or state.terms.privacy):
        yield "the share of rows that members have in common, which takes the data of them all"
    if operator and operator.steps and not operator.pilots_only:
        return
    there, unkept = "which are audited in the operator's directory, without --member", _KEEP.format("all")
    if kept_pilot_rounds(state.terms):
        if not operator:
            yield f"the pilots' merges and benefit, {there}"
        yield (
            f"the operator's merges and steering after the pilots, since no later answers were kept; {unkept}"
        )
    else:
        remedy = there if state.terms.audit.keeps_answers else f"since no answers were kept; {unkept}"
        yield f"the operator's merges, benefit and steering, {remedy}"
