import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.mechanism import forecast
from alphatune.mechanism.forecast import Signs
from alphatune.records import files
from alphatune.records.forecasts import forecast as forecast_of
from alphatune.report import pages
from alphatune.report.offers.confirmation import confirmation
from alphatune.report.view import MarketView
from alphatune.terms.offer import Offer
from tests.evidence import loans
from tests.markets import ledger_state
from tests.report.reading import Page

falls = st.floats(-3, 3)
signs = st.builds(
    Signs, falls, falls, st.floats(0, 5), st.integers(2, 10**6), st.integers(0, 10**8), st.floats(0.01, 30)
)


def test_a_worked_forecast():
    """Four times the rows reach half of what all rows could, so the fall is 0.07 + 0.04."""
    found = forecast.fall(Signs(curve=0.2, lead=0.05, noise=0.1, rows=500, rows_on_offer=1500, test_noise=1))
    assert found.expected == pytest.approx(0.11) and forecast.gain(found.expected) == pytest.approx(
        0.104, abs=1e-3
    )


@given(signs)
def test_a_forecast_lies_within_its_range_and_grows_with_the_rows_on_offer(signs):
    found = forecast.fall(signs).through(forecast.gain)
    assert found.low < found.expected <= found.high <= 1 and found.expected >= 0
    assert (
        forecast.fall(replace(signs, rows_on_offer=2 * signs.rows_on_offer)).expected
        >= forecast.fall(signs).expected
    )


def test_the_result_has_each_members_forecast_as_its_preview_gave_it(lent):
    result = lent[0]
    stored = json.loads((result.directory / files.RESULT).read_text())["forecasts"]
    assert stored == result.forecasts and list(stored) == result.members
    text = Page(pages.preview(MarketView(ledger_state(result)), "a")).text
    assert f"expect a test loss that is about {stored['a']['gain']:.0%} lower, and between" in text
    assert "Your average precision, which is now" in text


def test_verify_recomputes_a_forecast_and_passes_over_one_that_is_sealed(lent, tmp_path):
    run = shutil.copytree(lent[0].directory, tmp_path / "run")
    stated = json.loads((run / files.RESULT).read_text())
    stated["forecasts"]["b"]["gain"] += 0.1
    (run / files.RESULT).write_text(json.dumps(stated))
    with pytest.raises(alphatune.VerificationError, match=r"forecasts\.b\.gain"):
        alphatune.verify(run)
    (run / files.OPENINGS).unlink()
    assert files.RESULT in alphatune.verify(run).checked


def test_a_forecast_needs_no_other_members_preview(lent):
    state = ledger_state(lent[0])
    whole = forecast_of(state, "b")
    state.previews = {"b": state.previews["b"]}
    assert forecast_of(state, "b") == whole and forecast_of(state, "c") is None


def test_a_member_whom_sharing_will_not_help_is_told_before_it_offers_anything(tmp_path):
    """The large member has nearly all the rows, and the small one has much to gain from them."""
    members = {"large": {"data": loans.loans(1, 3000)}, "small": {"data": loans.loans(2, 100)}}
    task = {"label": "default", "ignore": ["opened"], "time": "", "model": "linear"}
    preview = alphatune.appraise(alphatune.Market(members=members, task=task, **loans.QUICK), tmp_path)
    large, small = (Page(tmp_path / files.PREVIEWS / f"{name}.html").text for name in members)
    assert preview.forecasts["large"]["gain"] < 0.03 < 0.1 < preview.forecasts["small"]["gain"]
    assert large.index("Sharing is unlikely to help you") < large.index("What a bid would bring")
    assert "lower your loss by about" in small and "unlikely to help" not in small
    state = ledger_state(preview)
    warnings = {name: confirmation(state.terms, state, name, Offer(bid="50.00")).warnings for name in members}
    assert [name for name in members if "unlikely to help" in " ".join(warnings[name])] == ["large"]


def test_rows_that_were_not_seen_to_help_are_not_on_offer(lent):
    state = ledger_state(lent[0])
    benefit = np.array([[1.0, 0.3, 0], [0, 1, 0], [0, -0.3, 1]])
    state.recorded.appraisal = state.appraisal.of_pilots([benefit + 0.01, benefit - 0.01], 1)
    offered = {name: forecast_of(state, name).signs.rows_on_offer for name in "bc"}
    assert offered == {"b": state.agreed.rows["a"].train, "c": pytest.approx(0, abs=1e-9)}
