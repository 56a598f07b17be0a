"""The operator's watch on the job. It hears the job's reports, and sees to it that a job is running."""

import math
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol

from cryptography.x509.oid import NameOID
from pydantic import Field

from alphatune.engines.child_process import child_process
from alphatune.engines.flare import sockets
from alphatune.engines.flare.admin import Check, Finding
from alphatune.engines.link import Obstacle
from alphatune.enrolment.kits import load_certificate
from alphatune.errors import InputError
from alphatune.extras import require_extra
from alphatune.frozen import Frozen
from alphatune.wording import listing

_TICK_SECONDS = 0.2
_MAX_REPORT_BYTES = 2**20
_FIRST_REPORT_SECONDS = 1.5
"""A job that is already running reports within this time."""
_STALE_SECONDS = 10.0
_SETTLING_SECONDS = 15.0
"""How long a job and its sites are given to start before anything is asked or said of them."""
_RECHECK_SECONDS = 30.0
"""How often FLARE is asked whether a missing site is up again."""
_LAST_CALL_SECONDS = 60.0
"""How long a job's sites are given to start, and their nodes to dial, before a member is dropped."""
_LONGEST_PAUSE_SECONDS = 600.0
_ADMIN_SECONDS = 120.0


class Report(Frozen):
    job: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    started: float
    sites: frozenset[str]


@dataclass(frozen=True)
class Coverage:
    job: str | None
    """The job that is relaying, if one is."""
    missing: tuple[str, ...]


class Reports:
    """What the jobs say of themselves. Of two that run at once, the earlier one is told to finish."""

    def __init__(self, sites: frozenset[str]) -> None:
        self._sites = sites
        self._latest: tuple[Report, float] | None = None
        self.is_over, self.has_told = False, threading.Event()

    @property
    def current(self) -> Report | None:
        latest = self._latest
        return latest[0] if latest and time.monotonic() - latest[1] < _STALE_SECONDS else None

    @property
    def coverage(self) -> Coverage:
        if not (report := self.current):
            return Coverage(None, tuple(sorted(self._sites)))
        return Coverage(report.job, tuple(sorted(self._sites - report.sites)))

    def answer(self, report: Report) -> bytes:
        if (current := self.current) and report.started < current.started:
            return sockets.FINISH
        self._latest = report, time.monotonic()
        return sockets.FINISH if self.is_over else b""

    def serve(self, listener: socket.socket, stop: threading.Event) -> None:
        listener.settimeout(_TICK_SECONDS)
        while not stop.is_set():
            with suppress(OSError, ValueError), listener.accept()[0] as relay, relay.makefile("rb") as lines:
                relay.settimeout(_FIRST_REPORT_SECONDS)
                report = Report.model_validate_json(lines.readline(_MAX_REPORT_BYTES))
                relay.sendall(answer := self.answer(report))
                if answer and self.is_over:
                    self.has_told.set()


class Remedy(Protocol):
    def __call__(self, coverage: Coverage, stop: threading.Event) -> float:
        """Do something about the missing sites, and return the seconds after which to try again."""

    def doubt(self, since: float) -> str | None:
        """What would show that the missing sites have been down after this time, unless that is known."""


@dataclass
class Advice:
    """Says what somebody with an admin's kit must submit."""

    folder: Path
    say: Callable[[str], None]

    def __call__(self, coverage: Coverage, stop: threading.Event) -> float:
        submit = f"have a FLARE admin submit the job in {self.folder}"
        self.say(
            f"The FLARE job does not reach {listing(coverage.missing)}. A FLARE client that was down or has "
            f"restarted never joins a running job, so once it is up, {submit} again."
            if coverage.job
            else f"No FLARE job is relaying, so {submit}."
        )
        return math.inf

    def doubt(self, since: float) -> str:
        return (
            f"a FLARE admin submits the job in {self.folder} once more, since a member is dropped only after "
            "a new job has failed to reach it"
        )


