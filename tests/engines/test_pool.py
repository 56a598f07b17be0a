import multiprocessing
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from threadpoolctl import threadpool_info, threadpool_limits

import alphatune
from alphatune.data import readers
from alphatune.engines import pool
from alphatune.engines.forks import can_fork
from alphatune.engines.worker import Worker
from tests.deployed.processes import wait_until
from tests.engines.workers import can_be_forked, forking, is_alive
from tests.markets import LEAN, market_file, outcome, pair

WATCHED = {"task.model": "tests.engines.workers:network", "rounds": 2}
needs_forks = pytest.mark.skipif(not can_be_forked(), reason="workers are forked only on Linux without a GPU")


def on_disk(folder, keys=None, members="ab"):
    return alphatune.Market.from_toml(market_file(folder, members=members), WATCHED | (keys or {}))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The default market, and its outcome in one process."""
    market = on_disk(folder := tmp_path_factory.mktemp("pool"))
    alphatune.run(market, folder / "run", workers=1)
    return market, outcome(folder / "run")


@pytest.fixture
def watched(tmp_path_factory, monkeypatch):
    """The folder in which the network notes the workers that use it."""
    (folder := tmp_path_factory.mktemp("watched")).joinpath("main").write_text(str(os.getpid()))
    monkeypatch.setenv("WATCHED", str(folder))
    return folder


def workers_in(watched):
    return [int(path.stem) for path in watched.glob("*.pid")]


@contextmanager
def spawning():
    """While another thread runs, a worker is a new interpreter."""
    with ThreadPoolExecutor(1) as other:
        other.submit(threading.current_thread).result()
        yield


def models_in(folder):
    """The arrays in the checkpoint of an unfinished run."""
    arrays = load_file(folder / "checkpoint.safetensors")
    return {name: array.tobytes() for name, array in arrays.items() if array.dtype.kind == "f"}


def reports(caplog):
    return [message for message in caplog.messages if "worker" in message]


@pytest.mark.parametrize("start", [pytest.param(forking, marks=needs_forks), spawning])
def test_the_pool_changes_no_result_and_leaves_no_process(alone, start, watched, tmp_path, caplog):
    phases = set()

    def note(phase, *_):
        """Each mark is taken away, so that one is there only if the worker has worked since."""
        for mark in watched.glob("*.pid"):
            phases.add(phase)
            mark.rename(mark.with_suffix(".seen"))

    with start():
        alphatune.run(alone[0], tmp_path, progress=note, workers=2)
    assert outcome(tmp_path) == alone[1] and not reports(caplog)
    assert phases >= {"appraise", "solo", "tune"}
    (worker,) = {int(path.stem) for path in watched.glob("*.seen")}
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


@needs_forks
def test_a_worker_that_is_killed_between_tasks_is_reported_and_changes_no_result(
    alone, watched, tmp_path, caplog
):
    def kill(phase, done, total):
        if (phase, done) == ("appraise", 1):
            os.kill(*workers_in(watched), signal.SIGKILL)

    with forking():
        alphatune.run(alone[0], tmp_path, progress=kill, workers=2)
    (report,) = reports(caplog)
    assert re.match(r"The worker process for [ab] has stopped, .*: it was killed \(SIGKILL\)", report)
    assert outcome(tmp_path) == alone[1]


@needs_forks
def test_a_worker_that_runs_out_of_memory_is_reported_and_changes_no_result(alone, watched, tmp_path, caplog):
    (watched / "memory").touch()
    with forking():
        alphatune.run(alone[0], tmp_path, workers=2)
    (report,) = reports(caplog)
    assert report.endswith("takes over its tasks: MemoryError")
    assert outcome(tmp_path) == alone[1]


class Enough(Exception):
    pass


def run_one_round(market, folder, workers=2):
    def stop(phase, done, total):
        if done:
            raise Enough

    with pytest.raises(Enough):
        alphatune.run(market, folder, progress=stop, workers=workers)


@needs_forks
@pytest.mark.parametrize(
    ("crash", "cause"), [("kill", "SIGKILL"), ("terminate", "signal 15"), ("exit", "exited with status 3")]
)
def test_a_worker_that_ends_within_a_task_is_reported_with_the_cause(
    alone, watched, tmp_path, caplog, crash, cause
):
    (watched / crash).touch()
    with forking():
        run_one_round(alone[0], tmp_path)
    (report,) = reports(caplog)
    assert cause in report


def test_a_worker_that_cannot_start_is_reported(alone, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "no number")
    with spawning():
        run_one_round(alone[0], tmp_path)
    (report,) = reports(caplog)
    assert "exited with status 1" in report


@needs_forks
def test_workers_die_with_the_process_that_started_them(watched, tmp_path):
    market = on_disk(tmp_path, members="abc")

    def run_and_be_killed():
        (watched / "main").write_text(str(os.getpid()))
        with forking():
            alphatune.run(market, tmp_path / "run", progress=lambda _, done, __: done and die(), workers=3)

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    (main := multiprocessing.get_context("fork").Process(target=run_and_be_killed)).start()
    main.join()
    assert main.exitcode == -signal.SIGKILL and len(workers_in(watched)) == 2
    wait_until(lambda: not any(map(is_alive, workers_in(watched))), seconds=30)


@needs_forks
def test_a_fork_can_use_threads_that_this_process_has_used(watched, tmp_path, caplog):
    keys = LEAN | {"training.threads": 2, "task.model_options.width": 200}
    run_one_round(market := on_disk(tmp_path, keys), tmp_path / "alone", workers=1)
    with forking():
        run_one_round(market, tmp_path / "pooled")
    assert workers_in(watched) and not reports(caplog)
    assert models_in(tmp_path / "pooled") == models_in(tmp_path / "alone") != {}


@needs_forks
def test_each_file_is_read_once_by_all_the_processes_together(watched, tmp_path):
    market, log, read = on_disk(tmp_path, members="abcd"), tmp_path / "reads", readers.open_file

    def noted(origin, file, *rest):
        with log.open("a") as lines:
            lines.write(f"{file.name}\n")
        return read(origin, file, *rest)

    with mock.patch.object(readers, "open_file", noted), forking():
        run_one_round(market, tmp_path / "run", workers=3)
    assert len(workers_in(watched)) == 2
    assert sorted(log.read_text().split()) == sorted(file.name for file in tmp_path.glob("*.csv"))


@needs_forks
def test_by_default_a_market_that_has_been_busy_takes_a_second_core(alone, watched, tmp_path, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(pool, "_SECONDS_BEFORE_SPAWNING", 0)
    with forking():
        run_one_round(alone[0], tmp_path, workers=None)
    assert len(workers_in(watched)) == 1


def test_no_fork_is_made_while_another_thread_runs():
    with ThreadPoolExecutor(1) as other:
        assert not other.submit(can_fork).result()


def test_a_worker_that_reads_other_rows_is_not_used(alone, tmp_path):
    market, spawn = on_disk(tmp_path), Worker.spawned

    def edit_and_start():
        for file in tmp_path.glob("*.csv"):
            file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
        return spawn()

    with mock.patch.object(Worker, "spawned", edit_and_start), spawning():
        alphatune.run(market, tmp_path / "run", workers=2)
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 90
    assert outcome(tmp_path / "run") == alone[1]


def test_no_worker_starts_for_data_in_memory(watched, tmp_path):
    with forking():
        run_one_round(pair(WATCHED), tmp_path)
    assert not workers_in(watched)


def test_members_are_shared_out_by_their_rows_and_the_coordinators_process_gets_fewer():
    rows = {"a": 1000, "b": 7000, "c": 3000, "d": 3000}
    assert pool.share_out(rows, 2) == [("c", "d", "a"), ("b",)]
    assert pool.share_out({"a": 1, "b": 2}, 8) == [("a",), ("b",)]
    assert [*map(len, pool.share_out(dict.fromkeys("abcdefghij", 100), 2))] == [4, 6]
    assert all(pool.share_out({str(index): 1000 for index in range(100)}, 16))


@given(st.lists(st.integers(1, 5000), min_size=2, max_size=40), st.integers(1, 8))
def test_taking_members_back_for_long_tasks_leaves_every_worker_some_and_delays_nobody(counts, processes):
    rows = {str(index): count for index, count in enumerate(counts)}
    own, *others = shares = pool.share_out(rows, processes)
    taken = pool.taken_back(rows, shares)
    after = [{*own, *taken}, *({*share} - taken for share in others)]

    def longest(shares):
        return max(sum(rows[name] + 300 for name in share) for share in shares)

    assert all(after) and longest(after) <= longest(shares)


def test_equal_members_are_divided_evenly_for_long_tasks():
    rows = dict.fromkeys("abcdefghij", 100)
    assert len(pool.taken_back(rows, pool.share_out(rows, 2))) == 1


def test_blas_keeps_to_one_thread_beside_workers_and_is_then_put_back(tmp_path, alone):
    def threads():
        return {library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]}

    seen = set()
    with threadpool_limits(2, "blas"):
        alphatune.run(alone[0], tmp_path, workers=2, progress=lambda *_: seen.update(threads()))
        assert (seen, threads()) == ({1}, {2})


def test_no_workers_at_all_is_refused(tmp_path):
    with pytest.raises(alphatune.InputError, match="workers is 0"):
        alphatune.run(pair(), tmp_path, workers=0)
