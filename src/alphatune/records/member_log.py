"""What a deployed member wrote down for itself, and holds the operator's ledger to.

A ledger can only show that it agrees with itself: whoever rewrites it can also replace its keys. The
pinned contract says which terms and keys the member agreed to, and the log says what it sent.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from alphatune.errors import VerificationError
from alphatune.frozen import Frozen
from alphatune.protocol.messages import Digest
from alphatune.records import files, ledger
from alphatune.records.released.terms import migrate_pinned
from alphatune.records.state import LedgerState
from alphatune.terms import Terms
from alphatune.terms.difference import differences


class Contract(Frozen):
    """What all the parties to a deployed market agree beforehand: the terms, and each member's public key."""

    terms: Terms
    keys: dict[str, Digest]

    @staticmethod
    def of(state: LedgerState) -> "Contract":
        return Contract(terms=state.terms, keys=state.keys)

    def departures(self, other: "Contract") -> Iterator[tuple[str, str, str]]:
        """Each key of the market file that differs, with its value here and in `other`."""
        return differences(self._as_keys(), other._as_keys())

    def _as_keys(self) -> dict[str, object]:
        terms = self.terms
        members = {name: {"key": self.keys.get(name), **terms.party(name).stated} for name in terms.members}
        return terms.model_dump(mode="json", exclude={"parties"}) | {"members": members}


class PinnedContract(Frozen):
    format: Literal[2] = 2
    member: str
    contract: Contract

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return migrate_pinned(stored) if isinstance(stored, dict) and stored.get("format") == 1 else stored


class SentReply(Frozen):
    """A line of the member's log: one reply, written before it left."""

    version: Literal[1] = 1
    time: str
    anchor: Digest
    round: int
    request: str
    """The kind of request."""
    asked: Digest
    body: str
    arrays: dict[str, str]
    """The type, shape and SHA-256 of each array that went with the body."""
    signature: str | None
    """Only what is meant for the ledger has one."""


def read_pinned(folder: Path) -> PinnedContract | None:
    path = folder / files.PINNED
    with ledger.reading(path):
        return PinnedContract.model_validate_json(path.read_bytes()) if path.is_file() else None


def write_log(folder: Path, replies: Iterable[SentReply]) -> None:
    with open(folder / files.SENT, "a", encoding="utf-8", opener=files.owner_only) as file:
        file.writelines(sent.model_dump_json() + "\n" for sent in replies)
        file.flush()
        os.fsync(file.fileno())


def read_log(folder: Path) -> Iterator[SentReply]:
    """A torn last line is passed over: the reply that it began to record never left."""
    path = folder / files.SENT
    if not path.is_file():
        return
    with path.open("rb") as file:
        for number, raw in enumerate(file, start=1):
            with ledger.reading(f"{files.SENT}: line {number}"):
                if raw.endswith(b"\n"):
                    yield SentReply.model_validate_json(raw)


def mend_log(folder: Path) -> None:
    """Drop a torn last line, so that the next one starts on its own."""
    with open(folder / files.SENT, "a+b", opener=files.owner_only) as file:
        file.seek(0)
        file.truncate(sum(len(raw) for raw in file if raw.endswith(b"\n")))


def require_contract(state: LedgerState, pinned: PinnedContract) -> None:
    for key, ours, theirs in pinned.contract.departures(Contract.of(state)):
        raise VerificationError(f"the ledger has {key} = {theirs}, but {pinned.member} agreed to {ours}")


def require_reports(state: LedgerState, member: str, log: Iterable[SentReply]) -> None:
    """Each report that the member signed for a step that is now closed must be in the ledger."""
    diverged = {t for t, record in enumerate(state.tuning_rounds, start=1) if member in record.diverged}
    not_closed = {state.anchor, *state.interrupted}
    if absence := state.absent.get(member):
        not_closed.add(absence.anchor)
    for sent in log:
        # An update that blew up is left out together with its score, and the round's record says so.
        excused = sent.anchor in not_closed or (sent.request == "train" and sent.round in diverged)
        if sent.signature and not excused and (member, sent.anchor, sent.asked) not in state.answered:
            when = f" in round {sent.round}" if sent.round else ""
            raise VerificationError(
                f'the ledger lacks the answer to "{sent.request}" that {member} signed{when}, at {sent.time}'
            )
