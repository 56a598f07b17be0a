"""How long the market has waited: for each member that holds it up, and for the offers.

The clocks are advanced only while the operator's command waits, and are kept in its run directory. So time
in which it was stopped does not count, and starting it again does not begin a wait afresh.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat

from alphatune.consortium.client import WaitReason
from alphatune.frozen import Frozen
from alphatune.protocol.federation import Silence
from alphatune.records import files, phases
from alphatune.records.state import Phase
from alphatune.terms.keys import Rules

Delay = WaitReason | Literal["late", "working"]

_FILE = ".clocks.json"
_LONGEST_TICK_SECONDS = 2.0
"""A longer gap between two readings means that the operator was frozen, and counts only as this."""
_SAVE_SECONDS = 5.0
_OFFERS_ARE_OPEN = (phases.OFFER, phases.COMMIT)


class _Readings(Frozen):
    format: Literal[1] = 1
    silent: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """For how many seconds each member has been away or late since it last answered."""
    offers: NonNegativeFloat = 0.0


class Clocks:
    def __init__(self, run: Path, rules: Rules, reveal: float | None = None) -> None:
        """`reveal` is the seconds for opening an offer, if they are not the grace."""
        self._path, self._rules, self._reveal = run / _FILE, rules, reveal or rules.grace_seconds
        self._saved = _Readings()
        # A file that is lost only makes the market wait longer.
        with suppress(OSError, ValueError):
            self._saved = _Readings.model_validate_json(self._path.read_bytes())
        self._silent, self._offers = dict(self._saved.silent), self._saved.offers
        self._read_at: float | None = None
        self._saved_at = time.monotonic()

    def start(self) -> None:
        """Begin a wait. The time since the last one does not count."""
        self._read_at = None

    def advance(self, phase: Phase | None, delays: Mapping[str, Delay], is_running: bool) -> None:
        now = time.monotonic()
        passed = min(now - (self._read_at or now), _LONGEST_TICK_SECONDS) * is_running
        self._read_at = now
        self._offers += passed * (phase in _OFFERS_ARE_OPEN)
        for name, delay in delays.items():
            if delay == "no-bid":
                self.answered(name)
            elif delay != "working":
                self._silent[name] = self._silent.get(name, 0.0) + passed
        if now - self._saved_at > _SAVE_SECONDS:
            self.save()

    def answered(self, member: str) -> None:
        self._silent.pop(member, None)

    def all_answered(self) -> None:
        """The market has moved on, so a member that is not needed now begins afresh when it is."""
        self._silent = {}

    def seconds_left(self, phase: Phase | None, delays: Mapping[str, Delay]) -> dict[str, float]:
        """For each member that holds the market up, the time until it is dropped."""
        held_up = {name: delay for name, delay in delays.items() if delay != "working"}
        return {name: self._left(phase, name, delay) for name, delay in held_up.items()}

    def expired(self, phase: Phase | None, delays: Mapping[str, Delay]) -> dict[str, Silence]:
        names = [name for name, left in self.seconds_left(phase, delays).items() if left <= 0]
        if phase in _OFFERS_ARE_OPEN:
            return dict.fromkeys(names, Silence(cause="no-offer", waited=_rounded_up(self._offers)))
        return {
            name: Silence(
                cause="late" if delays[name] == "late" else "away", waited=_rounded_up(self._silent[name])
            )
            for name in names
        }

    def save(self) -> None:
        readings, self._saved_at = _Readings(silent=self._silent, offers=self._offers), time.monotonic()
        if readings != self._saved:
            files.write_atomically(self._path, readings.model_dump_json())
            self._saved = readings

    def _left(self, phase: Phase | None, name: str, delay: Delay) -> float:
        """Nobody is dropped while offers may still be made. One that is away then also gets its grace."""
        rules, silent = self._rules, self._silent.get(name, 0.0)
        if phase not in _OFFERS_ARE_OPEN:
            return (self._reveal if phase is phases.REVEAL else rules.grace_seconds) - silent
        grace = 0.0 if delay == "no-bid" else min(rules.grace_seconds, rules.offer_seconds) - silent
        return max(rules.offer_seconds - self._offers, grace)


def _rounded_up(seconds: float) -> float:
    return math.ceil(10 * seconds) / 10
