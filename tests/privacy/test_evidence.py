import shutil

import pytest

import alphatune
from alphatune.records import files
from tests.privacy.private_markets import market, rows


def test_a_private_members_forecast_baseline_and_evaluation_stay_in_its_folder(tmp_path):
    own = rows(0).assign(scorecard=lambda table: 600 + 20 * table["x"], hunch=lambda table: table["x"] ** 3)
    result = alphatune.run(
        market(a={"data": own, "baseline": "scorecard", "private": "hunch"}), tmp_path / "run"
    )
    assert list(result.forecasts) == ["a", "b"] and result.scores["a"]["baseline"]["auc"] > 0.8
    scores = result.evaluate(member="a").to_frame("scores").set_index(["model", "metric"])["value"]
    assert scores["final model", "loss"] == pytest.approx(result.scores["a"]["personal"]["loss"], rel=1e-4)

    shutil.rmtree(tmp_path / "run" / files.MEMBERS)
    sent = "".join((tmp_path / "run" / name).read_text() for name in (files.LEDGER, files.OPENINGS))
    assert [word for word in ("scorecard", "hunch", "baseline") if word in sent] == []
    assert alphatune.load(tmp_path / "run").forecasts == {} and alphatune.verify(tmp_path / "run")
