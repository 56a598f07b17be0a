"""Timing whole processes, in turns, so that a slow minute falls on all of them alike. It needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

OUT = "{out}"
"""In a command, it stands for a directory that does not yet exist."""
_LOOPBACK_ONLY = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-")


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Workers are included."""
    peak_bytes: int
    """Of the largest process. Linux never reports less than this one held when it started the command."""
    printed: str


@dataclass(frozen=True)
class Command:
    arguments: Sequence[object]
    """Those of the Python interpreter."""
    cores: int | None = None
    """How many it may use, if not all."""
    isolated: bool = False
    """Whether it runs in a network namespace that has only loopback."""
    source: Path | None = None
    """The folder from which it imports alphatune, if not the installed one."""

    def run(self) -> Timing:
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[: self.cores]))
        launcher = [*(_LOOPBACK_ONLY if self.isolated else ()), "taskset", "-c", allowed, sys.executable]
        environment = os.environ | ({"PYTHONPATH": str(self.source.absolute())} if self.source else {})
        with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
            words = [f"{scratch}/run" if word == OUT else str(word) for word in self.arguments]
            began = time.perf_counter()
            process = subprocess.Popen(
                [*launcher, *words], stdout=log, stderr=log, cwd=Path(__file__).parents[2], env=environment
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            log.seek(0)
            if process.returncode:
                sys.exit(log.read())
            return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, log.read())


def in_turns(commands: Mapping[str, Command], repeats: int) -> dict[str, list[Timing]]:
    rounds = [[command.run() for command in commands.values()] for _ in range(repeats)]
    return dict(zip(commands, map(list, zip(*rounds, strict=True)), strict=True))


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The median of the turns' ratios, and their range."""
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


COMPARED = "Elapsed", "Ratio (range)", "CPU time", "Ratio (range)"


def compared(ours: Sequence[Timing], theirs: Sequence[Timing]) -> Iterator[str]:
    """The cells of a table under the titles in `COMPARED`."""
    for clock in attrgetter("seconds"), attrgetter("cpu_seconds"):
        yield f"{median(map(clock, ours)):.1f} s"
        yield ratio([*map(clock, ours)], [*map(clock, theirs)])
