import pytest

import alphatune
from tests.markets import command, market_file


def test_the_models_made_before_the_bids_can_be_used_without_a_settlement(tmp_path, capsys):
    market = alphatune.Market.from_toml(market_file(tmp_path, members="ab"), {"rounds": 1})
    preview = alphatune.appraise(market, tmp_path / "run", workers=1)
    for which in ("personal", "solo", "fedavg"):
        assert len(preview.predict(tmp_path / "a.csv", which, member="a")) == 90
    status, printed, _ = command(capsys, "predict", tmp_path / "run", tmp_path / "a.csv", "--member", "a")
    assert status == 0 and len(printed.splitlines()) == 91
    with pytest.raises(alphatune.InputError, match="has not settled"):
        preview.model()
