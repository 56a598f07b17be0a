import json
import re
from decimal import Decimal
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import alphatune
from alphatune.records import clearing
from alphatune.records.summary import summarise
from alphatune.report.publishing import publish_own
from tests.markets import ledger_state
from tests.report.reading import Page, assessment, money, own_copy, preview, rewritten, statement

CENT = Decimal("0.01")

matrices = st.lists(
    st.lists(st.integers(-60, 60).map(lambda n: n / 997), min_size=4, max_size=4), min_size=4, max_size=4
)
bid_lists = st.lists(st.sampled_from([0, 0, 1, 10_001, 987_654_321]), min_size=4, max_size=4)


@pytest.fixture(params=["free", "paper", "sold"])
def result(request):
    return request.getfixturevalue(request.param)


def fraction(cell):
    return Decimal(cell.split("%")[0]) / 100


def amounts(page, table, share, bid_of, amount="amount"):
    """The column of amounts, once each is seen to be its printed share of a bid, to the rounding."""
    found = {name: money(cell) for name, cell in page.column(table, amount).items()}
    for name, cell in page.column(table, share).items():
        is_excused = not cell.endswith("%")
        assert is_excused or abs(fraction(cell) * bid_of(name) - found[name]) < CENT * Decimal("1.5")
    return found


def assert_adds_up(page, summary, name):
    bid, payment = summary.bids[name], summary.payments[name]
    totals = {table: money(page.rows(table)[-1][-1]) for table in page.ids & {"incoming", "outgoing", "pot"}}
    if summary.price:
        pot = {seller: money(cell) for seller, cell in page.column("price", "amount").items()}
        helps = {seller: Decimal(cell) for seller, cell in page.column("price", "help").items()}
        assert sum(pot.values()) == summary.price * len(summary.licensed)
        assert all(abs(sum(pot.values()) * helps[i] / sum(helps.values()) - pot[i]) < 2 * CENT for i in pot)
        spent = summary.price * (name in summary.licensed) + totals.get("outgoing", 0)
        earned = pot.get(name, 0) + totals.get("incoming", 0)
    elif "pot" in totals:
        parts = amounts(page, "pot", "share of the pot", lambda _: totals["pot"], "earned")
        assert sum(parts.values()) == totals["pot"] == sum(summary.bids.values())
        spent, earned = bid, parts[name]
    else:
        spent, earned = totals.get("outgoing", 0), totals.get("incoming", 0)
        for table, share, bid_of in (
            ("incoming", "your share", summary.bids.get),
            ("outgoing", "share", lambda _: bid),
        ):
            assert table not in totals or sum(amounts(page, table, share, bid_of).values()) == totals[table]
    assert spent - earned == payment
    if bid or spent:
        assert [money(cell) for _, cell in page.rows("amount")[1:]] == [spent, earned, abs(payment)]
    booked = page.rows("payments")[1:] if "payments" in page.ids else []
    assert sum(money(cell) * (1 if payer == name else -1) for _, payer, _, cell in booked) == payment


def test_the_written_statements_add_up_to_the_payments(result):
    for name in result.members:
        assert_adds_up(Page(result.directory / f"statements/{name}.html"), result, name)


@settings(max_examples=12)
@given(benefit=matrices, bids=bid_lists, error=st.sampled_from([0.0, 0.004, 0.05]))
def test_any_statement_adds_up_to_its_payment(result, benefit, bids, error):
    changed = rewritten(result, benefit, error, bids)
    for name in "ad":
        assert_adds_up(statement(changed, name), summarise(changed), name)


@settings(max_examples=20)
@given(benefit=matrices, error=st.sampled_from([0.0, 0.004, 0.05]))
def test_the_working_gives_the_amount_on_a_calculator(free, benefit, error):
    bid = Decimal("9876543.21")
    page = statement(rewritten(free, benefit, error, [int(bid * 100)] * 4), "a")
    for table in ("incoming", "outgoing"):
        for name, working in page.column(table, "working").items():
            given, error, two, whole = map(Decimal, re.findall(r"[\d.]+", working) or (0, 0, 2, 1))
            paid = money(page.column(table, "amount")[name])
            assert abs((given - error / two) / whole * bid - paid) < 2 * CENT


