import pytest

import alphatune
from tests.markets import market, member_data
from tests.report.reading import ODD_NAMES


@pytest.fixture(scope="session")
def free(tmp_path_factory):
    """Four members under the defaults, of whom two bid and none asks a price."""
    out = tmp_path_factory.mktemp("free") / "run"
    return alphatune.run(market({"rounds": 2}), out, bids={"a": "1234.57", "c": "0.10"}, workers=1)


@pytest.fixture(scope="session")
def impersonal(tmp_path_factory):
    """A market without personal models, so that each member is judged on the delivered one."""
    keys = {"rounds": 1, "appraisal.folds": 1, "personal.enabled": False}
    return alphatune.run(market(keys), tmp_path_factory.mktemp("impersonal"), workers=1)


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """The paper's preset, with FedEx."""
    keys = {"preset": "paper", "rounds": 6, "tuning.candidates": 9, "training.lr": [0.2, 0.05]}
    out = tmp_path_factory.mktemp("paper") / "run"
    return alphatune.run(market(keys), out, bids={"a": "1234.57", "c": "0.10"}, workers=1)


@pytest.fixture(scope="session")
def sold_market():
    """A market in which `a` bids, `b` asks little and `c` asks more than any bid here can meet."""
    keys = {"name": "Trials & <tests>, Q1", "rounds": 3, "appraisal.rounds": 2}
    return market(keys | {"members.b.ask": "10", "members.c.ask": "5000"})


@pytest.fixture(scope="session")
def sold(sold_market, tmp_path_factory):
    out = tmp_path_factory.mktemp("sold") / "run"
    alphatune.appraise(sold_market, out, workers=1)
    return alphatune.run(sold_market, out, bids={"a": "100", "d": "40"}, workers=1)


@pytest.fixture(scope="session")
def odd_market():
    return market({"rounds": 1}, {name: member_data(i) | {"bid": "10"} for i, name in enumerate(ODD_NAMES)})


@pytest.fixture(scope="session")
def odd(odd_market, tmp_path_factory):
    """Appraised first, so that the directory has previews too."""
    out = tmp_path_factory.mktemp("odd") / "deep" / "run"
    alphatune.appraise(odd_market, out, workers=1)
    return alphatune.run(odd_market, out, workers=1)


@pytest.fixture(scope="session")
def swept(odd_market, odd, tmp_path_factory):
    """The directory of a sweep, and its points."""
    out = tmp_path_factory.mktemp("swept") / "sweep"
    return out, alphatune.sweep(odd_market, out, ODD_NAMES[0], ["500", "0"], odd.directory, workers=1)
