"""A new row is read as the members' rows were, whatever else its file holds and however late it is."""

import numpy as np
import pandas as pd
import pytest
import torch

from alphatune.errors import InputError
from tests.data.columns import ROWS, feature_of, member, new_inputs
from tests.data.consortium import agreed

POINTS, COMMAS = ["980.50", "1200.25"] * 10, ["980,50", "1200,25"] * 10


def dated(days, spelling="%Y-%m-%d", step="D"):
    stamps = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.linspace(0, days, ROWS), "D")
    return member(stamps.floor(step).strftime(spelling))


@pytest.mark.parametrize(
    ("members", "cell", "value"),
    [
        ([COMMAS], "1.750", 1750),
        ([COMMAS], "1,750", 1.75),
        ([POINTS], "1,750", 1750),
        ([POINTS], "1.750", 1.75),
        ([POINTS, COMMAS], "1,750", 1.75),
        ([[980, 1200] * 10], "1.750", 1.75),
        ([[980, 1200] * 10], "$1,750", 1750),
        ([COMMAS], "<1.750", 1749.5),
    ],
)
def test_the_model_keeps_the_members_decimal_mark(members, cell, value):
    market = agreed(*map(member, members))
    assert torch.equal(new_inputs(market, [cell]), new_inputs(market, [value]))


@pytest.mark.parametrize(
    ("members", "cells"),
    [
        ([COMMAS], ["1.750", "980.5"]),
        ([POINTS, [*COMMAS, "1.200,25"]], ["1.750", "980,5"]),
        ([[980, 1200] * 10], ["1.750", "980,5"]),
    ],
)
def test_a_number_that_another_row_would_change_is_refused_until_the_mark_is_given(members, cells):
    market = agreed(*map(member, members))
    with pytest.raises(InputError, match=r"row 1: column 'x' has '1\.750'.*`decimal`"):
        new_inputs(market, cells)
    assert torch.equal(new_inputs(market, cells, decimal=",")[:1], new_inputs(market, [1750]))


def test_the_model_keeps_the_members_order_of_day_and_month():
    day_first, month_first = agreed(dated(360, "%d/%m/%Y")), agreed(dated(360, "%m/%d/%Y"))
    assert torch.equal(new_inputs(day_first, ["02/11/2024"]), new_inputs(day_first, ["2024-11-02"]))
    assert torch.equal(new_inputs(month_first, ["02/11/2024"]), new_inputs(month_first, ["2024-02-11"]))
    with pytest.raises(InputError, match="row 2: column 'x' has '03/25/2024', which is no date with the day"):
        new_inputs(day_first, ["02/11/2024", "03/25/2024"])


@pytest.mark.parametrize("spellings", [["%Y-%m-%d"], ["%d/%m/%Y", "%m/%d/%Y"]])
def test_where_the_members_settle_no_order_each_date_must_show_its_own(spellings):
    market = agreed(*(dated(360, spelling) for spelling in spellings))
    shown = new_inputs(market, ["25/03/2024", "03/25/2024", "02.11.2024"])
    assert torch.equal(shown, new_inputs(market, ["2024-03-25", "2024-03-25", "2024-11-02"]))
    with pytest.raises(InputError, match="row 1: column 'x' has '02/11/2024', which does not show"):
        new_inputs(market, ["02/11/2024", "25/03/2024"])


def test_the_order_of_day_and_month_can_be_stated_for_new_rows():
    market = agreed(dated(360))
    with pytest.raises(InputError, match="`--dates day-first` or `--dates month-first`"):
        new_inputs(market, ["02/11/2024"])
    for order, meant in (("day-first", "2024-11-02"), ("month-first", "2024-02-11")):
        assert torch.equal(new_inputs(market, ["02/11/2024"], dates=order), new_inputs(market, [meant]))
    with pytest.raises(InputError, match="no date with the day first, as `dates` says"):
        new_inputs(market, ["03/25/2024"], dates="day-first")


def test_a_member_whose_dates_show_no_order_is_refused_until_it_states_one():
    cells = [f"{day:02}/{month:02}/2024" for day in range(2, 9) for month in range(2, 9)]
    with pytest.raises(InputError, match=r"""column 'x' cannot be read.*`dates = "day-first"`"""):
        agreed(member(cells))
    market = agreed(member(cells, dates="day-first"))
    assert torch.equal(new_inputs(market, ["2024-03-02", "02/03/2024"]), market.inputs()[[1, 1]])


@pytest.mark.parametrize(
    ("zone", "bare"),
    [
        ("UTC+01", "+01:00"),
        ("UTC+1", "+01:00"),
        ("GMT+0100 (Central European Time)", "+01:00"),
        ("UTC-05:00", "-05:00"),
        ("GMT+5:30", "+05:30"),
    ],
)
def test_an_offset_after_utc_has_the_sign_of_a_bare_one(zone, bare):
    market = agreed(dated(60, "%Y-%m-%d %H:%M", "min"))
    named, plain = new_inputs(market, [f"2024-01-31 12:00 {zone}", f"2024-01-31 12:00{bare}"])
    assert torch.equal(named, plain)


def test_a_spreadsheets_serial_numbers_are_dates_where_other_members_have_dates():
    market = agreed(member(["2024-01-01", "2024-03-05"] * 30), member([45_292, 45_356] * 30))
    assert torch.equal(market.inputs("a"), market.inputs("b"))
    assert torch.equal(new_inputs(market, [45_292]), market.inputs("a")[:1])


def test_serial_numbers_that_date_the_rows_end_their_period_with_the_training_rows():
    serials = member(45_292 + np.arange(ROWS) // 2).data
    written = serials.assign(x=pd.date_range("2024", periods=ROWS // 2).repeat(2))
    assert feature_of(agreed(serials, written, time="x")).mean == feature_of(agreed(written, time="x")).mean


def test_a_date_beyond_the_training_period_acts_as_its_end_and_keeps_its_weekday():
    market = agreed(dated(90))
    last, monday, far_monday, tuesday = new_inputs(
        market, ["2024-03-31", "2024-07-01", "2026-11-02", "2024-07-02"]
    )
    assert monday == pytest.approx(far_monday, abs=1e-6)
    assert monday[0] == last[0] == market.inputs()[:, 0].max()
    assert (monday != tuesday).tolist() == [False, False, True, False, False, True, False]


def test_a_later_date_keeps_its_season_once_training_covers_a_year():
    earlier, later = new_inputs(agreed(dated(500)), ["2024-07-01", "2028-07-01"])
    assert later[[1, 4]] == pytest.approx(earlier[[1, 4]], abs=0.01)


def test_a_time_of_day_has_no_effect_where_training_had_none():
    midnight, noon = new_inputs(agreed(dated(90)), ["2024-02-01", "2024-02-01 12:00"])
    assert midnight[[3, 6]].tolist() == noon[[3, 6]].tolist() == [0, 0]


def test_the_period_gives_away_no_rows_date():
    days = np.random.default_rng(0).integers(19_000, 29_000, ROWS)
    period = feature_of(agreed(member(days.astype("datetime64[D]")))).period
    assert days.min() < period[0] < period[1] < days.max()
    assert not np.isin(period, days).any()
