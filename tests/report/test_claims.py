"""A page claims nothing that its own figures do not support."""

import csv
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from alphatune.records.store import read_state
from alphatune.report import notation, notices, pages, sweeps
from alphatune.report.view import MarketView
from tests.markets import ledger_state
from tests.report.reading import Page, assessment, preview, report, rewritten, statement

LOSSES = {"solo": 0.9, "fedavg": 0.9, "unpaid": 0.8, "delivered": 0.6, "personal": 0.5}


def scored(result, more=None, error=0.01, positives=None, **losses):
    """The state in which `a` has these losses, and `more` gives other scores by metric and then by model."""
    state, own = ledger_state(result), assessment(**LOSSES | losses)
    for metric, by_model in (more or {}).items():
        for model in own.scores:
            own.scores[model][metric] = by_model.get(model, by_model["personal"])
            for errors in (own.errors, own.gap_errors, own.personal.gap_errors):
                errors[model][metric] = error
    state.assessments["a"] = own.model_copy(update={"positives": positives})
    if positives is not None:
        rare = {"classes": ("no", "yes"), "class_counts": (990, 10)}
        schema = state.agreed.data_schema.model_copy(update=rare)
        state.recorded.agreed = state.agreed.model_copy(update={"data_schema": schema})
    return state


def test_a_members_pages_score_three_models_license_the_delivered_one_and_keep_keys_for_the_details(sold):
    for page in (sold.directory / "statements/a.html", sold.directory / "previews/a.html"):
        outside = Page(re.sub(r"(?s)<details.*?</details>|<pre>.*?</pre>", "", page.read_text("utf-8"))).text
        assert "own model" in outside and "free sample" in outside
        assert not re.search(r"(?i)\b(solo|fedavg|pre-bid|unpaid|personal|pilot model)\b", outside)
        assert "the delivered model" in outside and not re.search(r"(use|takes|to) the final model", outside)
    page = Page(sold.directory / "statements/a.html")
    assert page.rows("three")[0][1:] == ["own model", "free sample", "final model"]
    assert {*page.column("models", "loss")} >= {"solo", "fedavg", "unpaid", "delivered", "personal"}
    assert page.rows("three")[-1][-1] == notation.number(sold.scores["a"]["personal"]["loss"])


def test_a_member_without_a_licence_has_no_final_model(sold):
    page = Page(sold.directory / "statements/c.html")
    assert page.rows("three")[0][1:] == ["own model", "free sample"] and "final model" not in page.text[:600]


@pytest.mark.parametrize(
    ("solo", "title"),
    [
        (0.9, "Taking part brought a gain"),
        (0.49, "Taking part brought no measurable gain"),
        (0.3, "Your final model is worse than one that you had for nothing"),
    ],
)
def test_beating_the_free_sample_is_no_gain_unless_the_own_model_is_beaten_too(solo, title, free):
    state = scored(free, solo=solo)
    text = statement(state, "a").text
    assert title in text and ("brought a gain" in text) == (solo == 0.9)
    state.assessments = {"a": state.assessments["a"]}
    assert ("the final model is better for a" in report(state).text) == (solo == 0.9)


def test_a_leading_metric_that_speaks_against_the_verdict_is_named(free):
    text = statement(scored(free, {"accuracy": {"solo": 0.9, "personal": 0.7}}), "a").text
    assert "brought a gain" in text and "By accuracy it is measurably worse than your own model." in text


def test_a_gap_that_the_printed_scores_do_not_show_is_no_difference(free):
    state = scored(free, {"loss": {"personal": 0.5, "solo": 0.5 + 1e-15, "unpaid": 0.5001}}, error=1e-17)
    assert "no measurable gain" in statement(state, "a").text


@pytest.mark.parametrize(("metric", "value"), [("r2", -0.12), ("auc", 0.5), ("c_index", 0.44)])
def test_a_model_that_is_no_better_than_having_none_is_not_recommended(metric, value, free):
    page = statement(scored(free, {metric: {"personal": value}}), "a")
    assert "No model can be recommended" in page.text[:600] and "command" not in page.ids
    assert f"its {notation.metric_name(metric)} is {value:.3f}" in page.text


def test_the_one_model_that_beats_having_none_is_recommended_and_a_doubtful_one_with_a_caution(free):
    text = statement(scored(free, {"r2": {"personal": -0.1, "solo": 0.2}}), "a").text
    assert "Use your own model" in text and "--model solo" in text and "more rows" not in text
    text = statement(scored(free, {"r2": {"personal": 0.015}}), "a").text
    assert (
        "Use your final model" in text and "not measurably better than giving every row the average" in text
    )


def test_one_row_of_a_rare_class_supports_no_share_and_no_verdict(free):
    found = {"positive_recall": {"personal": 1.0, "solo": 0.0}, "auc": {"personal": 0.3}}
    page = statement(scored(free, found, error=0.0, positives=1), "a")
    assert "You have 1 test row of class yes, which is too few" in page.text and "finds 100" not in page.text
    assert (
        page.column("scores", "final model against own model")["recall of the positive class"]
        == "too few rows"
    )
    assert "few-positives" in page.ids and "command" in page.ids


