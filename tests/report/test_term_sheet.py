"""The term sheet says what the terms say, and needs no data."""

import hashlib
import re

import pytest

import alphatune
from alphatune.mechanism.rules import RULES
from alphatune.report import pages
from alphatune.terms.start import Start
from tests.markets import command, market, market_file
from tests.report.reading import Page

TEXT = """
name = "Readmissions <Q1>"
contract = "agreement.pdf"
[operator]
legal_name = "Exchange Ltd"
address = "2 Quay Road"
tax_id = "IE1"
[task]
label = "readmitted"
[rules]
currency = "EUR"
reserve = "50"
price = "5000"
fee = 0.075
due_days = 45
grace = "36h"
[members.north]
data = "/at/north/only.csv"
limit = "87654.00"
bid = "7654.00"
legal_name = "North <b>Trust</b>"
address = "1 High Street"
tax_id = "GB1"
[members.south]
data = "postgresql://me:secret@db/rows"
ask = "300"
"""
PRIVATE = {"privacy.epsilon": 3, "task.classes": {"0": 0, "1": 1}, "task.group": "patient"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "agreement.pdf").write_bytes(b"%PDF")
    (tmp_path / "market.toml").write_text(TEXT)
    return tmp_path / "market.toml"


def sheet(keys=None):
    return Page(pages.term_sheet(market(keys).terms))


def test_an_operator_writes_the_sheet_from_a_market_file_without_any_data(path, capsys):
    status, out, err = command(capsys, "terms", path, "--out", path.with_name("sheet.html"))
    page = Page(path.with_name("sheet.html"))
    assert status == 0 and out.split()[-1] in page.text and hashlib.sha256(b"%PDF").hexdigest() in page.text
    assert page.rows("parties")[1:] == [
        ["north", "North <b>Trust</b>", "1 High Street", "GB1", "none"],
        ["south", "not given", "not given", "not given", "300.00"],
        ["the operator", "Exchange Ltd", "2 Quay Road", "IE1", ""],
    ]
    for said in ("at least 5000.00 EUR", "takes 7.5%", "due 45 days after"):
        assert said in page.text[:1200]
    assert (
        "predict “readmitted”" in page.text and "over 36 hours" in page.text and "within 14 days" in page.text
    )
    assert "lack the legal name, address and tax number of south" in err and "open-points" in page.ids
    assert not re.search("7654|secret@|only.csv|<b>Trust", page.html)


def test_the_sheet_replaces_an_earlier_sheet_and_no_other_file(path, capsys):
    for _ in range(2):
        assert command(capsys, "terms", path, "--out", path.with_name("sheet.html"))[0] == 0
    for other in (path, path.with_name("agreement.pdf"), path.parent):
        status, _, err = command(capsys, "terms", path, "--out", other)
        assert status == 2 and "is not a term sheet" in err
    assert path.read_text() == TEXT


def test_the_sheet_has_the_hash_that_statements_and_invoices_repeat(sold, sold_market):
    assert sold_market.terms.digest in Page(pages.term_sheet(sold_market.terms)).text
    written = [*sold.directory.glob("statements/*"), *sold.directory.glob("invoices/*")]
    assert len(written) > 4 and all(sold_market.terms.digest in Page(path).text for path in written)


@pytest.mark.parametrize(
    ("keys", "said", "unsaid"),
    [
        ({}, "a licence to the delivered model is free", "may not be kept"),
        ({}, "on its own rows, to make its final model", "the final model"),
        ({"members.b.ask": "10"}, "The delivered model, and models that it makes", "the final model"),
        ({}, "keeps the updates and gradients of the measuring step", "keeps all"),
        ({"members.b.ask": "10"}, "If the limits meet no ask, the model has no price", "there is no trade"),
        ({"members.b.ask": "10", "rounds": 40}, "a model of only 10 of the 40 rounds", "model is free"),
        ({"rules.price": "10"}, "there is no trade", "meet no ask"),
        ({"preset": "paper"}, "safe only among members who do not lie", "fine-tunes it"),
        ({"rules.payment": "mine:rule"}, "cannot put that code into words", "model is free"),
        ({"task.loss": "mine:loss"}, "code of the parties' own: mine:loss", "own rule"),
        ({"audit.keep": "none"}, "keep no records from which an audit", "The operator keeps"),
        ({"personal.trees": False}, "These terms give the operator no fee", "decision trees"),
        ({"rules.due_days": 0}, "due on the day that the market settles", "0 days"),
    ],
)
def test_the_sheet_follows_the_terms(keys, said, unsaid):
    text = sheet(keys).text
    assert said in text and unsaid not in text


def test_every_built_in_rule_is_put_into_words():
    assert not [rule for rule in RULES if "own rule" in sheet({"rules.payment": rule}).text]


def test_a_private_market_states_its_budget_and_discloses_no_statistics_or_scores():
    private, plain = sheet(PRIVATE), sheet()
    assert (
        "ε = 3 for each group of rows with one “patient”" in private.text[:700]
        and "δ = 1e-05" in private.text
    )
    assert (
        private.column("disclosure", "the operator sees it")["Its model updates and gradients"]
        == "Only with noise added"
    )
    assert "fingerprints of its rows" not in private.text and "decision trees" not in private.text
    assert "no formal guarantee of privacy" in plain.text[:700] and "ε" not in plain.text
    assert plain.column("disclosure", "the operator sees it")["Its models' scores on its rows"] == "Yes"


def test_whoever_signs_is_told_how_few_rows_a_statistic_may_rest_on():
    plain = sheet()
    seen = plain.column("disclosure", "the operator sees it")
    assert "a single row" in seen["Its counts for decision trees, if the data is a table"]
    assert "the number of rows in each class" in plain.text
    assert "as few as two people" in plain.text and "as few as two people" not in sheet(PRIVATE).text


def test_a_later_quarter_names_its_newcomers_and_the_earlier_price():
    start = Start(
        sha256="0" * 64, model="linear", options={}, holders=("a", "b"), price={"b": "4.50", "z": "1.00"}
    )
    text = Page(pages.term_sheet(market().terms.with_start(start))).text
    assert "not held by c and d" in text and "its price of 5.50 USD" in text


def test_a_market_from_init_has_a_name(tmp_path):
    market_file(tmp_path).unlink()
    written = alphatune.init(sorted(tmp_path.glob("*.csv")), "y", tmp_path / "market.toml")
    assert re.fullmatch(r"Predicting y, 20\d\d Q[1-4]", alphatune.Market.from_toml(written).terms.name)
