"""Where a deployed market stands: the operator's command keeps a file of it, which any terminal can read."""

import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import filelock
from pydantic import Field

from alphatune.errors import InputError
from alphatune.frozen import Frozen
from alphatune.records import attendance, files, phases
from alphatune.records.state import LedgerState
from alphatune.records.store import read_growing
from alphatune.wording import duration, listing

Reason = Literal["working", "away", "late", "no-bid", "revoked", "not-told"]

REASONS = {
    "working": "at work",
    "away": "not connected",
    "late": "past the deadline",
    "no-bid": "no bid yet",
    "revoked": "revoked",
    "not-told": "has not had the outcome",
}

_FILE, _LOCK, _DELIVERED = ".status.json", ".status.lock", ".delivered"
_SECONDS = 0.25
_NAMED = 5


class MarketStatus(Frozen):
    running: bool
    """Whether the operator's command is running now."""
    phase: str
    """A phase's name, or "settled" or "void"."""
    round: int | None
    rounds: int | None
    members: tuple[str, ...]
    connected: tuple[str, ...] = ()
    waiting_for: dict[str, Reason]
    withdrawn: tuple[str, ...]
    """The members that chose to withdraw."""
    seconds_left: dict[str, int] = Field(default_factory=dict)
    """For each member that holds the market up, the time until it is dropped."""
    paused_until: str | None = None
    """What must happen before those times run again, if they stand still."""
    absent: dict[str, str] = Field(default_factory=dict)
    """For each member that was dropped: when, why, and what follows."""
    void: str | None = None
    """Why the market is void, if it is."""

    @staticmethod
    def of(state: LedgerState, members: tuple[str, ...]) -> "MarketStatus":
        """What the ledger alone shows."""
        phase = phases.AGREE if not state.head.lines else state.phase
        rounds = phase.steps(state) if phase and phase.has_rounds else None
        return MarketStatus(
            running=False,
            phase=phase.name if phase else "void" if state.voided else "settled",
            round=state.round if rounds else None,
            rounds=rounds,
            members=members,
            waiting_for={},
            withdrawn=tuple(name for name in state.withdrawn if name not in state.absent),
            absent={name: attendance.notice(state, name) for name in [*state.absent]},
            void=state.voided.reason if state.voided else None,
        )

    @property
    def attendance(self) -> str:
        """Who is connected and who is awaited, in one line."""
        parts = [f"{len(self.connected)} of {len(self.members)} members connected."] if self.running else []
        if waiting := ", ".join(f"{name} ({REASONS[why]})" for name, why in self.waiting_for.items()):
            parts.append(f"Waiting for {waiting}.")
        if self.seconds_left:
            parts.append(self._countdown)
        return " ".join([*parts, *([f"Withdrawn: {', '.join(self.withdrawn)}."] if self.withdrawn else [])])

    @property
    def news(self) -> dict[str | None, str]:
        """What has happened for good, by the member that was dropped, and under None a void."""
        void = [(None, f"The market is void, so nobody pays: {self.void}.")] if self.void else []
        return dict([*self.absent.items(), *void])

    @property
    def _countdown(self) -> str:
        if self.paused_until:
            return f"The clocks stand still until {self.paused_until}."
        least = min(self.seconds_left.values())
        first = [name for name, left in self.seconds_left.items() if duration(left) == duration(least)]
        condition, verb = ("it answers", "is") if len(first) == 1 else ("they answer", "are")
        return f"Unless {condition}, {listing(first, _NAMED)} {verb} dropped in {duration(least)}."


def in_whole_seconds(seconds_left: Mapping[str, float]) -> dict[str, int]:
    """Times of over ten minutes are rounded up to a minute, so that the status seldom changes."""
    return {
        name: 60 * math.ceil(left / 60) if left > 600 else max(0, math.ceil(left))
        for name, left in seconds_left.items()
    }


@contextmanager
def reporting(run: Path, current: Callable[[], MarketStatus]) -> Iterator[None]:
    """Keep the file up to date, and say on standard error whenever something holds the market up."""
    stop = threading.Event()

    def report() -> None:
        written, said, told = None, None, set[str | None]()
        while True:
            is_last = stop.is_set()
            if (status := current()) != written:
                # A full disk is reported by the market's own next write.
                with suppress(OSError):
                    files.write_atomically(run / _FILE, status.model_dump_json())
                    written = status
            for line in (line for about, line in status.news.items() if about not in told):
                print(line, file=sys.stderr)
            told.update(status.news)
            if is_last:
                return
            held_up = {name: why for name, why in status.waiting_for.items() if why != "working"}
            is_starting = said is None and status.connected != status.members
            is_news = held_up or (status.phase in phases.BY_NAME and not is_starting)
            if is_news and (now := (held_up, status.withdrawn, held_up and status.paused_until)) != said:
                said = now
                # Progress bars take over sys.stderr, and keep what is written to it above them.
                print(status.model_copy(update={"waiting_for": held_up}).attendance, file=sys.stderr)
            stop.wait(_SECONDS)

    files.write_atomically(run / _FILE, current().model_dump_json())
    with filelock.FileLock(run / _LOCK):
        (thread := threading.Thread(target=report, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def read(run: Path) -> MarketStatus:
    last = MarketStatus.model_validate_json((run / _FILE).read_bytes()) if (run / _FILE).is_file() else None
    if last and is_held(run / _LOCK):
        return last
    state = read_growing(run)
    if state.keys:
        status = MarketStatus.of(state, state.terms.members)
        untold = (
            []
            if state.phase
            else [name for name in (*state.present, *state.absent) if not is_told(run, name)]
        )
        return status.model_copy(update={"waiting_for": dict.fromkeys(untold, "not-told")})
    if last and not state.head.lines:
        return MarketStatus.of(state, last.members)
    raise InputError(f"{run} is not the --out of `alphatune consortium run`")


def is_told(run: Path, member: str) -> bool:
    """Whether the member has signed for the market's outcome."""
    return (run / _DELIVERED / files.slug(member)).exists()


def record_told(run: Path, member: str) -> None:
    files.write_atomically(run / _DELIVERED / files.slug(member), b"")


def is_held(lock: Path, seconds: float = _SECONDS) -> bool:
    """The lock dies with its holder, so a command that was killed does not seem to be running."""
    try:
        with filelock.FileLock(lock, timeout=seconds, mode=0o600):
            return False
    except filelock.Timeout:
        return True
