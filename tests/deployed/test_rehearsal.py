"""`alphatune rehearse`, and what it leaves behind."""

import importlib.metadata
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import alphatune
from alphatune.records import files
from tests.deployed.processes import Namespace, wait_until
from tests.deployed.scenario import LEAN, Scenario
from tests.markets import command, outcome


@pytest.fixture
def small(tmp_path):
    return Scenario(tmp_path, rounds=2, names=("a", "b"), model='model = "linear"', more=LEAN)


def test_a_rehearsal_on_a_real_flare_deployment_gives_the_plain_runs_models_and_payments(small, tmp_path):
    pytest.importorskip("nvflare", minversion="2.9")
    with Namespace() as namespace:
        rehearsal = namespace.alphatune(tmp_path, "rehearse", small.file, "--out", "run", "--engine", "flare")
        rehearsal.says("reaches every site")
        listening = subprocess.check_output([*namespace.prefix, "ss", "-Hltunp"], text=True).splitlines()
        assert "Submitted the FLARE job" in rehearsal.ends()
        wait_until(lambda: not namespace.processes())
    assert listening and all(line.split()[4].startswith("127.0.0.1:") for line in listening)
    assert not any(f"pid={rehearsal.pid}," in line for line in listening)
    assert outcome(tmp_path / "run") == small.plain_outcome()
    assert "Connected to the operator through FLARE" in (tmp_path / "run/members/a/node.log").read_text()
    assert not list(tmp_path.rglob("*.key"))


def test_a_rehearsal_where_flare_is_not_installed_gives_them_too(small, tmp_path):
    (tmp_path / "hiding").mkdir()
    (tmp_path / "hiding/sitecustomize.py").write_text("import sys\nsys.modules['nvflare'] = None\n")
    path = os.pathsep.join(map(str, [tmp_path / "hiding", Path(alphatune.__file__).parents[1]]))
    with Namespace(forks=False) as namespace:
        namespace.alphatune(tmp_path, "rehearse", small.file, "--out", "run", PYTHONPATH=path).ends()
    assert outcome(tmp_path / "run") == small.plain_outcome()


def test_a_rehearsal_on_flare_names_the_extra_if_flare_is_not_installed(small, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "nvflare", None)
    status, _, said = command(capsys, "rehearse", small.file, "--out", small.folder / "run", "--engine=flare")
    assert status == 2 and 'pip install ".[flare]"' in said and not (small.folder / "run").exists()


def test_a_rehearsal_refuses_a_flare_that_would_listen_on_every_interface(small, monkeypatch, capsys):
    pytest.importorskip("nvflare")
    version = importlib.metadata.version
    monkeypatch.setattr(
        importlib.metadata, "version", lambda name: "2.8.3" if name == "nvflare" else version(name)
    )
    status, _, said = command(capsys, "rehearse", small.file, "--out", small.folder / "run", "--engine=flare")
    assert status == 2 and "needs NVIDIA FLARE 2.9 or later" in said


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "processes"), [("direct", 4), ("flare", 12)])
def test_a_rehearsal_cleans_up_however_it_ends_and_gives_the_plain_runs_result(tmp_path, engine, processes):
    """FLARE adds its server, three clients, and a process for the job at each."""
    if engine == "flare":
        pytest.importorskip("nvflare", minversion="2.9")
    scenario, work = Scenario(tmp_path, "paper", rounds=2), tmp_path / "work"
    work.mkdir()

    def left_behind():
        kept = [path.name for path in work.iterdir() if path.suffix != ".log"]
        return sorted(set(kept) - {"run", "stall", "stalled"}), namespace.processes()

    with Namespace(forks=False) as namespace:
        (work / "stall").write_text("0")
        stopped = namespace.alphatune(work, "rehearse", scenario.file, "--out", "run", "--engine", engine)
        wait_until((work / "stalled").exists, stopped)
        wait_until(lambda: len(namespace.processes()) == processes, stopped)
        stopped.send_signal(signal.SIGTERM)
        stopped.ends(130)
        assert left_behind() == ([], [])
        (work / "stall").unlink()
        namespace.alphatune(work, "rehearse", scenario.file, "--out", "run", "--engine", engine).ends()
        assert left_behind() == ([], [])
    assert not list(work.rglob("*.key"))
    assert outcome(work / "run") == scenario.plain_outcome()
    assert (
        alphatune.verify(work / "run" / files.MEMBERS / "clinic").payments
        == alphatune.load(work / "run").payments
    )


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM], ids=["SIGHUP", "SIGTERM"])
def test_a_rehearsal_that_is_told_to_stop_leaves_no_key_in_the_temporary_folder(tmp_path, number):
    scenario = Scenario(tmp_path, rounds=1, names=("a", "b"))
    (temporary := tmp_path / "temporary").mkdir()

    def has_a_key():
        return any((folder / "operator/ca/rootCA.key").exists() for folder in temporary.iterdir())

    with Namespace() as namespace:
        stopped = namespace.alphatune(
            tmp_path, "rehearse", scenario.file, "--out", "run", TMPDIR=str(temporary)
        )
        wait_until(has_a_key, stopped)
        stopped.send_signal(number)
        stopped.ends(130)
        assert not list(temporary.glob("alphatune-*")) and not namespace.processes()


def test_a_rehearsal_refuses_the_directory_of_a_plain_run_before_it_starts_anything(tmp_path, capsys):
    scenario = Scenario(tmp_path, rounds=1, names=("a", "b"), more=LEAN)
    scenario.plain_outcome()
    status, _, said = command(capsys, "rehearse", scenario.file, "--out", tmp_path / "plain")
    assert status == 2 and "a rehearsal needs its own directory" in said
