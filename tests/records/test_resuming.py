import errno
import os
import signal
import subprocess
import sys
import time

import pytest

import alphatune
from alphatune.records import files, store
from tests.markets import market, market_file, member_data, outcome

PRESETS = {
    "recommended": {"training.lr": [0.2, 0.1], "training.server": "fedadam", "rounds": 3},
    "paper": {"preset": "paper", "training.lr": [0.2, 0.1], "tuning.candidates": 6, "rounds": 3},
}


def fail_at(monkeypatch, count, error):
    """Raise in place of the `count`th flush to disk."""
    calls = iter(range(1, 10**6))

    def fsync(_):
        if next(calls) == count:
            raise error

    monkeypatch.setattr(os, "fsync", fsync)


def interrupt(monkeypatch, the_market, folder, count=20):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        fail_at(patch, count, KeyboardInterrupt())
        alphatune.run(the_market, folder)


@pytest.mark.parametrize("keys", PRESETS.values(), ids=PRESETS)
def test_a_run_stopped_at_every_few_writes_ends_as_the_unbroken_one_and_its_ledger_only_grows(
    keys, monkeypatch, tmp_path
):
    alphatune.run(market(keys), tmp_path / "unbroken")
    ledger, stops = tmp_path / "broken" / files.LEDGER, 0
    while not (tmp_path / "broken" / files.RESULT).exists():
        before = ledger.read_bytes() if ledger.exists() else b""
        fail_at(monkeypatch, 1 + 5 * stops % 17, KeyboardInterrupt())
        try:
            alphatune.run(market(keys), tmp_path / "broken")
        except KeyboardInterrupt:
            stops += 1
        assert stops < 500, "some step never gets as far as its checkpoint"
        assert not before or ledger.read_bytes().startswith(before)
    assert stops > 10 and outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")
    assert not alphatune.verify(tmp_path / "broken").unchecked


def test_a_full_disk_is_a_clear_error_and_the_same_command_continues(monkeypatch, tmp_path):
    alphatune.run(market(), tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(alphatune.RunError, match=r"No space.*same command"):
        fail_at(patch, 17, OSError(errno.ENOSPC, "No space left on device"))
        alphatune.run(market(), tmp_path / "full")
    alphatune.run(market(), tmp_path / "full")
    assert outcome(tmp_path / "full") == outcome(tmp_path / "unbroken")


@pytest.mark.parametrize(("stop", "lines"), [(signal.SIGKILL, 9), (signal.SIGINT, 110)])
def test_a_process_that_is_really_killed_resumes(stop, lines, tmp_path):
    path = market_file(tmp_path, members="abcd")
    the_market, out = alphatune.Market.from_toml(path, {"rounds": 25}), tmp_path / "killed"
    arguments = [sys.executable, "-m", "alphatune", "run", path, "--out", out, "--set", "rounds=25"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        ledger = out / files.LEDGER
        while process.poll() is None and (not ledger.exists() or ledger.read_bytes().count(b"\n") < lines):
            time.sleep(0.002)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    alphatune.run(the_market, out)
    alphatune.run(the_market, tmp_path / "unbroken")
    assert outcome(out) == outcome(tmp_path / "unbroken") and not alphatune.verify(out).unchecked


@pytest.mark.parametrize("tear", [lambda text: text[:-9], lambda text: text + b'{"kind":"ben'])
@pytest.mark.parametrize("finished", [False, True])
def test_a_torn_last_line_is_recovered(tear, finished, monkeypatch, tmp_path):
    if finished:
        alphatune.run(market(), tmp_path)
    else:
        interrupt(monkeypatch, market(), tmp_path)
    whole = (tmp_path / files.LEDGER).read_bytes()
    (tmp_path / files.LEDGER).write_bytes(tear(whole))
    with pytest.raises(alphatune.VerificationError, match="torn"):
        alphatune.verify(tmp_path)
    alphatune.run(market(), tmp_path)
    assert (tmp_path / files.LEDGER).read_bytes().startswith(whole) and not alphatune.verify(
        tmp_path
    ).unchecked


def test_a_finished_run_is_not_touched_by_running_it_again(tmp_path):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("[!.]*") if path.is_file()}

    first, before = alphatune.run(market(), tmp_path), stamps()
    assert alphatune.run(market(), tmp_path) == first and stamps() == before


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"training.epochs": 2}, r"training\.epochs"),
        ({"rules.reserve": "6"}, r"rules\.reserve"),
        ({"members.a.bid": "101"}, r"bids\.a"),
        ({"members.c.test": member_data(9)["test"]}, "data of c"),
    ],
)
def test_changed_terms_bids_or_data_are_refused_by_name(change, named, finished, monkeypatch, tmp_path):
    if finished:
        alphatune.run(market(), tmp_path)
    else:
        interrupt(monkeypatch, market(), tmp_path)
    before = (tmp_path / files.LEDGER).read_bytes()
    with pytest.raises(alphatune.InputError, match=named):
        alphatune.run(market(change), tmp_path)
    assert (tmp_path / files.LEDGER).read_bytes() == before
    assert (tmp_path / files.RESULT).exists() == finished
    assert alphatune.run(market(), tmp_path).bids["a"] == 100


def test_two_processes_cannot_share_a_directory(tmp_path):
    with store.open_store(tmp_path), pytest.raises(alphatune.RunError, match="another process"):
        alphatune.run(market(), tmp_path)


def test_a_directory_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(alphatune.InputError, match="not a run directory"):
        alphatune.run(market(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_the_checkpoint_does_not_grow_with_the_rounds_and_frees_eliminated_candidates(tmp_path):
    models = {}

    def note(phase, done, total):
        models[phase, done] = (tmp_path / files.CHECKPOINT).stat().st_size / (4 * 16_003)

    keys = {"preset": "paper", "rounds": 12, "tuning.candidates": 9, "task.model": "mlp"}
    large = market(keys | {"task.model_options.hidden": [2000], "training.lr": 0.01})
    alphatune.run(large, tmp_path, progress=note)
    assert models["appraise", 12] == pytest.approx(models["appraise", 1], rel=0.05)
    assert models["tune", 12] < 2 < models["tune", 1]
