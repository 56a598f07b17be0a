import pytest

from tests.deployed.bench import Bench
from tests.deployed.scenario import Scenario


@pytest.fixture
def bench(tmp_path):
    with Bench(Scenario(tmp_path, rounds=2, model='model = "linear"')) as opened:
        yield opened
