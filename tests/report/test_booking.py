"""The netted payment list, and the trials of a sweep, which must never be booked."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import replace
from decimal import Decimal, FloatOperation, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alphatune
from alphatune.records import payments
from alphatune.records.summary import summarise
from alphatune.report import notation, sweeps
from tests.markets import command, ledger_state, pair
from tests.report.reading import ODD_NAMES, Page, rewritten, statement


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("run", ["free", "paper"])
@settings(max_examples=15)
@given(bids=st.lists(st.integers(0, 3) | st.integers(0, 10**9), min_size=4, max_size=4))
def test_netted_payments_give_each_member_its_payment_with_one_line_a_pair(run, request, bids):
    state, balance = rewritten(request.getfixturevalue(run), bids=bids), Counter()
    dues = payments.netted(state, summarise(state))
    for due in dues:
        balance.update({due.payer: due.amount, due.payee: -due.amount})
    assert all(balance[name] == Decimal(payment) for name, payment in state.payments.items())
    assert len({frozenset((due.payer, due.payee)) for due in dues if due.amount > 0}) == len(dues)
    assert len({due.reference for due in dues}) == len(dues)


def test_opposite_flows_are_netted_and_the_statement_shows_both(free):
    page = statement(rewritten(free, [[0.1] * 4] * 4, 0, [1200, 400, 0, 0]), "b")
    assert page.rows("payments")[1][1:] == ["a", "b", "2.00 USD 3.00 less 1.00 owed the other way"]


@pytest.mark.parametrize("run", ["free", "paper", "sold"])
def test_each_line_of_the_list_is_on_the_statements_of_both_its_parties(run, request):
    folder = request.getfixturevalue(run).directory
    lines = rows(folder / "netted.csv")
    assert len(lines) > 1
    for line in lines:
        for name in (line["payer"], line["payee"]):
            page = Page(folder / f"statements/{name}.html")
            assert f"{line['reference']} {line['payer']} {line['payee']} {line['amount']} USD" in page.text


def test_documents_carry_the_markets_name_and_the_time_of_settlement(sold):
    time = ledger_state(sold).settled.time
    for name in ("statements/a.html", "report.html", "shared-report.html"):
        text = Page(sold.directory / name).text[:250]
        assert "Trials & <tests>, Q1" in text and f"Settled {time:%Y-%m-%d %H:%M} UTC" in text
    line = rows(sold.directory / "netted.csv")[0]
    assert (line["market"], line["settled"]) == ("Trials & <tests>, Q1", time.isoformat())


def test_the_calling_programs_decimal_context_changes_no_amount(tmp_path):
    asking = pair({"members.b.ask": "10.01"})
    with localcontext(prec=2, traps=[FloatOperation]):
        alphatune.appraise(asking, tmp_path, workers=1)
        result = alphatune.run(asking, tmp_path, bids={"a": "1234.57", "b": "40.01"}, workers=1)
    assert any(result.payments.values()) and not alphatune.verify(tmp_path).unchecked


def test_payments_csv_does_not_count_an_unspent_bid_as_received(sold):
    paid = rows(sold.directory / "transfers.csv")
    for line in rows(sold.directory / "payments.csv"):
        for column, side in (("spent", "payer"), ("received", "payee")):
            assert Decimal(line[column]) == sum(
                Decimal(p["amount"]) for p in paid if p[side] == line["member"]
            )


def test_verify_checks_the_netted_list(sold, tmp_path):
    path = shutil.copytree(sold.directory, tmp_path / "run") / "netted.csv"
    path.write_text(path.read_text().replace(",a,b,", ",b,a,"))
    with pytest.raises(alphatune.VerificationError, match=r"netted\.csv: line 2"):
        alphatune.verify(path.parent)


def test_a_sweeps_runs_are_trials_with_no_payment_files(swept):
    trial = swept[1][-1].directory
    assert not list(trial.glob("*.csv")) and alphatune.load(trial).payments[ODD_NAMES[0]] > 0
    for path in (*trial.rglob("*.html"), swept[0] / "sweep.html"):
        page = Page(path)
        assert "Trial: nothing is owed." in page.text[:300] and "payments" not in page.ids
    assert "Trial: nothing is owed." in Page(alphatune.load(trial)._repr_html_()).text


def test_only_a_trials_result_says_that_it_is_one(swept, odd):
    trial, real = (json.loads((run.directory / "result.json").read_text()) for run in (swept[1][-1], odd))
    assert trial["is_trial"] is True and "is_trial" not in real


def test_verify_says_that_a_trial_owes_nothing_and_refuses_a_payment_file_in_it(swept, odd, tmp_path, capsys):
    trial = shutil.copytree(swept[1][-1].directory, tmp_path / "trial")
    verified = alphatune.verify(trial)
    assert not any(verified.payments.values()) and not verified.unchecked
    assert "nothing is owed" in command(capsys, "verify", trial)[1]
    shutil.copy(odd.directory / "payments.csv", trial)
    with pytest.raises(alphatune.VerificationError, match=r"trial.*payments\.csv"):
        alphatune.verify(trial)


def test_a_real_run_may_reuse_the_appraisal_of_a_trial(swept, odd_market, tmp_path):
    alphatune.run(odd_market, tmp_path, appraisal=swept[1][0].directory, workers=1)
    assert (tmp_path / "netted.csv").is_file()


def test_a_sweep_lists_each_bid_and_plots_score_payment_and_influence(swept):
    page, points = Page(swept[0] / "sweep.html"), swept[1]
    payments = page.column("bids", "payment")
    assert [payments["0.00"], payments["500.00"]] == [notation.net(point.payment) for point in points]
    assert all(title in page.text for title in ("Test accuracy", "Test loss", "Payment in USD", "Influence"))
    assert (swept[0] / "sweep.csv").read_text().splitlines()[2].startswith(f"500.00,{points[1].payment},")


def test_a_sweep_follows_the_personal_model(sold, sold_market, tmp_path):
    points = alphatune.sweep(
        sold_market.replace({"members.a.ask": "9999"}), tmp_path, "a", [0, 100], sold.directory
    )
    assert [point.took_part for point in points] == [False, True]
    assert [float(row["loss"]) for row in rows(tmp_path / "sweep.csv")] == [
        p.scores["personal"]["loss"] for p in points
    ]


@pytest.mark.parametrize(
    ("losses", "conclusion"),
    [
        ((0.9, 0.505, 0.5), "Of the bids tried, up to 2, none over 1 USD improves"),
        ((0.9, 0.6, 0.5), "The highest bid tried, 2 USD, did best"),
        ((0.5, 0.495, 0.7), "Of the bids tried, up to 2, none over 0 USD improves"),
        ((None, 0.5), "It takes two bids"),
    ],
)
def test_a_sweep_says_where_a_higher_bid_stops_paying(losses, conclusion, swept, odd_market):
    known = replace(swept[1][0], score_errors={"personal": {"loss": 0.01}})
    points = [
        replace(known, bid=Decimal(i), payment=i, scores={"personal": {"loss": x}})
        for i, x in enumerate(losses)
    ]
    assert sweeps.conclusion(odd_market.terms, points).startswith(conclusion)
