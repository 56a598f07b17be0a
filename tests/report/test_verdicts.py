"""What a page says of a member's models. Every gap here has a standard error of 0.01."""

import html
import io
import re
import shlex

import pandas as pd
import pytest

import alphatune
from alphatune.report import pages, terminal
from alphatune.report.view import MarketView
from tests.markets import command, ledger_state, market, market_file, member_data
from tests.report.reading import Page, assessment, own_copy, report, rewritten, statement


def judged(result, **losses):
    state = ledger_state(result)
    state.assessments["a"] = assessment(**losses)
    return statement(state, "a").text


@pytest.mark.parametrize(
    ("rival", "title"),
    [
        (0.521, "Taking part brought a gain"),
        (0.519, "Taking part brought no measurable gain"),
        (0.481, "Taking part brought no measurable gain"),
        (0.479, "worse than one that you had for nothing"),
    ],
)
def test_a_gap_of_two_standard_errors_either_way_divides_three_verdicts(rival, title, impersonal, free):
    assert title in judged(impersonal, solo=rival, fedavg=9, delivered=0.5)
    assert title in judged(impersonal, solo=9, fedavg=rival, delivered=0.5)
    assert title in judged(free, solo=rival, fedavg=9, unpaid=9, delivered=9, personal=0.5)
    assert title in judged(free, solo=9, fedavg=9, unpaid=rival, delivered=9, personal=0.5)


def test_a_model_without_a_score_gets_no_verdict(impersonal):
    assert "No verdict" in judged(impersonal, solo=9, fedavg=9, delivered=None)
    assert "cannot be compared with your own model" in judged(impersonal, solo=None, fedavg=9, delivered=0.5)


@pytest.mark.parametrize(
    ("losses", "advice"),
    [
        ((0.9, 0.8, 0.5), "Use your final model"),
        ((0.9, 0.4, 0.5), "Use the free sample"),
        ((0.3, 0.4, 0.5), "Use your own model"),
        ((0.5, 0.5, 0.5), "Use your own model"),
        ((None, 0.6, 0.5), "Use your final model"),
        ((None, None, None), "No model can be recommended"),
    ],
)
def test_without_personal_models_the_one_recommendation_is_the_best_score(losses, advice, impersonal):
    text = statement(rewritten(impersonal, losses={"a": losses}), "a").text
    assert set(re.findall(r"Use your \w+ model|Use the free sample|No model can be recommended", text)) == {
        advice
    }


@pytest.mark.parametrize(
    ("others", "model"),
    [
        ({"solo": 0.49}, "personal"),
        ({"solo": 0.4}, "solo"),
        ({"fedavg": 0.3}, "fedavg"),
        ({"trees": 0.1}, "personal"),
    ],
)
def test_only_a_usable_and_measurably_better_model_displaces_the_personal_one(others, model, sold):
    text = judged(sold, **{"solo": 1, "fedavg": 1, "unpaid": 1, "delivered": 1, "personal": 0.5} | others)
    assert re.findall(r"--model (\w+)", text) == [model]


@pytest.mark.parametrize(
    "keys", [{"members.c.ask": "9999"}, {"personal.enabled": False}], ids=["personal", "shared"]
)
def test_the_command_on_each_statement_works_as_a_shell_would_read_it(keys, tmp_path, capsys):
    path, name = market_file(tmp_path), "-St Mary's  $HOME"
    path.write_text(path.read_text().replace("members.a", f'members."{name}"'))
    run = alphatune.run(
        alphatune.Market.from_toml(path, keys | {"rounds": 1, "appraisal.folds": 2, "personal.trees": False}),
        tmp_path / "run",
        workers=1,
    ).directory
    for page in (run / "statements").iterdir():
        written = re.search('<code id="command">(.*?)</code>', page.read_text(encoding="utf-8"))[1]
        words = shlex.split(html.unescape(re.sub("</?span>", "", written)))
        status, out, err = command(
            capsys, *({"DIR": run, "FILE": tmp_path / "a.csv"}.get(w, w) for w in words[1:])
        )
        assert status == 0 and len(pd.read_csv(io.StringIO(out))) == 90, err


def test_a_rare_class_is_judged_by_average_precision_and_its_statement_counts_its_rows(tmp_path):
    members = {name: member_data(seed, 60, 40, classes=(0,) * 19 + (1,)) for seed, name in enumerate("ab")}
    alphatune.run(market({"rounds": 2}, members), tmp_path, workers=1)
    page = Page(tmp_path / "statements/a.html")
    assert page.rows("three")[1][0].startswith("average precision")
    assert "You have 2 test rows of class 1, which is too few" in page.text


def test_the_lead_counts_the_verdicts_of_the_table_and_names_who_is_worse_off(free):
    losses = {"a": (1, 0.9, 0.5), "b": (0.51, 0.51, 0.5), "c": (0.2, 0.4, 0.5), "d": (0.3, 0.6, 0.5)}
    page = report(rewritten(free, losses=losses))
    assert list(page.column("payouts", "against own model").values()) == [
        "better",
        "within noise",
        "worse",
        "worse",
    ]
    assert "the final model is better for a, within noise for 1 member, and worse for c and d." in page.text
    assert page.column("payouts", "against free sample")["c"] == "worse"
    assert page.column("payouts", "own loss")["c"] == "0.200"


def test_the_lead_says_when_it_counts_only_the_members_with_a_licence(free, sold):
    among = "Among the members with a licence, and by test loss, the final model is"
    assert among in report(ledger_state(sold)).text
    assert among not in report(ledger_state(free)).text


def test_a_bid_is_credited_with_influence_or_with_the_sellers_that_it_brought_in(free, sold):
    assert "a gain need not be owed to a bid" in report(ledger_state(free)).text
    text = report(ledger_state(sold)).text
    assert "That met the ask of b, who would not otherwise have trained." in text
    assert "c took no part in tuning." in text


@pytest.mark.parametrize("run", ["free", "paper", "sold"])
def test_the_shared_report_can_be_drawn_without_any_sealed_score(run, request):
    result = request.getfixturevalue(run)
    blind = own_copy(result, "nobody")
    assert not blind.assessments and not blind.curves
    shared = Page(result.directory / "shared-report.html")
    assert pages.shared_report(MarketView(blind)) == shared.html and "statements/" not in shared.html
    assert list(shared.column("payouts", "payment")) == result.members


def test_an_operator_without_scores_gives_no_verdict(sold, capsys):
    blind = own_copy(sold, "nobody")
    terminal.show_preview(blind)
    terminal.show_result(blind, MarketView(blind).summary)
    for text in (capsys.readouterr().out, report(blind).text, statement(blind, "a").text):
        assert "private" in text and not re.search("n/a|Use your|noise for", text)
