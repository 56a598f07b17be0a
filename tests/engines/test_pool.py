import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

import alphatune
from alphatune.data import readers
from alphatune.engines import pool
from alphatune.engines.worker import Worker, can_fork
from tests.markets import market, market_file, outcome


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    keys = {"training.lr": [0.2, 0.05], "preset": "paper", "tuning.candidates": 6}
    on_disk = alphatune.Market.from_toml(market_file(folder, members="abcd"), keys)
    alphatune.run(on_disk, folder / "run", workers=1)
    return on_disk, outcome(folder / "run")


@pytest.fixture
def received():
    """Each worker that was listened to, with what it said."""
    heard, receive = [], Worker.receive

    def listen(worker):
        heard.append((worker, receive(worker)))
        return heard[-1][1]

    with mock.patch.object(Worker, "receive", listen):
        yield heard


@pytest.fixture(params=["forked", "spawned"])
def start(request):
    """How workers start. Threads that other tests left behind are idle, and do not rule out a fork."""
    if request.param == "forked" and (sys.platform != "linux" or torch.cuda.is_available()):
        pytest.skip("workers are forked only on Linux without a GPU")
    with mock.patch.object(pool, "can_fork", return_value=request.param == "forked"):
        yield request.param


def test_the_pool_changes_no_result_and_leaves_no_process(alone, start, received, tmp_path):
    alphatune.run(alone[0], tmp_path, workers=2)
    assert outcome(tmp_path) == alone[1]
    assert {reply.key.phase for _, replies in received for reply in replies} >= {"appraise", "solo", "tune"}
    with pytest.raises(ProcessLookupError):
        os.kill(received[0][0].pid, 0)


def test_a_killed_worker_changes_no_result(alone, received, tmp_path):
    def kill(phase, done, total):
        if (phase, done) == ("appraise", 2):
            os.kill(received[0][0].pid, signal.SIGKILL)

    alphatune.run(alone[0], tmp_path, progress=kill, workers=2)
    assert received[-1][1] is None
    assert outcome(tmp_path) == alone[1]


@pytest.mark.parametrize("start", ["forked"], indirect=True)
def test_a_fork_can_use_threads_that_this_process_has_used(start, received, tmp_path):
    keys = {"training.threads": 2, "task.hidden": [200, 200], "rounds": 1}
    on_disk = alphatune.Market.from_toml(market_file(tmp_path, members="ab"), keys)
    alphatune.run(on_disk, tmp_path / "alone", workers=1)
    alphatune.run(on_disk, tmp_path / "pooled", workers=2)
    assert received[-1][1] and outcome(tmp_path / "pooled") == outcome(tmp_path / "alone")


@pytest.mark.parametrize("start", ["forked"], indirect=True)
def test_each_file_is_read_once_by_all_the_processes_together(start, received, tmp_path):
    path, log, read = market_file(tmp_path, members="abcd"), tmp_path / "reads", readers.open_file

    def noted(origin, file):
        with log.open("a") as lines:
            lines.write(f"{file.name}\n")
        return read(origin, file)

    with mock.patch.object(readers, "open_file", noted), mock.patch.object(Worker, "spawned") as spawned:
        alphatune.run(alphatune.Market.from_toml(path), tmp_path / "run", workers=3)
    assert len({worker for worker, replies in received if replies}) == 2 and not spawned.called
    assert sorted(log.read_text().split()) == sorted(file.name for file in tmp_path.glob("*.csv"))


def test_no_fork_is_made_while_another_thread_runs():
    with ThreadPoolExecutor(1) as other:
        assert not other.submit(can_fork).result()


@pytest.mark.parametrize("start", ["spawned"], indirect=True)
def test_a_worker_that_reads_other_rows_is_not_used(start, received, tmp_path):
    on_disk, spawn = alphatune.Market.from_toml(market_file(tmp_path, members="abcd")), Worker.spawned
    alphatune.run(on_disk, tmp_path / "before", workers=1)

    def edit_and_start():
        for file in tmp_path.glob("*.csv"):
            file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
        return spawn()

    with mock.patch.object(Worker, "spawned", edit_and_start):
        alphatune.run(on_disk, tmp_path / "during", workers=2)
    assert {reply.key.phase for _, replies in received for reply in replies} == {"agree"}
    assert outcome(tmp_path / "during") == outcome(tmp_path / "before")


def test_no_worker_starts_for_data_in_memory(tmp_path):
    with mock.patch.object(pool, "Worker") as worker:
        alphatune.run(market(), tmp_path, workers=2)
    assert not worker.mock_calls


def test_members_are_shared_out_by_their_rows():
    assert pool.share_out({"a": 10, "b": 70, "c": 30, "d": 30}, 2) == [("b",), ("c", "d", "a")]
    assert pool.share_out({"a": 1, "b": 2}, 8) == [("b",), ("a",)]


def test_no_workers_at_all_is_refused(tmp_path):
    with pytest.raises(alphatune.InputError, match="workers is 0"):
        alphatune.run(market(), tmp_path, workers=0)
