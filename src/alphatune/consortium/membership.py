"""A member's side of a deployed market. It connects to the operator, so it is for the command line only."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alphatune.consortium import decisions
from alphatune.consortium.contracts import contract_of, read_terms, require_unchanged, roster_warnings
from alphatune.coordinator import loop
from alphatune.engines.direct import DIRECT
from alphatune.engines.link.carrier import Carrier
from alphatune.engines.link.node import dialling
from alphatune.enrolment import keys, kits
from alphatune.errors import InputError
from alphatune.member import bidding
from alphatune.records import attendance, files, member_log, phases, verification, witnessing
from alphatune.records.clearing import custom_rule
from alphatune.records.formats import format_of
from alphatune.records.member_log import PinnedContract
from alphatune.records.shared_models import keep_start
from alphatune.records.state import LedgerState
from alphatune.records.store import RunStore, open_store, read_agreement, read_growing
from alphatune.report.publishing import publish_own
from alphatune.terms import MemberConfig
from alphatune.terms.plugins import Plugins
from alphatune.wording import duration

if TYPE_CHECKING:
    from alphatune.consortium.endpoint import NodeEndpoint
    from alphatune.consortium.verifying_member import LedgerCopy
    from alphatune.member.private_answers import PrivateAnswers

_DISMISSED = ".dismissed"
"""Marks a directory whose receipt for the outcome is known to have reached the operator."""
_WITHDRAWN = {
    False: "You have chosen to withdraw. This node leaves once the appraisal is over and it has said so.",
    True: "You have withdrawn. This node waits for the market's final records.",
}


def take_part(
    folder: Path,
    market: Path,
    overrides: Mapping[str, Any],
    data: str | None,
    out: Path,
    say: Callable[[str], None],
    carrier: Carrier = DIRECT,
    on_ready: Callable[[], None] = lambda: None,
) -> tuple[str, LedgerState]:
    """Answer the operator until the market ends, and verify what was received.

    `on_ready` is called once `out` holds the terms. The state that is returned has not ended if the member
    withdrew.
    """
    kit, signer = kits.inspect(folder, "client"), keys.read_signing_key(folder / kits.SIGNING_KEY)
    name, out, code = str(kit.party.member), out.absolute(), market.absolute().parent
    if read_growing(out, 1).is_latest:
        terms, configs = read_terms(market, overrides, name, data, out)
        pinned = PinnedContract(member=name, contract=contract_of(terms, configs, folder, out))
        opened = open_endpoint(pinned, configs[name], signer, code, out, say, folder.absolute())
    else:
        pinned = _pinned_by_earlier_release(name, out)
        opened = open_for_void(pinned, signer, out, say)
    contract = pinned.contract
    if contract.keys[name] != signer.public_key:
        raise InputError(f"members.{name}.key: is not this member's, which is {signer.public_key}")
    for warning in (*kit.warnings, *roster_warnings(contract, folder)):
        say(f"warning: {warning}")
    with opened as (endpoint, verifying), endpoint.reporter.running():
        state, was_finished = verifying.state, verifying.finished
        if was_finished:
            say(f"The market in {out} has ended. Staying a moment, in case the operator lacks your receipt.")
        say(f"{name} is ready, and is dialling the operator.")
        on_ready()
        with dialling(kit, carrier, endpoint.receive, endpoint.tell) as watch:
            endpoint.serve(watch)
        if was_finished and not endpoint.dismissed:
            raise decisions.ended_market(out, state)
        if verifying.finished and endpoint.dismissed:
            files.write_atomically(out / _DISMISSED, b"")
    if not state.phase:
        verification.verify(out, custom_rule(contract.terms, Plugins(code)) if state.is_latest else None)
        loop.require_not_void(state)
    return name, state


@contextmanager
def open_endpoint(
    pinned: PinnedContract,
    config: MemberConfig,
    signer: keys.Signer,
    code: Path,
    out: Path,
    say: Callable[[str], None],
    node: Path,
) -> Iterator[tuple["NodeEndpoint", "LedgerCopy"]]:
    """All of a node but its connection. `node` is the member's directory of keys, which outlasts a market."""
    from alphatune.consortium.endpoint import NodeEndpoint
    from alphatune.consortium.verifying_member import VerifyingMember
    from alphatune.learners.network.builder import ModelBuilder
    from alphatune.member.member import Member
    from alphatune.privacy.account import read_secret

    builder = ModelBuilder(pinned.contract.terms, Plugins(code))
    member = Member(pinned.member, config, builder, read_agreement(out) is not None, read_secret(out), node)
    for warning in member.warnings:
        say(f"warning: {warning}")
    with open_store(out, custom_rule(builder.terms, builder.plugins), builder.terms) as store:
        _require_pinned(store, pinned)
        member.open_account(out)
        if member.private:
            member.private.require_logged(out, store.state)
        if start := builder.terms.start_held_by(pinned.member):
            keep_start(out, start)
        try:
            verifying = VerifyingMember(member, builder, pinned, signer, store)
        except InputError as error:
            raise error if store.state.phase else decisions.ended_market(out, store.state) from None
        progress = _NodeProgress(verifying, say, node)
        with _reserving(member.private, store, node) if member.private else nullcontext():
            if verifying.finished and (out / _DISMISSED).exists():
                progress()
                raise decisions.ended_market(out, store.state)
            endpoint = NodeEndpoint(verifying, progress, say)
            endpoint.reporter.checked(member.profile, member.warnings, config)
            yield endpoint, verifying