class Submission:
    """Submits the job with an admin's kit."""

    def __init__(self, folder: Path, kit: Path, log: Path, say: Callable[[str], None]) -> None:
        self._folder, self._kit, self._user = folder, kit.absolute(), admin_name(kit)
        self._log, self._say = log, say
        self._job: str | None = None
        self._trouble, self._submitted = "", -math.inf
        self._found_down = -math.inf
        """When FLARE was last asked, and had no site that was up and lacked the job."""
        self._pause = 0.0
        """The least time between two submissions, which grows while jobs keep failing."""

    def __call__(self, coverage: Coverage, stop: threading.Event) -> float:
        if (age := time.monotonic() - self._submitted) < self._pause:
            return self._pause - age
        self._job = coverage.job or self._job
        asked, finding = time.time(), self._look(coverage.missing, stop)
        if coverage.job and finding == Finding():
            self._found_down = asked
        if finding.trouble and finding.trouble != self._trouble:
            self._say(f"Cannot start the FLARE job: {finding.trouble}. Still trying.")
        self._trouble = finding.trouble or ""
        if not finding.submitted:
            return _RECHECK_SECONDS if coverage.job else _SETTLING_SECONDS
        if finding.ending:
            self._say(
                f"The FLARE job {self._job} has ended as {finding.ending}. FLARE's logs say why. "
                "One site that has not approved the relay is enough to end it."
            )
        is_failing = finding.ending and age < 2 * _LONGEST_PAUSE_SECONDS
        self._pause = (
            min(max(2 * self._pause, _SETTLING_SECONDS), _LONGEST_PAUSE_SECONDS) if is_failing else 0.0
        )
        self._job, self._submitted = finding.submitted, time.monotonic()
        self._say(f"Submitted the FLARE job {self._job}.")
        return _SETTLING_SECONDS

    def doubt(self, since: float) -> str | None:
        is_known = self._found_down >= since
        return None if is_known else "FLARE has said whether the sites that the job lacks are down"

    def _look(self, missing: tuple[str, ...], stop: threading.Event) -> Finding:
        check = Check(kit=self._kit, user=self._user, folder=self._folder, job=self._job, missing=missing)
        command = [sys.executable, "-m", "alphatune.engines.flare.admin", check.model_dump_json()]
        limit = time.monotonic() + _ADMIN_SECONDS
        with child_process(command, self._log) as process:
            while not stop.is_set() and time.monotonic() < limit and process.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK_SECONDS)
        for line in self._log.read_text(errors="replace").splitlines():
            with suppress(ValueError):
                return Finding.model_validate_json(line)
        return Finding(trouble=None if stop.is_set() else f"FLARE gave no answer, as {self._log} shows")


class JobObstacle:
    """Only the operator's side can submit a job, so no member loses time or money for the lack of one."""

    def __init__(self, reports: Reports, remedy: Remedy) -> None:
        self._reports, self._remedy = reports, remedy
        self._called: float | None = None
        self._tried: float | None = None
        """When the last call began, and when it was first known that no site was left out of the job."""

    def __call__(self, is_last_call: bool) -> str | None:
        report, now = self._reports.current, time.time()
        self._called = (self._called or now) if is_last_call else None
        if not (report and self._called):
            self._tried = None
            return None if report else "a FLARE job is relaying"
        # A client that has restarted since the job began may be up, and waiting for a new one.
        is_stale = self._reports.coverage.missing and report.started < self._called
        if not self._tried and is_stale and (doubt := self._remedy.doubt(self._called)):
            return doubt
        self._tried = self._tried or now
        is_over = now - self._tried >= _LAST_CALL_SECONDS
        return None if is_over else "the nodes have had a last minute to come through the FLARE job"


def admin_name(kit: Path) -> str:
    """The name under which the kit logs in. This refuses a kit that cannot be used here."""
    if not (kit / "startup/fed_admin.json").is_file():
        raise InputError(f"--admin: {kit} is not a FLARE admin's kit, which has startup/fed_admin.json")
    require_extra("nvflare", "flare", "--admin")
    subject = load_certificate(kit / "startup/client.crt").subject
    return str(subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value)


@contextmanager
def keeping(
    listener: socket.socket, sites: frozenset[str], remedy: Remedy, say: Callable[[str], None]
) -> Iterator[Obstacle]:
    """Keep a job relaying while the block lasts. After an error or Ctrl-C it stays, to serve the next run."""
    reports, stop = Reports(sites), threading.Event()
    threads = [
        threading.Thread(target=reports.serve, args=(listener, stop), daemon=True),
        threading.Thread(target=_keep, args=(reports, remedy, say, stop), daemon=True),
    ]
    for thread in threads:
        thread.start()
    try:
        yield JobObstacle(reports, remedy)
        reports.is_over = True
        reports.has_told.wait(_STALE_SECONDS if reports.current else 0)
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _keep(reports: Reports, remedy: Remedy, say: Callable[[str], None], stop: threading.Event) -> None:
    seen, due = reports.coverage, time.monotonic() + _FIRST_REPORT_SECONDS
    while not stop.wait(_TICK_SECONDS) and not reports.is_over:
        if (coverage := reports.coverage) != seen:
            # A site that drops out of a job has been silent for long enough already.
            is_loss = coverage.job in (None, seen.job) and len(coverage.missing) > len(seen.missing)
            seen, due = coverage, time.monotonic() + (0 if is_loss else _SETTLING_SECONDS)
            if not coverage.missing:
                say(f"The FLARE job {coverage.job} reaches every site.")
        if coverage.missing and time.monotonic() >= due:
            due = remedy(coverage, stop) + time.monotonic()
