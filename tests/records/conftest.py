import shutil

import pytest

import alphatune
from tests.markets import pair
from tests.records.stopping import stop_at


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """`pair()`, stopped after one round of `appraise` and of `tune`, and unbroken in `finished`."""
    folder = tmp_path_factory.mktemp("runs")
    stop_at(pair(), folder / "appraise", "appraise", 1)
    stop_at(pair(), shutil.copytree(folder / "appraise", folder / "tune"), "tune", 1)
    alphatune.run(pair(), folder / "finished")
    return folder


@pytest.fixture
def copy_of(runs, tmp_path):
    return lambda name: shutil.copytree(runs / name, tmp_path / name)
