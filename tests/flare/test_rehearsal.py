"""`alphatune rehearse`, and what it leaves behind."""

import signal

import pytest

import alphatune
from alphatune.records import files
from tests.flare.processes import Namespace, wait_until
from tests.flare.scenario import Scenario
from tests.markets import command, outcome


@pytest.mark.slow
def test_a_rehearsal_cleans_up_however_it_ends_and_gives_the_plain_runs_result(tmp_path):
    scenario, work = Scenario(tmp_path, "paper", rounds=2), tmp_path / "work"
    work.mkdir()

    def left_behind():
        kept = [path.name for path in work.iterdir() if path.suffix != ".log"]
        return sorted(set(kept) - {"run", "stall", "stalled"}), namespace.processes()

    with Namespace() as namespace:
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


def test_a_rehearsal_refuses_the_directory_of_a_plain_run_before_it_starts_anything(tmp_path, capsys):
    pytest.importorskip("nvflare")
    scenario = Scenario(tmp_path, rounds=1)
    scenario.plain_outcome()
    before = signal.getsignal(signal.SIGTERM)
    status, _, said = command(capsys, "rehearse", scenario.file, "--out", tmp_path / "plain")
    signal.signal(signal.SIGTERM, before)
    assert status == 2 and "a rehearsal needs its own directory" in said
