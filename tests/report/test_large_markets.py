"""What the terminal and the reports show when the members are too many to list or to draw."""

import re
from dataclasses import replace

import pytest

import alphatune
from alphatune.coordinator.tuning import steering
from alphatune.report import pages, planning, terminal
from alphatune.report.view import MarketView
from alphatune.schema import limits
from tests.markets import market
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
    monkeypatch.setattr(terminal, "MANY_MEMBERS", 3)
    monkeypatch.setattr(terminal, "MOST_ROWS", 2)
    terminal.show_plan(plan)
    said = capsys.readouterr().out
    assert re.findall(r"^([a-d])  ", said, re.MULTILINE) == ["a", "b"] and "All were checked" in said


def test_check_warns_of_a_model_that_is_too_large_to_deploy(plan):
    most = limits.MAX_DEPLOYED_MODEL_BYTES
    at, over = (" ".join(planning.warnings(replace(plan, model_bytes=size))) for size in (most, 2 * most))
    assert (
        "only on one machine" not in at and "takes 4 GB, so this market can run only on one machine" in over
    )


def test_the_slopes_of_a_large_market_steer_as_those_of_a_small_one_do(tmp_path, monkeypatch):
    small = market({"edition": 2, "personal.enabled": False})
    plain = alphatune.run(small, tmp_path / "plain")
    monkeypatch.setattr(steering, "_MANY_MEMBERS", 0)
    weights = alphatune.run(small, tmp_path / "large", appraisal=plain.directory).weights
    assert weights != plain.weights and weights == pytest.approx(plain.weights, rel=1e-4)
