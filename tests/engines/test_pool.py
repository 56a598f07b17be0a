import os
import signal
from unittest import mock

import pytest

import alphatune
from alphatune.engines import pool
from alphatune.engines.worker import Worker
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


def test_the_pool_changes_no_result_and_leaves_no_process(alone, received, tmp_path):
    alphatune.run(alone[0], tmp_path, workers=2)
    assert outcome(tmp_path) == alone[1]
    assert {reply.key.phase for _, replies in received for reply in replies} >= {"appraise", "solo", "tune"}
    assert all(worker._process.poll() is not None for worker, _ in received)


def test_a_killed_worker_changes_no_result(alone, received, tmp_path):
    def kill(phase, done, total):
        if (phase, done) == ("appraise", 2) and (process := received[0][0]._process).poll() is None:
            os.kill(process.pid, signal.SIGKILL)

    alphatune.run(alone[0], tmp_path, progress=kill, workers=2)
    assert received[-1][1] is None
    assert outcome(tmp_path) == alone[1]


def test_a_worker_that_reads_other_rows_is_not_used(received, tmp_path):
    on_disk = alphatune.Market.from_toml(market_file(tmp_path, members="abcd"))
    alphatune.run(on_disk, tmp_path / "before", workers=1)

    def edit_and_start():
        for file in tmp_path.glob("*.csv"):
            file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
        return Worker()

    with mock.patch.object(pool, "Worker", edit_and_start):
        alphatune.run(on_disk, tmp_path / "during", workers=2)
    assert len(received) == 1
    assert outcome(tmp_path / "during") == outcome(tmp_path / "before")


def test_no_worker_starts_for_data_in_memory(tmp_path):
    with mock.patch.object(pool, "Worker") as worker:
        alphatune.run(market(), tmp_path, workers=2)
    worker.assert_not_called()


def test_members_are_shared_out_by_their_rows():
    assert pool.share_out({"a": 10, "b": 70, "c": 30, "d": 30}, 2) == [("b",), ("c", "d", "a")]
    assert pool.share_out({"a": 1, "b": 2}, 8) == [("b",), ("a",)]


def test_no_workers_at_all_is_refused(tmp_path):
    with pytest.raises(alphatune.InputError, match="workers is 0"):
        alphatune.run(market(), tmp_path, workers=0)
