"""Invoices are checked as a clerk would check them: with the page and a calculator, and nothing else."""

import csv
import re
import shutil
from collections import Counter
from datetime import date, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alphatune
from alphatune.report import invoices, pages
from alphatune.report.publishing import publish, publish_own
from alphatune.report.view import MarketView
from tests.markets import LEAN, command, ledger_state, market, member_data, run_without
from tests.report.reading import Page, own_copy, rewritten

FORMULA = '=HYPERLINK("x") <b>& Sons</b>'
LEGAL = {
    "name": "Readmissions, Q1",
    "rounds": 3,
    "rules.fee": 0.075,
    "rules.due_days": 45,
    "operator": {"legal_name": "Exchange Ltd", "address": "2 Quay Road", "tax_id": "IE 1234567T"},
    "members.a.legal_name": "North Health Trust",
    "members.a.address": "1 High Street\nLeeds",
    "members.a.tax_id": "GB 123 4567 89",
    "members.b.legal_name": FORMULA,
    "members.b.address": "@home",
    "members.b.tax_id": "+49 1",
}
OFFERS = {"members.a.limit": "900.01", "members.a.bid": "890.03", "members.d.limit": "777.77"}
ASKS = {"members.b.ask": "90", "members.c.ask": "1.01"}
EVEN = dict.fromkeys("abcd", "500.00")
MARKETS = ["lowered", "absent", "next_quarter", "free", "paper", "absent_from_a_pot"]


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    """It has asks, one of them lowered, a bid above the price, members who owe each other, and a fee."""
    priced = market(LEAN | LEGAL | OFFERS | ASKS)
    return alphatune.run(priced, tmp_path_factory.mktemp("lowered"), asks={"b": "71.37"}, workers=1)


@pytest.fixture(scope="module")
def absent(tmp_path_factory):
    lost = {"c": ("tune", 2), "d": ("tune", 3)}
    return run_without(market(LEAN | LEGAL | OFFERS | ASKS), tmp_path_factory.mktemp("absent"), lost)


@pytest.fixture(scope="module")
def absent_from_a_pot(tmp_path_factory):
    keys = LEAN | {"rounds": 3, "rules.payment": "paper", "rules.fee": 0.01, "members.c.bid": "77.77"}
    return run_without(market(keys), tmp_path_factory.mktemp("pot"), {"c": ("tune", 2)})


@pytest.fixture(scope="module")
def next_quarter(lowered, tmp_path_factory):
    """Seller `c` has gone, and newcomer `e` owes the earlier model's price."""
    members = {name: member_data(10 + seed) for seed, name in enumerate("abde")}
    keys = {"members.b.ask": "33.33", "members.e.limit": "999.99", "task.start_from": lowered.directory}
    later = market(LEAN | LEGAL | OFFERS | keys, members)
    return alphatune.run(later, tmp_path_factory.mktemp("later"), workers=1)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def figure(text):
    return Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def calculated(expression):
    """From left to right as a calculator does, after anything in brackets."""
    halved = re.sub(r"\((\S+) − (\S+) ÷ 2\)", lambda m: f"{figure(m[1]) - figure(m[2]) / 2:f}", expression)
    first, *rest = halved.split()
    value = figure(first)
    for sign, operand in zip(rest[::2], map(figure, rest[1::2]), strict=True):
        value = value * operand if sign == "×" else value / operand if sign == "÷" else value - operand
    return value


def recomputed(page, unit=Decimal("0.01"), sellers=4):
    """The amount due, worked out from the page's own figures, with every printed step checked."""
    header, *body, last = page.rows("lines")
    steps = re.findall(r'(?s)<li value="(\d+)">(.*?)</li>', page.html)
    working, total, part = {number: Page(text).text for number, text in steps}, 0, 0
    for row in (dict(zip(header, cells, strict=True)) for cells in body):
        printed = Decimal(row[header[-1]])
        if not row["basis"]:
            assert printed == part
            part = 0
            continue
        basis, share, rounding = figure(row["basis"]), figure(row["share"]), Decimal(row.get("rounding") or 0)
        amount = (basis * share).quantize(unit, ROUND_HALF_UP) + rounding
        assert amount == printed and abs(rounding) <= unit
        total, part = total + amount, part + amount
        equations = re.findall(
            r": ([\d(][^:=]*) = ([\d.]*\d%?)", working.get(row["item"].partition(".")[0], "")
        )
        for expression, result in equations:
            if result.endswith("%"):
                assert figure(result) == share and abs((calculated(expression) - share) * basis) <= unit
            else:
                assert abs(calculated(expression) - figure(result)) <= unit * (
                    sellers if "%" in expression else 1
                )
        amounts = [figure(result) for _, result in equations if not result.endswith("%")]
        assert amounts[-1:] in ([], [abs(basis)])
        assert share == 1 or equations or "fee" in row["item"]
    assert total == Decimal(last[-1]) > 0 and f" {total} " in page.text[: page.text.index(", due by")]
    return total


