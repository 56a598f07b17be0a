import csv
import html
import io
import re
from decimal import Decimal

import pytest

import alphatune
from alphatune.records.files import slug
from alphatune.records.payments import spreadsheet
from alphatune.report import notation, terminal
from tests.markets import ledger_state
from tests.report.reading import ODD_NAMES, Page


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("colour", [False, True], ids=["pipe", "terminal"])
def test_the_terminal_prints_names_as_written(colour, odd, odd_market, swept, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    if colour:
        monkeypatch.setenv("FORCE_COLOR", "1")
    terminal.show_result(ledger_state(odd), odd)
    result = capsys.readouterr().out
    terminal.show_preview(ledger_state(odd))
    preview = capsys.readouterr().out
    terminal.show_plan(alphatune.check(odd_market))
    for printed in (result, preview, capsys.readouterr().out):
        assert all(f"\n{name} " in printed for name in ODD_NAMES), printed
    terminal.show_sweep(odd_market.terms, ODD_NAMES[0], swept[1])
    assert ODD_NAMES[0] in capsys.readouterr().out


def test_pages_show_names_as_text(odd, swept):
    shown = [Page(path) for path in odd.directory.rglob("*.html") if "AT-" not in path.name] + [
        Page(odd._repr_html_())
    ]
    assert len(shown) == 3 + 2 * len(ODD_NAMES)
    for page in shown:
        assert all(name in page.text for name in ODD_NAMES) and "<b>x</b>" not in page.html
    sweep = Page(swept[0] / "sweep.html")
    assert "<b>x</b>" in sweep.text and "<b>x</b>" not in sweep.html


def test_spreadsheets_show_names_as_text_and_run_no_formula(odd):
    as_text = {"'=1+1" if name == "=1+1" else name for name in ODD_NAMES}
    assert {row["member"] for row in rows(odd.directory / "payments.csv")} == as_text
    transfers = rows(odd.directory / "transfers.csv")
    assert {row[side] for row in transfers for side in ("payer", "payee")} == as_text


@pytest.mark.parametrize("start", ["", " ", "\t", "\r", "\u2003", '"', "x;", 'x; "', "x\t", "x\r", "x\n"])
def test_no_text_runs_whichever_delimiter_a_spreadsheet_parts_cells_at(start):
    written = spreadsheet([(start + sign + "SUM(1)", "next") for sign in "=+-@＝"]).decode("utf-8-sig")
    for delimiter in ",;\t":
        lines = csv.reader(io.StringIO(written, newline=""), delimiter=delimiter)
        assert not [cell for line in lines for cell in line if cell.lstrip().startswith(tuple("=+-@＝"))]


def test_amounts_and_ordinary_text_are_written_as_they_are():
    row = Decimal("-1.50"), -0.25, "Smith-Jones; Q1 = 2027", "St Mary's"
    assert spreadsheet([row]) == b"-1.50,-0.25,Smith-Jones; Q1 = 2027,St Mary's\n"


@pytest.mark.parametrize("folder", ["statements", "previews"])
def test_each_member_has_a_page_of_its_own(folder, odd):
    written = {path.name: Page(path).text for path in (odd.directory / folder).iterdir()}
    assert len(written) == len(ODD_NAMES)
    for name in ODD_NAMES:
        assert written[f"{slug(name)}.html"].startswith(f"{folder[:-1].capitalize()} for {name} ")


def test_the_report_links_each_name_to_its_own_statement(odd):
    page = Page(odd.directory / "report.html")
    links = {
        html.unescape(name): path for path, name in re.findall('href="(statements/.*?)">(.*?)</a>', page.html)
    }
    assert sorted(links) == sorted(ODD_NAMES) and "For the operator only" in page.text[:200]
    for name, path in links.items():
        assert Page(odd.directory / path).text.startswith(f"Statement for {name} ")


def test_names_with_commas_do_not_run_together():
    assert notation.named(["Smith, Jones", "R and D", "c"]) == '"Smith, Jones", "R and D" and c'


def test_nothing_is_written_outside_the_run_directory(odd, swept):
    deep = odd.directory.parent
    assert list(deep.parent.iterdir()) == [deep] and list(deep.iterdir()) == [odd.directory]
    assert list(swept[0].parent.iterdir()) == [swept[0]]
    # One level up from `statements` or `members` is still inside the run, so look there too.
    assert not list(odd.directory.glob("up*"))
