"""`alphatune rehearse`, and what it leaves behind."""

import signal

import pytest

import alphatune
from alphatune.records import files
from tests.deployed.processes import Namespace, wait_until
from tests.deployed.scenario import LEAN, Scenario
from tests.markets import command, outcome


@pytest.mark.slow
def test_a_rehearsal_cleans_up_however_it_ends_and_gives_the_plain_runs_result(tmp_path):
    scenario, work = Scenario(tmp_path, "paper", rounds=2), tmp_path / "work"
    work.mkdir()

    def left_behind():
        kept = [path.name for path in work.iterdir() if path.suffix != ".log"]
        return sorted(set(kept) - {"run", "stall", "stalled"}), namespace.processes()

    with Namespace(forks=False) as namespace:
        (work / "stall").write_text("0")
        stopped = namespace.alphatune(work, "rehearse", scenario.file, "--out", "run")
        wait_until((work / "stalled").exists, stopped)
        assert len(namespace.processes()) == 4
        stopped.send_signal(signal.SIGTERM)
        stopped.ends(130)
        assert left_behind() == ([], [])
        (work / "stall").unlink()
        namespace.alphatune(work, "rehearse", scenario.file, "--out", "run").ends()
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
    pytest.importorskip("nvflare")
    scenario = Scenario(tmp_path, rounds=1, names=("a", "b"), more=LEAN)
    scenario.plain_outcome()
    status, _, said = command(capsys, "rehearse", scenario.file, "--out", tmp_path / "plain")
    assert status == 2 and "a rehearsal needs its own directory" in said
