"""A private market sells a row once, and says of its rows only what follows from public counts."""

import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import alphatune
from alphatune.errors import InputError
from alphatune.privacy.new_rows import new_share
from alphatune.records.entries import Pilots
from alphatune.records.store import read_state
from tests.markets import ledger_state
from tests.privacy.private_markets import market, member, rows

SOLD, FRESH = rows(1, 400), rows(2, 400)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    result = alphatune.run(market(), tmp_path_factory.mktemp("first"))
    assert result.trained == ["a", "b"]
    return result


def continued(start, table, **keys):
    return market({"task.start_from": start}, b={"data": table, **keys})


def new_rows(start, table, **keys):
    return member(continued(start, table, **keys), "b").profile.new_rows


def test_the_same_rows_in_another_order_bill_nothing_and_stay_sold(first, tmp_path):
    again = continued(first, SOLD.sample(frac=1, random_state=0), ask="50")
    second = alphatune.run(again, tmp_path, limits={"a": "1000"})
    assert ledger_state(second).agreed.new_rows == {"a": 0, "b": 0}
    assert not any(second.spent.values()) and not np.any(ledger_state(second).appraisal.benefit)
    assert alphatune.audit(tmp_path, again, "b", tasks=1).passed
    assert new_rows(second, pd.concat([SOLD, FRESH])) == 240


def test_a_whole_table_is_paid_for_the_share_by_which_it_has_grown(first, tmp_path, monkeypatch):
    pilots, entry = [], Pilots.entry
    monkeypatch.setattr(Pilots, "entry", lambda self, t: pilots.append(self) or entry(self, t))
    alphatune.appraise(continued(first, pd.concat([FRESH, SOLD])), tmp_path)
    state = read_state(tmp_path)
    assert (state.agreed.new_rows, state.agreed.rows["b"].train) == ({"a": 0, "b": 240}, 480)
    (measured,) = (entry.benefit for entry in pilots)
    assert state.appraisal.pilots == pytest.approx(np.multiply(measured, [[0], [0.5]]))


def test_a_few_corrected_or_repeated_rows_do_not_move_the_count(first):
    assert new_rows(first, pd.concat([SOLD[3:], FRESH[:3]])) == 0
    assert new_rows(first, FRESH) is new_rows(first, pd.concat([SOLD[:3], FRESH[3:]])) is None


def test_a_table_with_only_some_of_the_sold_rows_needs_a_declared_count_that_is_not_too_high(first):
    window = pd.concat([SOLD[200:], FRESH[:200]])
    with pytest.raises(InputError, match="200 of its 400 rows were sold"):
        new_rows(first, window)
    with pytest.raises(InputError, match="leaves only 200"):
        new_rows(first, window, new_rows=300)
    assert new_rows(first, window, new_rows=200) == 120


def test_a_lost_record_makes_no_row_new_until_the_member_declares_it(first, tmp_path):
    start = shutil.copytree(first.directory, tmp_path / "first", ignore=shutil.ignore_patterns("rows-*"))
    with pytest.raises(InputError, match="is not at hand"):
        new_rows(start, SOLD)
    assert new_rows(start, pd.concat([SOLD, FRESH]), new_rows=400) == 240


@given(st.integers(10, 60), st.integers(0, 90), st.data())
def test_no_one_group_moves_the_count_of_a_member_that_joins(count, sold, data):
    size, old = data.draw(st.integers(1, count)), data.draw(st.integers(0, count))
    groups, found = np.maximum(np.arange(count) - size + 1, 0), set()
    for is_group_new in (True, False):
        with suppress(InputError):
            found.add(
                new_share("a", np.where(groups, np.arange(count) >= old, is_group_new), groups, sold, None)
            )
    assert len(found) <= 1