@pytest.mark.parametrize("name", MARKETS)
def test_every_invoice_is_recomputed_from_its_own_figures_and_together_they_settle_the_market(name, request):
    result, balance = request.getfixturevalue(name), Counter()
    debts = rows(result.directory / "netted.csv")
    assert {path.stem for path in (result.directory / "invoices").iterdir()} == {
        d["reference"] for d in debts
    }
    for debt in debts:
        owed = recomputed(Page(result.directory / "invoices" / f"{debt['reference']}.html"))
        assert owed == Decimal(debt["amount"]) and (debt["kind"] == "fee") == (
            debt["payee"] == "the operator"
        )
        balance.update({debt["payer"]: owed, debt["payee"]: -owed})
    assert all(balance[member] == result.payments[member] + result.fees[member] for member in result.members)
    assert (
        -balance["the operator"] == sum(result.fees.values())
        and not alphatune.verify(result.directory).unchecked
    )


@pytest.mark.parametrize(
    ("name", "items"),
    [
        (
            "lowered",
            ["to the delivered model", "lowered from 90.00", "above the price", "Set off", "operator's fee"],
        ),
        ("absent", ["in which c did not train", "in which d did not train"]),
        ("absent_from_a_pot", ["share of the pot", "in which c did not train"]),
        ("next_quarter", ["Licence to the earlier model for e"]),
    ],
)
def test_those_markets_have_every_kind_of_line(name, items, request):
    text = " ".join(Page(path).text for path in request.getfixturevalue(name).directory.glob("invoices/*"))
    assert [item for item in items if item not in text] == []


@settings(max_examples=25)
@given(
    benefit=st.lists(
        st.lists(st.integers(-20, 60).map(lambda n: n / 997), min_size=4, max_size=4), min_size=4, max_size=4
    ),
    bids=st.lists(st.sampled_from([0, 601, 10_001, 987_654_321]), min_size=4, max_size=4),
    asks=st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["0.07", "12.34", "654321.09"])),
)
def test_any_invoice_is_recomputed_from_its_own_figures(lowered, benefit, bids, asks):
    view = MarketView(rewritten(lowered, benefit, 0.004, bids, asks=asks))
    assert [recomputed(Page(pages.invoice(view, due))) for due in view.debts] == [
        due.amount for due in view.debts
    ]


@pytest.mark.parametrize("name", MARKETS)
def test_the_csv_has_the_lines_of_the_pages(name, request):
    folder, by_invoice = request.getfixturevalue(name).directory, {}
    for line in rows(folder / "invoices.csv"):
        basis, share, rounding = (Decimal(line[key]) for key in ("basis", "share", "rounding"))
        assert (basis * share).quantize(basis, ROUND_HALF_UP) + rounding == Decimal(line["amount"])
        by_invoice.setdefault((line["invoice"], line["invoice_total"]), []).append(line["amount"])
    assert len(by_invoice) == len(rows(folder / "netted.csv"))
    for (number, total), amounts in by_invoice.items():
        printed = Page(folder / "invoices" / f"{number}.html").rows("lines")[1:]
        assert amounts == [row[-1] for row in printed if row[1]] and total == printed[-1][-1]


def invoice_between(result, payer, payee):
    (debt,) = (d for d in rows(result.directory / "netted.csv") if (d["payer"], d["payee"]) == (payer, payee))
    return debt, Page(result.directory / "invoices" / f"{debt['reference']}.html")


def test_an_invoice_has_both_parties_its_number_and_its_dates_and_says_that_tax_is_not_computed(lowered):
    (debt, page), issued = invoice_between(lowered, "a", "b"), ledger_state(lowered).settled.time.date()
    assert f"Invoice for {debt['amount']} USD, due by" in page.text[:200]
    assert f"North Health Trust owes this to {FORMULA}." in page.text[:300]
    assert f"From {FORMULA} @home Tax number +49 1" in page.text and "<b>&" not in page.html
    assert "To North Health Trust 1 High Street Leeds Tax number GB 123 4567 89" in page.text
    assert f"Invoice number {debt['reference']}" in page.text and "Tax is not computed." in page.text
    dates = [*map(date.fromisoformat, re.findall('datetime="(.*?)"', page.html))]
    assert dates == [issued, issued + timedelta(45)] and debt["due"] == str(dates[1])


def test_the_operators_fee_has_an_invoice_of_its_own_and_missing_details_are_said_to_be_missing(lowered):
    debt, page = invoice_between(lowered, "c", "the operator")
    assert "From Exchange Ltd 2 Quay Road Tax number IE 1234567T" in page.text
    assert "To c The terms give no legal name. The terms give no address." in page.text
    assert page.rows("lines")[1][1:3] == [str(-lowered.payments["c"]), "7.5%"]
    assert Decimal(debt["amount"]) == lowered.fees["c"]


def test_a_statement_gives_the_legal_name_the_due_date_and_the_fee_apart_from_the_payment(lowered):
    page, (_, invoice) = Page(lowered.directory / "statements/b.html"), invoice_between(lowered, "a", "b")
    received, fee = -lowered.payments["b"], lowered.fees["b"]
    assert (
        f"{FORMULA} receives {received} USD You also owe the operator a fee of {fee} USD, so in all you "
        f"receive {received - fee} USD."
    ) in page.text
    assert re.search(r"due by \d+ \w+ \d{4}", invoice.text)[0] in page.text[:600]
    assert [Decimal(cell) for _, cell in page.rows("amount")[1:]] == [
        0,
        received,
        received,
        fee,
        received - fee,
    ]


