"""The FLARE job: what is in it, what it asks of a site, and when the operator submits it again."""

import ast
import json
import re
import sys
import threading
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

import alphatune
from alphatune.engines.flare import admin, job, keeper, sockets, trial
from alphatune.engines.flare.keeper import Coverage, Report, Reports
from alphatune.enrolment import kits
from tests.deployed.processes import ROOT
from tests.markets import command

SOURCE = Path(alphatune.__file__).parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_flares_public_interfaces_are_imported():
    used = {name for path in SOURCE.rglob("*.py") for name in imports(path) if name.startswith("nvflare")}
    assert used and all(name.startswith(("nvflare.apis.", "nvflare.fuel.flare_api.")) for name in used)


def test_what_runs_inside_flare_needs_only_flare_and_the_standard_library():
    own = [SOURCE / "engines/flare" / f"{name}.py" for name in ("relay", "tunnel", "sockets", "__init__")]
    used = {name for path in (*own, SOURCE / "engines/__init__.py") for name in imports(path)}
    allowed = ("nvflare.", *(f"alphatune.engines.flare.{path.stem}" for path in own))
    assert {
        name.partition(".")[0] for name in used if not name.startswith(allowed)
    } <= sys.stdlib_module_names


def test_the_job_is_three_json_files_that_name_two_classes_and_give_them_no_argument(tmp_path):
    folder = job.write(tmp_path, ["north", "south", "north"])
    texts = [path.read_text() for path in folder.rglob("*") if path.is_file()]
    assert len([json.loads(text) for text in texts]) == 3 and '"args"' not in "".join(texts)
    assert set(re.findall(r'"path": "(.*)"', "".join(texts))) == {job.SERVER_RELAY, job.SITE_RELAY}
    assert job.sites_of(folder) == {"north", "south"}


def test_the_admins_guide_gives_the_very_settings_under_which_flare_is_tested():
    blocks = re.findall(r"(?ms)^```json\n(.*?)^```", (ROOT / "docs/flare.md").read_text("utf-8"))
    shown = list(map(json.loads, blocks))
    assert all(
        settings in shown for settings in (trial.SITE_RESOURCES, trial.SERVER_RESOURCES, trial.LEAD_RIGHTS)
    )


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("consortium job operator --site=@ALL", "give the name of a FLARE client"),
        ("consortium job operator --site=server", "give the name of a FLARE client"),
        ("consortium job nowhere --site=a", "nowhere is not a directory that"),
        (
            "member run node market.toml --out=out --sockets=.",
            "--sockets is for FLARE, so add --engine flare",
        ),
        ("member run node market.toml --out=out --engine=flare --sockets=nowhere", "nowhere is not a folder"),
        ("consortium void operator --out=run --reason=none --admin=kit", "--admin is for FLARE"),
        (
            "consortium void operator --out=run --reason=none --engine=flare --sockets=. --admin=.",
            "not a FLARE admin's kit",
        ),
    ],
)
def test_a_wrong_option_is_refused_with_its_remedy(tmp_path, monkeypatch, capsys, words, problem):
    monkeypatch.chdir(tmp_path)
    kits.write_party(Path("operator"), kits.Party(member=None))
    status, _, said = command(capsys, *words.split())
    assert status == 2 and problem in said


def test_of_two_jobs_the_earlier_is_told_to_finish_and_the_later_only_when_the_market_is_over():
    reports = Reports(frozenset("ab"))
    old, new = Report(job="old", started=1, sites={"a", "b"}), Report(job="new", started=2, sites={"a"})
    assert reports.coverage == Coverage(None, ("a", "b"))
    assert [reports.answer(report) for report in (old, new, old)] == [b"", b"", sockets.FINISH]
    assert reports.coverage == Coverage("new", ("b",))
    reports.is_over = True
    assert reports.answer(new) == sockets.FINISH


class Session:
    """A mock of FLARE's admin session. The server started at time 10, and `b` is the site that is missing."""

    def __init__(self, status="RUNNING", submitted=20, is_listed=True, row=None, **meta):
        self.meta, self.done = {"status": status, "submit_time": submitted} | meta, []
        self.rows, self.jobs = [{"client_name": "b"} | row] if row else [], ["old"] * is_listed

    def get_job_meta(self, job):
        return self.meta

    def get_system_info(self):
        return SimpleNamespace(
            server_info=SimpleNamespace(start_time=10),
            job_info=[SimpleNamespace(job_id=job) for job in self.jobs],
            client_info=[SimpleNamespace(name=name) for name in "ab"],
        )

    def get_client_job_status(self, sites):
        return self.rows

    def abort_job(self, job):
        self.done.append("abort")

    def submit_job(self, folder):
        self.done.append("submit")
        return "new"


