"""A run that is stopped anywhere, by anything, ends as the unbroken one does."""

import errno
import itertools
import multiprocessing
import os
import signal
from functools import partial

import pytest

import alphatune
from alphatune.records import files, store
from tests.markets import command, market_file, member_data, outcome, pair

VARIANTS = {
    "default": {},
    "searched": {
        "training.lr": [0.2, 0.1],
        "training.server": "fedadam",
        "appraisal.folds": 1,
        "personal.enabled": False,
    },
    "paper": {"preset": "paper", "training.lr": [0.2, 0.1], "tuning.candidates": 4, "rounds": 3},
}


def at_flush(monkeypatch, count, action):
    """Act in place of the `count`th flush to disk."""
    calls = itertools.count(1)
    monkeypatch.setattr(os, "fsync", lambda _: next(calls) == count and action())


def throw(error):
    raise error


@pytest.mark.parametrize("keys", VARIANTS.values(), ids=VARIANTS)
def test_a_run_stopped_at_every_few_writes_ends_as_the_unbroken_one_and_its_ledger_only_grows(
    keys, monkeypatch, tmp_path
):
    alphatune.run(pair(keys), tmp_path / "unbroken")
    ledger, stops, stuck = tmp_path / "broken" / files.LEDGER, 0, 0
    while not (tmp_path / "broken" / files.RESULT).exists():
        before = ledger.read_bytes() if ledger.exists() else b""
        at_flush(monkeypatch, 1 + 3 * stops % 7 + 7 * stuck, lambda: throw(KeyboardInterrupt))
        try:
            alphatune.run(pair(keys), tmp_path / "broken")
        except KeyboardInterrupt:
            stops += 1
        after = ledger.read_bytes() if ledger.exists() else b""
        stuck = stuck + 1 if after == before else 0
        assert stuck < 20, "some step never gets as far as its checkpoint"
        assert after.startswith(before)
    assert stops > 10 and outcome(tmp_path / "broken") == outcome(tmp_path / "unbroken")
    assert not alphatune.verify(tmp_path / "broken").unchecked


def test_a_full_disk_is_a_clear_error_and_the_same_command_continues(runs, monkeypatch, tmp_path):
    with monkeypatch.context() as patch, pytest.raises(alphatune.RunError, match=r"No space.*same command"):
        at_flush(patch, 17, lambda: throw(OSError(errno.ENOSPC, "No space left on device")))
        alphatune.run(pair(), tmp_path)
    alphatune.run(pair(), tmp_path)
    assert outcome(tmp_path) == outcome(runs / "finished")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("flushes", [14, 30, 65], ids=["appraisal", "own models", "tuning"])
def test_a_process_that_is_really_killed_resumes(flushes, runs, monkeypatch, tmp_path):
    def doomed():
        at_flush(monkeypatch, flushes, lambda: os.kill(os.getpid(), signal.SIGKILL))
        alphatune.run(pair(), tmp_path)

    process = multiprocessing.get_context("fork").Process(target=doomed, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL and not (tmp_path / files.RESULT).exists()
    alphatune.run(pair(), tmp_path)
    assert outcome(tmp_path) == outcome(runs / "finished") and not alphatune.verify(tmp_path).unchecked


def test_a_command_that_gets_sigint_ends_without_a_traceback_and_resumes(
    request, monkeypatch, capsys, tmp_path
):
    path = market_file(tmp_path, members="ab")
    arguments = "run", path, "--set", "rounds=2", "--out"
    # A shell starts a background job with SIGINT ignored.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    with monkeypatch.context() as patch:
        at_flush(patch, 65, lambda: signal.raise_signal(signal.SIGINT))
        status, _, said = command(capsys, *arguments, tmp_path / "stopped")
    assert status == 130 and "Traceback" not in said
    assert [command(capsys, *arguments, tmp_path / name)[0] for name in ("stopped", "unbroken")] == [0, 0]
    assert outcome(tmp_path / "stopped") == outcome(tmp_path / "unbroken")


@pytest.mark.parametrize("tear", [lambda text: text[:-9], lambda text: text + b'{"kind":"ben'])
@pytest.mark.parametrize("stage", ["tune", "finished"])
def test_a_torn_last_line_is_recovered(tear, stage, copy_of):
    whole = (ledger := (run := copy_of(stage)) / files.LEDGER).read_bytes()
    ledger.write_bytes(tear(whole))
    with pytest.raises(alphatune.VerificationError, match="torn"):
        alphatune.verify(run)
    alphatune.run(pair(), run)
    assert ledger.read_bytes().startswith(whole) and not alphatune.verify(run).unchecked


def test_a_finished_run_is_not_touched_by_running_it_again(copy_of):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in run.rglob("[!.]*") if path.is_file()}

    run = copy_of("finished")
    before = stamps()
    assert alphatune.run(pair(), run) == alphatune.load(run) and stamps() == before


@pytest.mark.parametrize("stage", ["appraise", "finished"])
def test_changed_terms_bids_or_data_are_refused_by_name(stage, copy_of):
    before = ((run := copy_of(stage)) / files.LEDGER).read_bytes()
    for change, named in (
        ({"training.epochs": 2}, r"training\.epochs"),
        ({"rules.reserve": "6"}, r"rules\.reserve"),
        ({"members.a.bid": "101"}, r"bids\.a"),
        ({"members.b.test": member_data(9)["test"]}, "data of b"),
    ):
        with pytest.raises(alphatune.InputError, match=named):
            alphatune.run(pair(change), run)
        assert (run / files.LEDGER).read_bytes() == before
        assert (run / files.RESULT).exists() == (stage == "finished")
    assert alphatune.run(pair(), run).bids["a"] == 100


def test_two_processes_cannot_share_a_directory(tmp_path):
    with store.open_store(tmp_path), pytest.raises(alphatune.RunError, match="another process"):
        alphatune.run(pair(), tmp_path)


@pytest.mark.parametrize("name", ["report.html", "members"])
def test_a_directory_of_other_files_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(alphatune.InputError, match="not a run directory"):
        alphatune.run(pair(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_checkpoint_does_not_grow_with_the_rounds_and_frees_eliminated_candidates(tmp_path):
    models = {}

    def note(phase, done, total):
        models[phase, done] = (tmp_path / files.CHECKPOINT).stat().st_size / (4 * 16_003)

    keys = {"preset": "paper", "rounds": 6, "tuning.candidates": 9, "task.model": "mlp"}
    large = pair(keys | {"task.model_options.hidden": [2000], "training.lr": 0.01})
    alphatune.run(large, tmp_path, progress=note)
    assert models["appraise", 6] == pytest.approx(models["appraise", 1], rel=0.05)
    assert models["tune", 6] < 2 < models["tune", 1]
