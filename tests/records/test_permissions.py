"""Whatever the umask, no other user of the machine can read a run's bids, scores or models."""

import os

import pytest

import alphatune
from alphatune.records import files
from tests.deployed.bench import Bench
from tests.markets import pair

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX has these permissions")


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_files(folder):
    """The files that others could read or write if they reached them."""
    found = [path for path in folder.rglob("*") if path.is_file()]
    assert len(found) > 10
    return [path.relative_to(folder).as_posix() for path in found if path.stat().st_mode & 0o077]


def test_an_appraisal_a_run_and_a_sweep_are_closed_even_in_a_folder_that_is_open(tmp_path):
    (tmp_path / "appraisal").mkdir()
    alphatune.appraise(pair(), tmp_path / "appraisal")
    alphatune.run(pair(), tmp_path / "run", appraisal=tmp_path / "appraisal")
    alphatune.sweep(pair(), tmp_path / "sweep", "a", [1], tmp_path / "appraisal")
    assert open_files(tmp_path) == []
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in ("appraisal", "run", "run/members/a")]
    assert modes == [0o777, 0o700, 0o700]


def test_so_are_the_directories_of_a_node_and_of_the_operator(tmp_path):
    with Bench.of(pair(), {"a": "100", "b": "0"}, tmp_path) as bench:
        bench.settle()
        bench.hand_over("ab")
    assert {files.SENT, "bid.json", files.STATEMENT} <= {path.name for path in (tmp_path / "a/out").iterdir()}
    assert open_files(tmp_path / "a/out") == open_files(bench.run) == []


def test_a_file_is_closed_while_it_is_written_even_over_an_open_draft(tmp_path):
    (tmp_path / ".scores.draft").write_text("left by a crash")
    with files.replacing(tmp_path / "scores") as draft:
        assert os.fstat(draft.fileno()).st_mode & 0o777 == 0o600


def test_a_file_that_is_meant_for_others_follows_the_umask(tmp_path):
    files.write_atomically(tmp_path / "demo.csv", "x", private=False)
    assert (tmp_path / "demo.csv").stat().st_mode & 0o777 == 0o666