def look(session, folder):
    check = admin.Check(kit=folder, user="", folder=job.write(folder, "ab"), job="old", missing=("b",))
    return admin.look(session, check)


STATES = {
    "the job waits for its turn": ({"status": "SUBMITTED", "is_listed": False}, []),
    "the job is being deployed": ({"status": "DISPATCHED", "is_listed": False}, []),
    "the site is starting the job": ({"row": {"status": "starting", "job_id": "old"}}, []),
    "the site is down": ({"row": {"status": "no_reply"}}, []),
    "the site has restarted": ({"row": {"status": "no_jobs"}}, ["abort", "submit"]),
    "the site runs only another job": (
        {"row": {"status": "started", "job_id": "other"}},
        ["abort", "submit"],
    ),
    "the server has restarted": ({"submitted": 5, "is_listed": False}, ["abort", "submit"]),
    "it restarted while deploying": (
        {"status": "DISPATCHED", "submitted": 5, "is_listed": False},
        ["abort", "submit"],
    ),
    "the job has failed": ({"status": "FINISHED:ABNORMAL", "is_listed": False}, ["submit"]),
}


@pytest.mark.parametrize(("state", "expected"), STATES.values(), ids=STATES)
def test_the_job_is_submitted_again_only_when_that_can_help(tmp_path, state, expected):
    finding = look(session := Session(**state), tmp_path)
    assert session.done == expected and finding.submitted == ("new" if expected else None)


def test_the_reason_why_a_site_refused_the_job_is_passed_on(tmp_path):
    session = Session("FINISHED:FAILED_TO_RUN", job_deploy_detail=["server: OK", "b: not authorized"])
    assert look(session, tmp_path).ending == "FINISHED:FAILED_TO_RUN; b: not authorized"


def test_a_job_that_keeps_failing_is_submitted_ever_less_often(tmp_path, monkeypatch):
    clock, submitted = [0], []

    def fails(self, missing, stop):
        submitted.append(clock[0])
        return admin.Finding(submitted="new", ending="FINISHED:ABNORMAL")

    monkeypatch.setattr(keeper, "time", SimpleNamespace(monotonic=lambda: clock[0], time=lambda: clock[0]))
    monkeypatch.setattr(keeper, "admin_name", str)
    monkeypatch.setattr(keeper.Submission, "_look", fails)
    remedy = keeper.Submission(tmp_path, tmp_path, tmp_path, lambda line: None)
    for clock[0] in range(0, 2400, 5):
        remedy(Coverage(None, ("a",)), threading.Event())
    assert [later - earlier for earlier, later in pairwise(submitted)] == [
        5,
        15,
        30,
        60,
        120,
        240,
        480,
        600,
        600,
    ]


@pytest.fixture
def clock(monkeypatch):
    now = SimpleNamespace(seconds=100, monotonic=lambda: now.seconds, time=lambda: now.seconds)
    monkeypatch.setattr(keeper, "time", now)
    return now


def obstacle_under(remedy, clock):
    """Gives the obstacle some seconds on, once a job that began at some time has reported on `a` alone."""
    reports = Reports(frozenset("ab"))
    obstacle = keeper.JobObstacle(reports, remedy)

    def after(seconds, job_began, is_last_call=True):
        clock.seconds += seconds
        if job_began:
            reports.answer(Report(job="job", started=job_began, sites={"a"}))
        return obstacle(is_last_call)

    return after


def test_no_time_runs_without_a_job_and_nobody_is_dropped_until_a_new_one_has_missed_its_site(clock):
    after = obstacle_under(keeper.Advice(Path("relay"), print), clock)
    assert after(0, None, is_last_call=False) == "a FLARE job is relaying"
    assert after(0, 50, is_last_call=False) is None
    assert all("a FLARE admin submits the job in relay once more" in after(wait, 50) for wait in (0, 10**6))
    assert after(60, None) == "a FLARE job is relaying"
    assert "a last minute" in after(5, began := clock.seconds)
    assert after(60, began) is None


def test_with_an_admins_kit_flares_own_word_that_the_site_is_down_is_enough(clock, tmp_path, monkeypatch):
    findings = iter([admin.Finding(), admin.Finding(trouble="cannot log in"), admin.Finding()])
    monkeypatch.setattr(keeper, "admin_name", str)
    monkeypatch.setattr(keeper.Submission, "_look", lambda *_: next(findings))
    remedy = keeper.Submission(tmp_path, tmp_path, tmp_path, lambda line: None)
    after = obstacle_under(remedy, clock)
    for expected in ("FLARE has said whether", "FLARE has said whether", "a last minute"):
        remedy(Coverage("job", ("b",)), threading.Event())
        assert expected in after(30, 50)
    assert after(60, 50) is None
