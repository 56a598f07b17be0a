import shutil

import pytest

from tests.console.markets import BUYER, recorded


@pytest.fixture(scope="session")
def moments(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("moments"))


@pytest.fixture
def undecided(moments, tmp_path):
    """A copy of the buyer's directory at the preview."""
    return shutil.copytree(moments["preview"][BUYER], tmp_path / "out")


@pytest.fixture
def settled(moments, tmp_path):
    return shutil.copytree(moments["settled"][BUYER], tmp_path / "settled")
