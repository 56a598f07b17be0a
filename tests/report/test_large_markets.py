"""What the terminal and the reports show when the members are too many to list or to draw."""

import re
from dataclasses import replace
from unittest import mock

import pytest

import alphatune
from alphatune.mechanism import money
from alphatune.records import verification
from alphatune.report import pages, planning, tables, terminal
from alphatune.report.view import MarketView
from alphatune.schema import limits
from alphatune.schema.profile import Budget, Noise
from tests.markets import ledger_state, market
from tests.report.reading import Page, crowd

NAMES = [f"m{i:03}" for i in range(70)]


@pytest.fixture(scope="module")
def plan():
    return alphatune.check(market())


def test_the_terminal_lists_the_largest_payments_and_the_report_lists_them_all(sold, capsys):
    view = MarketView(crowd(sold, NAMES))
    terminal.show_result(view.state, view.summary)
    said, sizes = capsys.readouterr().out, {name: abs(paid) for name, paid in view.summary.payments.items()}
    listed = set(re.findall(r"^m\d+(?=  )", said, re.MULTILINE))
    assert len(listed) == 25 and "25 largest payments of 70 members" in said
    assert min(sizes[name] for name in listed) >= max(sizes[name] for name in sizes.keys() - listed)
    report = Page(pages.report(view))
    assert [*report.column("payouts", "payment")] == NAMES and "intervals" not in report.ids


def test_check_says_how_many_members_it_does_not_list(plan, monkeypatch, capsys):
    monkeypatch.setattr(tables, "MANY_MEMBERS", 3)
    monkeypatch.setattr(tables, "MOST_ROWS", 2)
    terminal.show_plan(plan)
    said = capsys.readouterr().out
    assert re.findall(r"^([a-d])  ", said, re.MULTILINE) == ["a", "b"] and "All were checked" in said


def test_the_plan_of_a_large_private_market_lists_the_noise_of_the_first_members(plan):
    budget = Budget(epsilon=3, delta=1e-5)
    noise = Noise(**dict.fromkeys(Noise.model_fields, 1.0) | {"budget": budget})
    private = plan.terms.model_copy(update={"privacy": budget})
    said = [
        text for _, text in planning.steps(replace(plan, terms=private, noise=dict.fromkeys(NAMES, noise)))
    ]
    assert sum("the clip times" in text for text in said) == 25
    assert "The first 25 of 70 members are listed." in said


def test_verify_writes_each_bid_once_however_many_members_keep_one(sold, monkeypatch):
    state, written = ledger_state(sold), mock.Mock(wraps=money.format_units)
    monkeypatch.setattr(money, "format_units", written)
    found = verification.compare_bids(sold.directory, state, None)
    assert [*found.values()] == [True] * 4 and written.call_count == 4


def test_check_warns_of_a_model_that_is_too_large_to_deploy(plan):
    most = limits.MAX_DEPLOYED_MODEL_BYTES
    at, over = (" ".join(planning.warnings(replace(plan, model_bytes=size))) for size in (most, 2 * most))
    assert (
        "only on one machine" not in at and "takes 4 GB, so this market can run only on one machine" in over
    )


def test_the_gradients_of_a_large_market_steer_as_those_of_a_small_one_do(tmp_path, monkeypatch):
    small = market({"rounds": 3, "appraisal.folds": 1, "personal.enabled": False})
    plain = alphatune.run(small, tmp_path / "plain")
    monkeypatch.setattr("alphatune.methods.tuning._MANY_MEMBERS", 0)
    weights = alphatune.run(small, tmp_path / "large", appraisal=plain.directory).weights
    assert weights != plain.weights and weights == pytest.approx(plain.weights, rel=1e-4)
