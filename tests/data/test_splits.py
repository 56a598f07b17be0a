from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from alphatune.data.splits import SHARES, Units, divide
from alphatune.rows.folds import fold
from alphatune.terms import MemberConfig
from tests.data.consortium import agreed, hold, patients, proposed, refusal
from tests.markets import market

STRATA = st.lists(st.integers(0, 2), min_size=10, max_size=200).map(np.array)


def divided(strata, seed, groups=None, times=None):
    rows = np.arange(len(strata))
    units = Units(rows if groups is None else groups, rows.astype(np.uint64), strata)
    return divide("t", list(SHARES), rows, units, seed, times)


def noise(rows, seed=0, columns="pqr"):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, len(columns))).round(4), columns=list(columns))
    return frame.assign(label=random.integers(0, 2, rows))


def sides(source, column, name="a", **task):
    """The values of a column that each split holds, and those that each pilot trains and validates on."""
    data, terms = hold(source, name, **task), market().terms
    parts = [*data.splits.values(), *(part for pilot in range(4) for part in fold(name, data, terms, pilot))]
    return [set(np.asarray(column)[rows]) for rows in parts]


def are_apart(parts):
    pairs = [*combinations(parts[:3], 2), *zip(parts[3::2], parts[4::2], strict=True)]
    return all(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in pairs)


@given(STRATA, st.integers(0, 99))
def test_splits_partition_the_rows_and_every_class_is_trained_on(strata, seed):
    splits = divided(strata, seed)
    assert sorted(np.concatenate(list(splits.values()))) == list(range(len(strata)))
    for split, share in SHARES.items():
        assert len(splits[split]) >= max(2, len(strata) * share * 2 // 15)
    assert set(strata[splits["train"]]) == set(strata)


@pytest.mark.parametrize("seed", range(20))
def test_every_split_sees_a_class_of_five_rows(seed):
    strata = np.repeat([0, 1], [195, 5])
    assert all(strata[rows].any() for rows in divided(strata, seed).values())


def test_many_rows_are_split_60_20_20():
    counts = dict(hold(noise(20_000)).profile.rows)
    assert [round(count / 20_000, 2) for count in counts.values()] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.011
    )


@given(STRATA, st.integers(3, 10), st.integers(0, 99), st.booleans())
def test_a_group_never_straddles_a_split(strata, count, seed, by_time):
    random = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(count), random.integers(0, count, len(strata) - count)])
    times = random.random(len(strata)) if by_time else None
    held = [set(groups[rows]) for rows in divided(strata, seed, groups, times).values()]
    assert all(held)
    assert sum(map(len, held)) == count


def test_the_group_column_keeps_patients_apart_and_is_no_feature():
    who = np.arange(60) // 4
    assert are_apart(sides(patients(who=who), who, group="who"))
    assert agreed(patients(who=who), group="who", ignore=["city", "income"]).schema.input_shape == (1,)