def test_a_member_who_owes_only_the_fee_is_not_told_that_it_pays_nothing(lowered):
    state = rewritten(lowered, [[0.1] * 4] * 4, 0, [0] * 4, asks=dict.fromkeys("abcd", 9), limits=EVEN)
    page = Page(pages.statement(MarketView(state), "a"))
    fee = page.rows("amount")[-1][1]
    assert (
        not Decimal(state.payments["a"]) and f"North Health Trust pays only a fee of {fee} USD" in page.text
    )
    assert f"pays {fee}" in [row[2] for row in page.rows("next") if "(yours)" in row[0]]


def test_users_text_stays_text_in_the_csv(lowered):
    line = next(line for line in rows(lowered.directory / "invoices.csv") if line["payee"] == "b")
    details = [line[f"payee_{key}"] for key in ("legal_name", "address", "tax_id")]
    assert details == [f"'{FORMULA}", "'@home", "'+49 1"] and line["payer_address"] == "1 High Street, Leeds"


def test_no_number_repeats_across_markets_and_quarters(request):
    folders = [request.getfixturevalue(name).directory for name in MARKETS]
    numbers = [debt["reference"] for folder in folders for debt in rows(folder / "netted.csv")]
    assert len(set(numbers)) == len(numbers) > 20


def test_the_dates_follow_the_ledger_in_utc_and_no_clock(lowered):
    state, far_east = ledger_state(lowered), timezone(timedelta(hours=13))
    state.settled = state.settled.model_copy(update={"time": datetime(2020, 1, 16, 5, tzinfo=far_east)})
    text = Page(pages.invoice(view := MarketView(state), view.debts[0])).text
    assert "Invoice date 15 January 2020 Due date 29 February 2020" in text and "AT-20200115-" in text


@pytest.mark.parametrize(("name", "member"), [("lowered", "b"), ("absent", "a")])
def test_a_deployed_member_draws_the_same_invoices_and_only_its_own(name, member, request, tmp_path):
    result = request.getfixturevalue(name)
    publish_own(tmp_path, own_copy(result, member), member)
    every = rows(result.directory / "invoices.csv")
    own = [line for line in every if member in (line["payer"], line["payee"])]
    assert rows(tmp_path / "invoices.csv") == own and 0 < len(own) < len(every)
    drawn = {path.stem: path.read_bytes() for path in (tmp_path / "invoices").iterdir()}
    assert drawn == {
        n: (result.directory / f"invoices/{n}.html").read_bytes() for n in {o["invoice"] for o in own}
    }


def test_verify_names_an_edited_invoice_and_a_lost_one_is_drawn_again(lowered, tmp_path):
    folder = shutil.copytree(lowered.directory, tmp_path / "run")
    path = min((folder / "invoices").iterdir())
    before = path.read_bytes()
    path.write_bytes(before.replace(b"Leeds", b"York"))
    assert [gap.split(",")[0] for gap in alphatune.verify(folder).unchecked] == [f"invoices/{path.name}"]
    path.unlink()
    publish(folder, ledger_state(lowered))
    assert path.read_bytes() == before


def test_a_market_with_too_many_debts_draws_its_invoices_on_demand(lowered, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(invoices, "MOST_WRITTEN", 2)
    publish(tmp_path / "run", ledger_state(lowered))
    assert not [*tmp_path.rglob("invoices*")]
    assert command(capsys, "invoices", lowered.directory, "--out", tmp_path / "all")[0] == 0
    assert (tmp_path / "all/invoices.csv").read_bytes() == (lowered.directory / "invoices.csv").read_bytes()
    status, _, said = command(
        capsys, "invoices", lowered.directory, "--out", tmp_path / "all", "--member", "b"
    )
    assert status == 2 and "holds other invoices" in said
    status, _, said = command(capsys, "invoices", lowered.directory, "--out", tmp_path / "z", "--member", "z")
    assert status == 2 and 'no member "z"' in said


def test_a_trial_has_no_invoices(swept, tmp_path, capsys):
    trial = swept[1][-1].directory
    status, _, said = command(capsys, "invoices", trial, "--out", tmp_path)
    assert status == 2 and "nothing is owed" in said and not [*trial.glob("invoices*"), *tmp_path.iterdir()]


def test_statements_and_reports_say_who_was_absent_and_what_it_forfeited(absent):
    forfeited = absent.absent["c"]["forfeited"]
    for page in ("report.html", "shared-report.html", "statements/c.html"):
        assert "c was dropped in round 2 of tuning" in Page(absent.directory / page).text[:1500]
    assert f"You forfeit {forfeited} USD" in Page(absent.directory / "statements/c.html").text
    assert re.search(r"You keep \S+ USD .* c and d", Page(absent.directory / "statements/a.html").text)
    buyer = Page(absent.directory / "statements/d.html")
    assert "Your final model has not been scored" in buyer.text and "command" not in buyer.ids
