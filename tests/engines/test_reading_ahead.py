"""Files are read ahead only before torch is loaded, so each test starts an interpreter of its own."""

import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

import alphatune
from tests.deployed.processes import wait_until
from tests.engines.workers import can_be_forked, is_alive
from tests.markets import market_file, outcome

pytestmark = pytest.mark.skipif(not can_be_forked(), reason="files are read ahead only where forks are safe")

SCRIPT = """
import json, multiprocessing, os, signal, sys, time
import alphatune
from alphatune.api.market import resolved
from alphatune.engines import reading_ahead

market, first, opened_here = alphatune.Market.from_toml(sys.argv[1]), os.getpid(), []
open_holdings = reading_ahead.open_holdings

def watched(name, *rest):
    if os.getpid() == first:
        opened_here.append(name)
    else:
        print(os.getpid(), file=sys.stderr, flush=True)
        {in_reader}
    return open_holdings(name, *rest)

reading_ahead.open_holdings = watched
{before}
parts = resolved(market)
with reading_ahead.ReadingAhead(parts.configs, market.terms, parts.plugins.folder, 2) as reading:
    for reader in multiprocessing.active_children():
        reader.join(60)
    read = reading.finish()
print(json.dumps([sorted(read), opened_here, len(multiprocessing.active_children())]))
"""


def started(path, before="", in_reader="pass"):
    script = SCRIPT.format(before=before, in_reader=in_reader)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", script, path], **pipes)


def read_ahead(path, **steps):
    """The members that were read, those that the first process opened, and the readers that are left."""
    with started(path, **steps) as process:
        printed, errors = process.communicate()
    assert not process.returncode, errors
    return json.loads(printed)


def command(*words):
    line = [sys.executable, "-m", "alphatune", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def test_the_command_gives_the_same_outcome_and_warns_once_of_each_file_in_order(tmp_path):
    path = market_file(tmp_path)
    for name, rows in zip("abc", (80, 85, 90), strict=True):  # The largest file is read first.
        table = pd.read_csv(tmp_path / f"{name}.csv")[:rows].rename(columns={"p": "größe"})
        table.to_csv(tmp_path / f"{name}.csv", index=False, encoding="cp1252")
    done = command("run", path, "--out", tmp_path / "ahead", "--workers", 3)
    alphatune.run(alphatune.Market.from_toml(path), tmp_path / "in-turn", workers=1)
    assert outcome(tmp_path / "ahead") == outcome(tmp_path / "in-turn")
    warned = [line.split(",")[0][-1] for line in done.stderr.splitlines() if "is not Unicode" in line]
    assert warned == ["a", "b", "c"]


def test_the_command_names_every_members_problems_in_order(tmp_path):
    path = market_file(tmp_path)
    for name in "ac":
        pd.read_csv(tmp_path / f"{name}.csv").drop(columns="y").to_csv(tmp_path / f"{name}.csv", index=False)
    done = command("run", path, "--out", tmp_path / "run", "--workers", 2)
    assert done.returncode == 2
    assert [line[:15] for line in done.stderr.splitlines()] == ["error: member a", "error: member c"]


def test_a_reader_takes_every_small_file_while_the_first_process_is_busy(tmp_path):
    path = market_file(tmp_path)
    (tmp_path / "b.csv").write_text((tmp_path / "b.csv").read_text() + "\n" * 20_000)
    assert read_ahead(path, before="reading_ahead._MOST_BYTES = 20_000") == [["a", "c"], [], 0]


def test_the_first_process_reads_what_a_killed_reader_had_not_taken(tmp_path):
    path = market_file(tmp_path)
    read, opened_here, left = read_ahead(path, in_reader="os.kill(os.getpid(), signal.SIGKILL)")
    assert (len(read), read, left) == (2, sorted(opened_here), 0)


@pytest.mark.parametrize(("stop", "delay"), [(signal.SIGINT, 600), (signal.SIGKILL, 1)])
def test_a_reader_does_not_outlive_the_first_process(stop, delay, tmp_path):
    with started(market_file(tmp_path), in_reader=f"time.sleep({delay})") as process:
        reader = int(process.stderr.readline())
        os.kill(process.pid, stop)
        wait_until(lambda: not is_alive(reader))
        assert str(reader) not in process.stderr.read()  # It has begun no other member.