@pytest.mark.parametrize("title", ["patient_id", "USUBJID", "Policy No", "customer"])
@pytest.mark.parametrize("ignored", [False, True])
def test_a_member_finds_its_own_group_where_the_terms_name_none(title, ignored):
    who = np.char.add("P", (np.arange(200) // 4).astype(str))
    frame = noise(200).assign(**{title: np.where(np.arange(200) < 8, "", who)})
    who[:8] = np.arange(8)
    assert are_apart(sides(frame, who, ignore=[title] * ignored))
    assert not are_apart(sides(frame, who, group=""))


def visits(codes, seed=0):
    """Each code's rows have nearly the same measurements."""
    which = pd.factorize(codes)[0]
    return (
        noise(len(codes), seed)[["p", "q", "r"]] / 10
        + noise(len(codes), seed + 1).take(which).to_numpy()[:, :3]
    )


@pytest.mark.parametrize("spelling", [int, "{:x}z".format])
def test_a_group_under_an_unknown_title_is_found_by_its_rows(spelling, tmp_path):
    random = np.random.default_rng(0)
    who = pd.Series(random.permutation(np.repeat(random.integers(1, 10**6, 60), 5))).map(spelling)
    frame = visits(who).assign(dossier=who, label=np.arange(300) % 2)
    assert are_apart(sides(frame, who))
    task = proposed(tmp_path, {"a.csv": frame, "b.csv": frame[::-1]})["task"]
    assert task.get("group") == (None if spelling is int else "dossier")


def test_a_quantity_a_place_and_a_code_among_copies_are_no_group():
    codes = pd.Series(np.random.default_rng(0).integers(0, 60, 300))
    frame = noise(300)
    smooth = frame.assign(p=codes + frame.p / 10, q=codes**2 + frame.q, r=frame.r - codes, power=codes)
    place = visits(codes).assign(county=codes.map("c{}".format), label=frame.label)
    copied = frame.assign(cause=codes.map("c{}".format)).take(np.repeat(np.arange(300), 9))
    assert [hold(each).roles.group for each in (smooth, place, copied)] == [None] * 3


@pytest.mark.parametrize(
    ("title", "spelling"),
    [("car", "Astra {}".format), ("origin", lambda n: f"{'AB'[n % 2]}{'x' * (n // 2)}"), ("price", int)],
)
def test_the_name_of_a_kind_and_a_price_are_no_group_though_their_rows_are_alike(title, spelling):
    codes = pd.Series(np.random.default_rng(0).integers(0, 60, 300)).map(spelling)
    assert hold(visits(codes).assign(**{title: codes, "label": np.arange(300) % 2})).roles.group is None


def test_one_large_customer_does_not_undo_the_groups():
    who = np.maximum(np.arange(400) // 4, 30)
    assert hold(noise(400).assign(customer_id=who)).roles.group.name == "customer_id"


def test_rows_with_a_stand_in_for_an_identifier_are_no_group():
    who = np.where(np.arange(400) < 160, 0, np.arange(400) // 4)
    assert are_apart(sides(noise(400).assign(customer_id=who), np.where(who, who, -np.arange(400))))


@pytest.mark.parametrize(("inner", "outer"), [("policy_no", "customer_id"), ("encounter_id", "MRN")])
def test_the_group_is_the_person_and_not_each_of_its_contracts(inner, outer):
    rows = pd.Series(range(400))
    frame = noise(400).assign(**{inner: (rows // 2).map("i{}".format), outer: (rows // 8).map("o{}".format)})
    assert are_apart(sides(frame, rows // 8))


@pytest.mark.parametrize("serial", [None, "record_id", "ref"])
@pytest.mark.parametrize("times", [3, [10] * 20 + [1] * 180])
def test_copies_of_a_row_stay_on_one_side_of_every_split_and_fold(times, serial):
    frame = noise(200).take(np.repeat(np.arange(200), times))
    numbers = np.random.default_rng(0).permutation(10**5)[: len(frame)]
    assert are_apart(sides(frame.assign(**({serial: numbers} if serial else {})), frame.index))


@pytest.mark.parametrize("shape", [(5,), (100,), (6, 6)])
def test_copies_of_a_tensor_or_a_picture_stay_on_one_side(shape):
    which, random = np.arange(180) % 60, np.random.default_rng(0)
    pixels = random.integers(0, 256, (60, *shape), np.uint8)
    inputs = pixels[which] if len(shape) > 1 else torch.tensor(pixels[which] / 255)
    assert are_apart(sides((inputs, which % 2), which))


def test_copies_of_a_text_stay_on_one_side():
    which = np.arange(180) % 60
    frame = pd.DataFrame({"note": [f"the pain in joint {n}" for n in which], "label": which % 2})
    assert are_apart(sides(frame, which, text=["note"]))


@pytest.mark.parametrize("columns", [["a"], ["a", "twin"], ["a", "b", "c"], ["a", "twin", "b", "c"]])
def test_rows_that_are_equal_by_chance_are_dealt_one_by_one(columns):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: random.integers(0, size, 600) for name, size in zip("abc", (12, 3, 4), strict=True)}
    )
    frame = frame.assign(twin=frame.a.map("code {}".format), label=random.integers(0, 2, 600))
    assert len(set(hold(frame[[*columns, "label"]]).units.of_row)) >= 0.98 * 600


def test_a_lone_measurement_that_repeats_with_other_labels_is_no_copy():
    assert len(set(hold(noise(600, columns="p").round(2)).units.of_row)) == 600


def test_a_row_that_two_members_hold_is_on_the_same_side_at_both():
    ours = noise(300)
    theirs = pd.concat([ours[:200], noise(700, seed=1).set_axis(range(300, 1000))]).sample(
        frac=1, random_state=0
    )
    shared = set(range(200))
    a, b = sides(ours, ours.index), sides(theirs[["label", "r", "q", "p"]], theirs.index, "b")
    assert [part & shared for part in a] == [part & shared for part in b]


def test_rows_that_the_member_also_gives_as_test_rows_are_not_trained_on():
    frame = noise(200)
    data = hold(MemberConfig(data=frame, test=frame[150:]))
    assert max(data.splits["train"].max(), data.splits["validation"].max()) < 150
    assert "50 of its rows are also among" in data.warnings[0]


@pytest.mark.parametrize("task", [{}, {"time": "Seen"}, {"ignore": ["seen"]}])
@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y %H:%M"])
def test_the_latest_rows_are_held_out_and_a_day_is_not_cut(task, spelling):
    random = np.random.default_rng(0)
    days = random.integers(0, 60, 300)
    seen, born = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), pd.date_range("1950", periods=300)
    frame = noise(300).assign(seen=seen.strftime(spelling), date_of_birth=born, opened=born[::-1])
    train, validation, test = sides(frame, days, **task)[:3]
    assert max(train) < min(validation) <= max(validation) < min(test)
    assert not are_apart(sides(frame, days, time=""))


@pytest.mark.parametrize("spelling", ["%m/%d/%y", "%d/%m/%Y", "%d-%b-%y", "%Y-%m", "%b-%Y", "%m/%Y"])
def test_months_and_short_years_date_the_rows_across_a_century(spelling):
    months = pd.date_range("1998", periods=50, freq="MS").repeat(4)
    times = hold(noise(200).assign(issued=months.strftime(spelling))).times
    assert times.tolist() == (months - pd.Timestamp("1970")).days.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        [f"9/30/{year}" for year in range(30, 80)],
        [f"24-01-{day:02}" for day in range(1, 32)],
        [f"{year}-{year - 1999:02}" for year in range(2005, 2014)],
    ],
)
def test_an_unsure_century_a_leading_short_year_and_a_season_are_not_guessed(cells):
    assert hold(noise(200).assign(seen=np.resize(cells, 200))).profile.columns["seen"].kind != "date"


def test_a_year_dates_the_rows_and_an_undated_row_is_trained_on():
    years = np.where(np.arange(200) < 10, np.nan, 2010 + np.arange(200) % 5)
    assert sides(noise(200).assign(Year=years), np.nan_to_num(years))[:3] == [
        {0, 2010, 2011, 2012},
        {2013},
        {2014},
    ]


def test_under_a_split_by_time_no_training_row_is_later_than_a_held_out_group():
    random = np.random.default_rng(0)
    who, days = np.arange(300) // 3, random.integers(0, 1000, 300)
    frame = noise(300).assign(patient_id=who, seen=pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    assert are_apart(sides(frame, who))
    last = pd.Series(days).groupby(who).transform("max")
    assert max(sides(frame, days)[0]) < min(sides(frame, last)[1])


@pytest.mark.parametrize("visits", [3, 12])
def test_groups_that_span_the_period_are_scored_only_on_rows_after_all_the_training_rows(visits):
    who, random = np.arange(1200) // visits, np.random.default_rng(0)
    days = np.arange(1200) % 12 * 30 if visits == 12 else random.integers(0, 1000, 1200)
    frame = noise(1200).assign(patient_id=who, seen=pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    data, (train, _, test) = hold(frame), sides(frame, days)[:3]
    assert are_apart(sides(frame, who)) and max(train) < min(test)
    assert data.profile.rows.train >= 500 and data.profile.rows.test >= 60
    assert sorted(np.concatenate([data.spare, *data.splits.values()])) == list(range(1200))


def test_stays_of_a_few_days_leave_no_row_spare():
    days = np.arange(600) // 3 + np.arange(600) % 3
    frame = noise(600).assign(
        patient_id=np.arange(600) // 3, seen=pd.Timestamp("2020") + pd.to_timedelta(days, "D")
    )
    assert len(hold(frame).spare) == 0


def test_a_value_that_only_the_latest_rows_have_gets_an_input():
    frame = noise(200).assign(
        seen=pd.date_range("2024", periods=200), product=np.repeat(["old", "new"], [170, 30])
    )
    assert hold(frame).profile.columns["product"].categories == ("new", "old")


def test_a_time_that_is_absent_or_no_date_is_refused():
    assert "there is no column 'when' (`task.time`)" in refusal(patients(), time="when")
    assert "column 'city' has 'Zürich'" in refusal(patients(), time="city")


def test_a_group_in_two_given_files_is_refused():
    config = MemberConfig(data=patients(who=np.arange(60)), test=patients(4, who=[59, 60, 61, 62]))
    assert "test, row 1: column 'who' has '59', a group that is also in" in refusal(config, group="who")


def test_a_member_too_small_to_split_is_told_how_many_rows_it_needs():
    assert "9 rows are too few to set some aside for validation and test. At least 10" in refusal(patients(9))


@pytest.mark.parametrize("given", [["validation", "test"], ["validation"], ["test"]])
def test_given_sets_are_kept_and_the_rest_is_carved_from_the_data(given):
    counts = dict(
        hold(MemberConfig(data=patients(40), **dict.fromkeys(given, patients(5, seed=1)))).profile.rows
    )
    assert [counts.pop(split) for split in given] == [5] * len(given)
    assert sum(counts.values()) == 40
    assert counts["train"] >= 20


def test_the_split_depends_on_the_seed_and_the_rows_alone():
    frame, column = noise(100), np.arange(100)
    assert sides(frame, column) == sides(frame[::-1], column[::-1], "b")
    assert sides(frame, column)[0] != sides(frame, column, seed=1)[0]


@pytest.mark.parametrize(
    ("column", "value"), [("age", 19), ("city", "Bern"), ("income", None), ("label", "no")]
)
def test_any_changed_cell_changes_the_fingerprint(column, value):
    changed = patients()
    changed.loc[59, column] = value
    before, after = (
        hold(MemberConfig(data=patients(seed=1), test=test)).profile for test in (patients(), changed)
    )
    assert before.fingerprint != after.fingerprint


def test_a_batch_is_a_copy():
    rows = agreed(patients()).rows()
    before = rows.take(np.arange(4))
    rows.take(slice(0, 4)).zero_()
    assert torch.equal(rows.take(slice(0, 4)), before)
