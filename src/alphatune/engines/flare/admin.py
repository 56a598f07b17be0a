"""One look at the job through FLARE's admin API, which submits it again if it must.

This is run as a process of its own, which is given a `Check` and prints a `Finding`. So FLARE's threads and
logging stay out of the operator's process, and no session outlives a restart of FLARE's server.
"""

import os
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from alphatune.engines.flare.job import sites_of
from alphatune.frozen import Frozen
from alphatune.wording import gist

_LOGIN_SECONDS = 30.0
_GATHERING_SECONDS = 20.0
"""How long sites are given to register, since one that comes after the job has started is left out."""


class Check(Frozen):
    kit: Path
    user: str
    folder: Path
    job: str | None
    """The id of the latest job, if there has been one."""
    missing: tuple[str, ...]
    """The sites of which that job has brought no word."""


class Finding(Frozen):
    submitted: str | None = None
    """The id of the job that now replaces it."""
    ending: str | None = None
    """How FLARE says that the job ended, if it has."""
    trouble: str | None = None
    """Why FLARE could not be asked, or has not started the job."""


def look(session: Any, check: Check) -> Finding:
    """Submit the job unless it is about to start, or is running at every site that is up."""
    if check.job is None:
        return Finding(submitted=_submit(session, check.folder))
    meta, system = session.get_job_meta(check.job), session.get_system_info()
    status = str(meta["status"])
    if status.startswith("FINISHED"):
        details = [line for line in meta.get("job_deploy_detail") or () if not line.endswith(": OK")]
        return Finding(submitted=_submit(session, check.folder), ending="; ".join([status, *details]))
    if status == "SUBMITTED":
        return Finding(trouble=(meta.get("schedule_history") or [None])[-1])
    if status != "RUNNING" and meta["submit_time"] > system.server_info.start_time:
        return Finding()
    # After a restart the server still calls the job running, and no longer lists it.
    is_listed = any(job.job_id == check.job for job in system.job_info)
    registered = [client.name for client in system.client_info if client.name in check.missing]
    if is_listed and not (registered and _is_any_left_out(session, registered, check.job)):
        return Finding()
    with suppress(Exception):  # FLARE refuses to abort a job that it has lost.
        session.abort_job(check.job)
    return Finding(submitted=_submit(session, check.folder))


def _submit(session: Any, folder: Path) -> str:
    sites, limit = sites_of(folder), time.monotonic() + _GATHERING_SECONDS
    while (
        sites - {client.name for client in session.get_system_info().client_info} and time.monotonic() < limit
    ):
        time.sleep(0.5)
    return str(session.submit_job(str(folder)))


def _is_any_left_out(session: Any, sites: list[str], job: str) -> bool:
    """Whether one of these sites is up and lacks the job. A client that has restarted never rejoins one."""
    rows = session.get_client_job_status(sites) or ()
    up = {row["client_name"] for row in rows if row["status"] not in ("no_reply", "error")}
    return bool(up - {row["client_name"] for row in rows if row.get("job_id") == job})


def _log_in_and_look(check: Check) -> Finding:
    from nvflare.fuel.flare_api.flare_api import new_secure_session

    try:
        session = new_secure_session(check.user, str(check.kit), timeout=_LOGIN_SECONDS)
        finding = look(session, check)
    except Exception as error:  # FLARE's errors have no common base.
        return Finding(trouble=gist(error))
    with suppress(Exception):
        session.close()
    return finding


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        found = _log_in_and_look(Check.model_validate_json(sys.argv[1]))
    print(f"\n{found.model_dump_json()}", flush=True)
    os._exit(0)  # After a failed login FLARE's threads would keep the process alive.
