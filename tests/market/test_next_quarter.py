"""A row that was sold to a model is not sold to it again."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune.api.market import resolved
from alphatune.member.sold_rows import open_holdings
from alphatune.rows.folds import fold
from tests.market.test_shared_rows import table
from tests.markets import appraised, ledger_state

FIRST = {"buyer": table(0, 60), "north": table(1), "south": table(2)}
RELEASED = Path(__file__).parents[1] / "records" / "format-2"


def quarter(tables, start=None, **keys):
    members = {name: {"data": rows, "ask": "0" if name == "buyer" else "50"} for name, rows in tables.items()}
    task = {"model": "linear"} | ({"start_from": start} if start else {})
    keys = {"rounds": 3, "appraisal": {"rounds": 2}, "personal": {"enabled": False}, **keys}
    return alphatune.Market(members=members, task=task, rules={"reserve": "5"}, **keys)


def holdings(market, name):
    found = resolved(market)
    return open_holdings(name, found.configs[name], market.terms, found.plugins.folder)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    result = alphatune.run(quarter(FIRST), tmp_path_factory.mktemp("first"), limits={"buyer": "1000"})
    assert (result.licensed, result.trained) == (["buyer"], list(FIRST))
    return result


def test_the_same_rows_in_another_order_and_shape_bill_nothing_however_often(first, tmp_path):
    again = {n: t.sample(frac=1, random_state=0).assign(row_id=range(len(t))) for n, t in FIRST.items()}
    again["north"] = pd.concat([again["north"], again["north"][:50]]).assign(row_id=range(250))
    second = alphatune.run(
        quarter(again, first, seed=5), tmp_path, {"buyer": "900"}, limits={"buyer": "1000"}
    )
    assert not any(second.spent.values())
    assert second.licensed == ["buyer"]
    assert "all your rows were sold" in (tmp_path / "statements/north.html").read_text()
    assert holdings(quarter(FIRST, second), "north").data.profile.new_rows == 0
    assert quarter(FIRST, second, seed=7).terms.dividing_seed == quarter(FIRST).terms.seed


def test_only_the_seller_with_new_rows_is_paid_and_the_run_outlives_its_start(first, tmp_path):
    start = shutil.copytree(first.directory, tmp_path / "first")
    market = quarter(FIRST | {"south": pd.concat([FIRST["south"], table(3)])}, start)
    alphatune.appraise(market, tmp_path / "second")
    shutil.rmtree(start)
    second = alphatune.run(market, tmp_path / "second", limits={"buyer": "1000"})
    assert second.payments == {"buyer": 50, "north": 0, "south": -50}
    assert second.trained == ["buyer", "south"]
    assert alphatune.audit(second.directory, market, tasks=3).passed
    assert sum(map(float, quarter(FIRST, second).terms.task.start.price.values())) == float(first.price + 50)


@pytest.mark.parametrize("added", [200, 4])
def test_pilots_train_on_new_rows_alone_and_old_rows_are_not_scored_where_new_ones_can_be(first, added):
    market = quarter(FIRST | {"south": pd.concat([FIRST["south"], table(3, added)])}, first)
    data = holdings(market, "south").data
    assert all(fold("south", data, market.terms, pilot).train.min() >= 200 for pilot in range(4))
    held_out = np.concatenate([data.splits["validation"], data.splits["test"]])
    assert ((held_out >= 200) == (added == 200)).all()
    assert sum(map(len, data.splits.values())) == 200 + added


def test_a_newcomer_pays_the_earlier_price_to_the_earlier_sellers_who_remain(first, tmp_path):
    tables = {"buyer": FIRST["buyer"], "north": FIRST["north"], "late": table(4), "mean": table(5)}
    limits = {"late": first.price, "mean": first.price - 1}
    market = quarter(tables, first).replace({"members.late.ask": "9000", "members.mean.ask": "9000"})
    second = alphatune.run(market, tmp_path, limits=limits)
    assert second.payments == {"buyer": 0, "late": first.price, "mean": 0, "north": -first.price}
    assert second.licensed == ["buyer", "late"]


def test_with_no_seller_at_a_stated_price_the_newcomer_buys_the_earlier_model_as_it_is(first, tmp_path):
    market = quarter(FIRST | {"late": table(4)}, first).replace(
        {"rules.price": "5000", "personal.enabled": True}
    )
    second = alphatune.run(market, tmp_path, limits={"late": first.price})
    assert (second.licensed, second.trained, second.spent["late"]) == (["late"], [], first.price)
    rows = table(9, 5).drop(columns="label")
    assert second.predict(rows).equals(first.predict(rows))
    assert alphatune.verify(tmp_path).payments == second.payments


def test_without_its_record_a_seller_has_no_new_rows_but_those_that_it_declares(first, tmp_path):
    start = shutil.copytree(first.directory, tmp_path / "first", ignore=shutil.ignore_patterns("rows-*"))
    market = quarter(FIRST | {"south": FIRST["south"][1:]}, start, seed=3)
    assert holdings(market, "north").data.profile.new_rows == 0
    with pytest.raises(alphatune.InputError, match="its record of them is not at hand"):
        holdings(market, "south")
    grown = {"members.south.data": pd.concat([FIRST["south"], table(3, 40)]), "members.south.new_rows": 40}
    assert np.flatnonzero(holdings(market.replace(grown), "south").data.is_new).tolist() == [*range(200, 240)]


def test_a_run_of_format_2_on_the_same_rows_is_not_billed_again(tmp_path):
    market = alphatune.Market.from_toml(RELEASED / "free.toml", {"task.start_from": str(RELEASED / "free")})
    result = alphatune.run(market, tmp_path)
    assert ledger_state(result).agreed.new_rows == dict.fromkeys(result.members, 0)
    assert any(result.bids.values()) and not any(result.spent.values())


def test_an_audit_finds_a_member_that_claims_sold_rows_as_new(first, tmp_path, monkeypatch):
    def claiming(name, *arguments):
        held = open_holdings(name, *arguments)
        profile = held.data.profile.model_copy(update={"new_rows": 30})
        return replace(held, data=replace(held.data, profile=profile)) if name == "north" else held

    with monkeypatch.context() as patch:
        patch.setattr("alphatune.member.member.open_holdings", claiming)
        appraised(quarter(FIRST, first), tmp_path)
    (difference,) = alphatune.audit(tmp_path, quarter(FIRST, first), "north").differences
    assert "counts 30 of its training rows as new, and its record of rows sold gives 0" in difference.reason