def test_the_total_benefits_give_the_pots_division_on_a_calculator(paper):
    page = Page(paper.directory / "statements/a.html")
    powers = {n: Decimal(b.replace("−", "-")).exp() for n, b in page.column("pot", "total benefit").items()}
    for name, earned in page.column("pot", "earned").items():
        assert abs(powers[name] / sum(powers.values()) * sum(paper.bids.values()) - money(earned)) < 2 * CENT


def test_the_working_gives_the_price_on_a_calculator(sold):
    state = rewritten(
        sold, bids=[0] * 4, limits={"a": "900.00", "d": "800.00"}, asks={"b": "123.45", "c": "77"}
    )
    working = re.search(r"rounded up: (\S+) ÷ (\S+) × (\S+) ÷ (\d+) =", statement(state, "a").text)
    ask, help, total, count = map(Decimal, working.groups())
    assert abs(ask / help * total / count - summarise(state).price) <= CENT


def test_a_worked_statement(free):
    benefit = [[0.5, 0.0, 0.1, 0.0], [0.3, 0.0, 0.1, 0.0], [0.1, 0.0, 0.0, 0.0], [-0.2, 0.0, 0.2, 0.0]]
    page = statement(rewritten(free, benefit, 0.02, [9_000, 0, 4_000, 0]), "a")
    assert page.column("outgoing", "amount") == {"b": "29.00", "c": "9.00", "d": "0.00"}
    assert page.column("incoming", "amount") == {"c": "9.00"}
    assert "a pays 29.00 USD" in page.text


def test_every_statement_and_the_report_carry_the_hash_of_the_last_ledger_line(result):
    final = sha256((result.directory / "ledger.jsonl").read_bytes().splitlines()[-1]).hexdigest()
    written = [*result.directory.glob("*report.html"), *(result.directory / "statements").iterdir()]
    assert len(written) == 6 and all(final in Page(path).text for path in written)


def test_a_members_pages_do_not_depend_on_the_others_scores(result):
    real, changed = ledger_state(result), rewritten(result, losses=dict.fromkeys("bcd", (0.1, 0.2, 7.0)))
    changed.previews |= dict.fromkeys("bcd", assessment(solo=0.1, fedavg=7.0))
    changed.curves.clear()
    for name, same in (("a", True), ("b", False)):
        assert (statement(changed, name).html == statement(real, name).html) is same
        assert (preview(changed, name).html == preview(real, name).html) is same


def test_a_member_draws_the_operators_statement_from_its_own_copy(result, tmp_path):
    publish_own(tmp_path, own_copy(result, "a"), "a")
    assert (tmp_path / "statement.html").read_bytes() == (result.directory / "statements/a.html").read_bytes()
    assert (tmp_path / "payments.csv").read_bytes() == (result.directory / "payments.csv").read_bytes()
    assert json.loads((tmp_path / "result.json").read_bytes())["scores"] == {"a": result.scores["a"]}
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize(("short_by", "written"), [(1, []), (0, ["preview.html"])])
def test_a_member_gets_its_preview_when_the_appraisal_ends(short_by, written, free, tmp_path):
    publish_own(tmp_path, own_copy(free, "a", ledger_state(free).appraised_at.lines - short_by), "a")
    assert [path.name for path in tmp_path.iterdir()] == written


@pytest.mark.parametrize("run", ["free", "paper"])
def test_a_previews_quotes_are_what_the_rule_gives_for_a_lone_bid(run, request):
    real = ledger_state(request.getfixturevalue(run))
    page = preview(real, "b")
    influences = page.column("quotes", "influence")
    assert len(influences) == 5
    for bid, said in page.column("quotes", "payment").items():
        bids = [0, int(money(bid) * 100), 0, 0]
        offers = clearing.offers(real.terms, real.appraisal, dict(zip(real.terms.members, bids, strict=True)))
        settlement = real.terms.rules.rule.settle(offers)
        assert float(fraction(influences[bid])) == pytest.approx(settlement.influence[1], abs=5e-4)
        paid = 0 if said == "nothing" else money(said.removeprefix("pays "))
        assert paid * 100 == settlement.payments[1]


def test_a_lost_page_is_written_again_and_an_existing_one_is_left(odd, odd_market):
    lost, kept = sorted((odd.directory / "statements").iterdir())[:2]
    before, modified = lost.read_bytes(), kept.stat().st_mtime_ns
    lost.unlink()
    alphatune.run(odd_market, odd.directory, workers=1)
    assert lost.read_bytes() == before and kept.stat().st_mtime_ns == modified