@contextmanager
def _reserving(private: "PrivateAnswers", store: RunStore, node: Path) -> Iterator[None]:
    """Hold the market's budget in the lifetime account, and give it back if no noisy answer has left."""
    from alphatune.privacy.lifetime import LifetimeAccount

    account, out = LifetimeAccount(node), store.folder
    if store.state.phase:
        reserve = partial(account.reserve, private.claim(), out)
        reserve(has_answered=bool(private.account(out).lines()))
        private.before_spending = cache(partial(reserve, has_answered=True))
    try:
        yield
    finally:
        account.give_back(out)


@contextmanager
def open_for_void(
    pinned: PinnedContract, signer: keys.Signer, out: Path, say: Callable[[str], None]
) -> Iterator[tuple["NodeEndpoint", "LedgerCopy"]]:
    """The node of a market that an earlier release began. All that it can do is learn that it is void."""
    from alphatune.consortium.endpoint import NodeEndpoint
    from alphatune.consortium.verifying_member import LedgerCopy

    with open_store(out) as store:
        say(
            f"This release does not continue the market in {out}. If the operator voids it, this node will "
            f"record that. To finish it, all parties need alphatune {format_of(store.state).release}."
        )
        copy = LedgerCopy(pinned, signer, store)
        yield NodeEndpoint(copy, lambda: None, say), copy


def _pinned_by_earlier_release(name: str, out: Path) -> PinnedContract:
    pinned, state = member_log.read_pinned(out), read_growing(out)
    if not (pinned and pinned.member == name):
        raise InputError(f"{out} holds a run that is not this node's; choose a new --out")
    if not state.phase:
        raise decisions.ended_market(out, state)
    return pinned


def _require_pinned(store: RunStore, pinned: PinnedContract) -> None:
    """Until the market opens a member may still change its mind about the terms, unless it has bid."""
    folder, stored = store.folder, member_log.read_pinned(store.folder)
    if store.state.head.lines and not stored:
        raise InputError(f"{folder} holds a run that is not this node's; choose a new --out")
    if not stored or not (store.state.head.lines or bidding.is_placed(folder)):
        files.write_atomically(folder / files.PINNED, pinned.model_dump_json(indent=2))
    elif stored.member != pinned.member:
        raise InputError(f"{folder} belongs to {stored.member}; choose a new --out")
    elif not store.state.phase and stored != pinned:
        raise decisions.ended_market(folder, store.state)
    else:
        require_unchanged(stored.contract, pinned.contract, folder)


class _NodeProgress:
    """Writes the member's pages and records as the ledger grows, and says where the market stands."""

    def __init__(self, member: "LedgerCopy", say: Callable[[str], None], node: Path) -> None:
        self._member, self._say, self._said, self._node = member, say, "", node
        self._absences_told: set[str] = set()

    def __call__(self) -> None:
        from alphatune.member.sold_rows import keep_with_keys

        member = self._member
        keep_with_keys(member.pinned.member, member.folder, member.state, self._node)
        self._tell_absences()
        # The pages of a member that comes back wait for the models, by which it works out its scores.
        if not (member.lacks and member.pinned.member in member.state.absent):
            publish_own(member.folder, member.state, member.pinned.member)
        if (news := self._news()) and news != self._said:
            self._said = news
            self._say(news)

    def _tell_absences(self) -> None:
        state, own = self._member.state, self._member.pinned.member
        for name in (name for name in state.absent if name not in self._absences_told):
            self._say(attendance.notice(state, name))
            log = list(member_log.read_log(self._member.folder))
            for doubt in witnessing.doubts(state, name, own, log, datetime.now(UTC)):
                self._say(f"warning: ask the operator why, since {doubt}.")
        self._absences_told.update(state.absent)

    def _news(self) -> str:
        state, folder = self._member.state, self._member.folder
        if state.voided:
            return f"The market is void, so nobody pays: {state.voided.reason}."
        if state.phase and self._member.pinned.member in state.absent:
            return (
                "The market goes on without this node, which is asked nothing more. It waits for the final "
                "records."
            )
        if state.phase and self._member.has_withdrawn:
            return _WITHDRAWN[any(sent.request == "commit" for sent in member_log.read_log(folder))]
        if self._member.lacks:
            return "The market has settled. Waiting for the operator to send the models that you lack."
        if state.phase is phases.APPRAISE:
            return "The appraisal is under way."
        if state.phase is phases.COMMIT:
            preview = f"Your preview is {folder / files.PREVIEW}."
            return preview if bidding.is_placed(folder) else f"{preview} {_how_to_offer(state, folder)}"
        if state.phase is phases.BOOST:
            return "Tuning is over, and the members are growing trees."
        return "All offers are in, and tuning is under way." if state.phase is phases.TUNE else ""


def _how_to_offer(state: LedgerState, out: Path) -> str:
    return (
        f"The members have {duration(state.terms.rules.offer_seconds)} from the previews to make their "
        "offers, and one that makes none is dropped. Make yours in the console, even if you offer nothing, "
        f"or with: alphatune member bid {shlex.quote(str(out))} "
        f"{'--limit ' * state.terms.rules.rule.has_price}AMOUNT"
    )
