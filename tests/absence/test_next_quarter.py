"""The quarter after one in which a seller was dropped."""

from decimal import Decimal

import pandas as pd

import alphatune
from alphatune.consortium.contracts import read_terms
from alphatune.member import sold_rows
from alphatune.records import phases
from tests.absence.bills import share_of
from tests.deployed.bench import Bench, cut_off
from tests.deployed.test_quarters import described, write
from tests.market.test_next_quarter import FIRST, holdings, quarter
from tests.market.test_shared_rows import table
from tests.markets import ledger_state, run_without


def test_rows_are_sold_once_a_round_has_used_them_and_a_newcomer_pays_only_for_the_rounds_served(tmp_path):
    absent = {"north": ("tune", 1), "south": ("tune", 3)}
    first = run_without(quarter(FIRST), tmp_path, absent, limits={"buyer": "1000"})
    second = quarter(FIRST, first)
    assert holdings(second, "north").data.profile.new_rows is None
    assert holdings(second, "south").data.profile.new_rows == 0
    earned = share_of(-Decimal(ledger_state(first).cleared.payments["south"]), 2, 3)
    assert second.terms.task.start.price == {"south": str(earned)} and first.payments["buyer"] == earned


def test_a_seller_that_never_hears_the_outcome_still_knows_from_its_kit_which_rows_it_has_sold(tmp_path):
    file = write(tmp_path / "first", FIRST)
    keys = {"rules.grace": "0.3s", "personal.enabled": False, "members.south.ask": "0"}
    market, bids = alphatune.Market.from_toml(file, keys), dict.fromkeys(FIRST, "0")
    with Bench.of(market, bids, file.parent, kits=tmp_path / "kits") as bench:
        cut_off(bench, "south", phases.TUNE, 2)
        bench.settle()
    more = FIRST | {"south": pd.concat([FIRST["south"], table(3, 50)])}
    file = write(second := tmp_path / "second", more, described(bench.run, second))
    terms, configs = read_terms(file, {}, "south")
    held = sold_rows.open_holdings("south", configs["south"], terms, second, tmp_path / "kits/south")
    assert held.data.is_new.sum() == 50
