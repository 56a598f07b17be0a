import re
from decimal import Decimal

import pytest

import alphatune
from tests.report.reading import ODD_NAMES, Page


@pytest.fixture(scope="module")
def preview(odd, odd_market):
    return alphatune.appraise(odd_market, odd.directory, workers=1)


def test_the_members_frame_holds_exact_money(free):
    frame = alphatune.load(free.directory).to_frame().set_index("member")
    assert frame["payment"].to_dict() == free.payments and frame["payment"].sum() == 0
    assert frame.loc["a", "bid"] == Decimal("1234.57")
    assert (frame["spent"] - frame["received"]).equals(frame["payment"])
    assert frame["training_rows"].to_dict() == {"a": 12, "b": 48, "c": 64, "d": 48}


def test_an_unspent_bid_is_not_counted_as_received(sold):
    frame = sold.to_frame().set_index("member")
    assert frame.loc["a", "spent"] < frame.loc["a", "bid"] and frame["spent"].sum() == frame["received"].sum()
    assert (frame["spent"] - frame["received"]).equals(frame["payment"])
    assert list(frame.index[frame["took_part"]]) == sold.took_part and frame.loc["c", "ask"] == 5000
    assert tuple(frame.loc["b", ["payment_low", "payment_high"]]) == sold.payment_ranges["b"]


def test_the_long_frames_pivot_back_to_the_results_fields(paper):
    benefit = paper.to_frame("benefit").pivot(index="helper", columns="helped")
    assert benefit["benefit"].to_numpy().tolist() == paper.benefit
    assert benefit["error"].to_numpy().tolist() == paper.benefit_error
    scores = paper.to_frame("scores").set_index(["member", "model"]).sort_index().loc["c", "solo"]
    assert dict(zip(scores["metric"], scores["score"], strict=True)) == paper.scores["c"]["solo"]
    weights = paper.to_frame("rounds").pivot(index="round", columns="member", values="weight")
    assert list(weights.index) == [1, 2, 3, 4, 5, 6] and weights.loc[6].to_dict() == paper.weights


def test_an_appraisal_has_frames_too(preview):
    benefit = preview.to_frame().pivot(index="helper", columns="helped", values="benefit")
    assert benefit.to_numpy().tolist() == preview.benefit
    assert set(preview.to_frame("scores")["model"]) == {"solo", "fedavg", "personal"}


def test_an_unknown_table_is_refused_with_the_choices(free, preview):
    with pytest.raises(alphatune.InputError, match='"members", "scores", "benefit" and "rounds"'):
        free.to_frame("money")
    with pytest.raises(alphatune.InputError, match='"benefit" and "scores"'):
        preview.to_frame("rounds")


def test_a_result_and_an_appraisal_display_as_fragments(odd, preview):
    for shown, table in ((odd, "payouts"), (preview, "appraisal")):
        page = Page(shown._repr_html_())
        assert list(page.column(table, "member")) == sorted(ODD_NAMES) and "benefit" in page.ids
        assert not re.search("<(html|body|script)", page.html)


def test_the_stylesheet_cannot_restyle_the_notebook_around_it(free):
    sheet = re.search(r"<style>(.*)</style>", free._repr_html_(), re.DOTALL)[1]
    rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", sheet, flags=re.DOTALL))
    selectors = [part.strip() for rule in rules if "@media" not in rule for part in rule.split(",")]
    assert len(selectors) > 50 and all(selector.startswith(".alphatune") for selector in selectors)


def test_a_result_prints_briefly(free):
    assert str(free) == repr(free) and f"'a': '{free.payments['a']}'" in repr(free)
