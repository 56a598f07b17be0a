import re
from decimal import Decimal

import pytest
from rich.cells import cell_len

from alphatune.report import notation, pages, tables, terminal
from tests.markets import ledger_state
from tests.report.reading import Page, preview, report, rewritten, statement

EVEN = [[0.1] * 4] * 4


def test_macro_f1_is_never_called_plain_f1(paper, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    real = ledger_state(paper)
    terminal.show_result(real, paper)
    texts = [capsys.readouterr().out, report(real).text, statement(real, "a").text]
    texts += [preview(real, "a").text, Page(paper._repr_html_()).text]
    for text in texts:
        assert "macro F1" in text and not re.search(r"(?<!macro )\b[Ff]1\b", text)


@pytest.mark.parametrize(
    ("bids", "opening"),
    [
        ([0, 0, 0, 0], "Nobody bid, so nobody pays."),
        ([400, 400, 400, 400], "What each member spent and earned cancels out."),
        ([400, 0, 0, 0], "a pays 3.00 USD. 3 members receive 3.00 USD in all."),
        (
            [800, 400, 0, 0],
            "a pays 5.00 USD and b pays 1.00 USD. c receives 3.00 USD and d receives 3.00 USD.",
        ),
    ],
)
def test_the_report_opens_with_who_pays_and_who_receives(bids, opening, free):
    assert opening in report(rewritten(free, EVEN, 0, bids)).text[:450]


def test_the_free_sample_is_said_to_be_brief_only_where_a_member_asks_a_price(sold, free):
    for result, is_brief in ((sold, True), (free, False)):
        for page in (result.directory / "statements/a.html", result.directory / "report.html"):
            assert ("all members train it, but only briefly" in Page(page).text) == is_brief


def test_without_bids_there_is_no_flow_of_money(free):
    assert "flow" in report(ledger_state(free)).ids - report(rewritten(free, bids=[0] * 4)).ids


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("999.00", "999.00"),
        ("pays 1250000.12345", "pays 1|250|000.12345"),
        ("Clinic 10115 pays 25000 JPY.", "Clinic 10115 pays 25|000 JPY."),
    ],
)
def test_thousands_are_parted_without_changing_the_text(text, shown):
    html = str(tables.spaced(text))
    assert html.replace('<span class="gap">', "|").replace("</span>", "") == shown and Page(html).text == text


def test_a_name_cannot_reverse_the_digits_after_it(free, swept):
    page = pages.sweep(ledger_state(free).terms, "a\u202e", swept[1])
    assert "\u202e" not in page and r"a\u202e" in page


@pytest.mark.parametrize("columns", [80, 50])
@pytest.mark.parametrize("run", ["free", "sold"])
def test_the_payouts_fit_a_terminal_with_no_figure_cut(columns, run, request, capsys, monkeypatch):
    result = request.getfixturevalue(run)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("FORCE_COLOR", "1")
    terminal.show_result(ledger_state(result), result)
    printed = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert max(map(cell_len, printed.splitlines())) <= columns
    assert all(notation.net(payment) in printed for payment in result.payments.values())


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (notation.net, Decimal("-0.10"), "receives 0.10"),
        (notation.net, Decimal("0.00"), "nothing"),
        (notation.percent, 0.00001, "<0.1%"),
        (notation.percent, 0.99999, ">99.9%"),
        (notation.percent, 1, "100.0%"),
        (notation.number, 0.00031, "0.00031"),
        (notation.number, 41234.5, "41234"),
        (notation.number, 3e-9, "3.00e-09"),
        (notation.number, None, "n/a"),
    ],
)
def test_no_figure_is_rounded_into_another_meaning(write, value, text):
    assert write(value) == text


def test_both_ends_of_an_interval_have_their_thousands_parted_and_years_in_a_sentence_do_not():
    assert tables.spaced("113601 to 127305").count('class="gap"') == 2
    assert "gap" not in tables.spaced("from 2019 to 2021, say")