def test_finding_every_row_of_a_rare_class_does_not_promise_to_find_them_all(free):
    text = statement(scored(free, {"positive_recall": {"personal": 1.0}}, positives=12), "a").text
    assert "finds 100% of your 12 test rows of class yes, so expect it to find between 75% and 100%" in text


@pytest.mark.parametrize(("error", "shown"), [(1e-16, "0.700"), (0.0, "0.700"), (3e-7, "0.700 ± <0.0001")])
def test_no_error_is_printed_as_what_floats_left_of_zero(error, shown, free):
    page = statement(scored(free, {"auc": {"personal": 0.7}}, error), "a")
    assert page.column("scores", "final model")["AUC"] == shown


def test_no_benefit_is_printed_as_what_floats_left_of_zero(free):
    state = rewritten(free, [[0.1, 2e-17, 0.1, -1e-16]] * 4, 1e-16)
    for page in (statement(state, "b"), preview(state, "b"), report(state)):
        assert not re.search(r"\de-\d", page.html.partition("</style>")[2].replace(state.head.digest, ""))


@pytest.mark.parametrize("run", ["free", "paper", "sold", "odd"])
def test_an_ordinary_market_shows_no_alarm(run, request):
    written = [*request.getfixturevalue(run).directory.rglob("*.html")]
    assert len(written) > 5 and not [path for path in written if 'role="alert"' in path.read_text("utf-8")]


def test_the_flags_that_honest_members_raised_in_stored_runs_are_no_alarm():
    raised = notices.for_everyone(
        [{"kind": kind, "member": "a"} for kind in ("scales-updates", "replays-updates")]
    )
    assert [notice.is_alarm for notice in raised] == [False, False]


def tried(point, *changes):
    errors = {"personal": {"loss": 0.01}}
    return [
        replace(point, bid=Decimal(i), scores={"personal": {"loss": 0.5}}, score_errors=errors, **change)
        for i, change in enumerate(changes)
    ]


def test_a_sweep_whose_bids_bought_nobody_draws_no_conclusion(swept, sold_market, odd_market):
    idle = {"price": Decimal(), "payment": Decimal()}
    points = tried(swept[1][0], idle, idle)
    assert "No bid tried was high enough" in sweeps.conclusion(sold_market.terms, points)
    assert "No bid tried was spent" in sweeps.conclusion(odd_market.terms, points)


def test_a_sweep_names_the_sellers_that_no_bid_reached(swept, sold_market):
    bought = [{"price": Decimal(10), "payment": Decimal(paid), "trained": ["a", "b"]} for paid in (10, 20)]
    assert "None of them bought c," in sweeps.conclusion(sold_market.terms, tried(swept[1][0], *bought))


@pytest.mark.parametrize(("free_sample", "is_said"), [(0.505, True), (0.52, False)])
def test_a_sweep_says_when_its_best_bid_is_no_better_than_the_free_sample(
    free_sample, is_said, swept, odd_market
):
    worse, best = tried(swept[1][0], {"payment": Decimal()}, {"payment": Decimal(1)})
    worse = replace(worse, scores={"personal": {"loss": 0.9}, "unpaid": {"loss": free_sample}})
    said = sweeps.conclusion(odd_market.terms, [worse, best])
    assert "did best" in said and ("But the free sample needs no offer" in said) == is_said


def test_a_report_says_how_its_net_totals_follow_from_the_gross_one(free):
    text = report(rewritten(free, [[0.1] * 4] * 4, 0, [1200, 400, 0, 0])).text
    assert (
        "a pays 8.00 USD." in text and "members spent 12.00 USD in all, and 4.00 of that is set off" in text
    )


def test_nobody_is_warned_that_who_earns_more_may_be_chance_when_only_one_earns(free):
    even = [[0.1] * 4] * 4
    assert "within-noise" in report(rewritten(free, even, 0.01, [900, 0, 0, 0])).flags
    assert (
        "within-noise" not in report(rewritten(free, even, 0.01, [900, 0, 0, 0], withdrawn=("c", "d"))).flags
    )


@pytest.mark.parametrize(
    "folder",
    ["format-1/recommended", "format-1/paper", "format-2/asks", "format-2/private", "format-2/survival"],
)
def test_the_pages_of_a_released_run_still_draw_and_promise_no_invoice(folder):
    view = MarketView(read_state(Path(__file__).parents[1] / "records" / folder))
    drawn = [Page(pages.statement(view, name)).text for name in view.terms.members]
    drawn += [Page(page(view)).text for page in (pages.report, pages.shared_report)]
    assert all(view.state.head.digest in text and "due by" not in text for text in drawn)
    with (Path(__file__).parents[1] / "records" / folder / "payments.csv").open() as file:
        payer = max(csv.DictReader(file), key=lambda row: Decimal(row["payment"]))
    assert any(f"{payer['member']} pays {payer['payment']}" in text for text in drawn)
