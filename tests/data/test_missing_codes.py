"""Numbers and dates that stand for a missing value are read as missing, and real ones are left alone."""

import tomllib

import numpy as np
import pandas as pd
import pytest
import torch

from alphatune.data.missing_codes import Codes, find_codes
from alphatune.errors import InputError
from alphatune.rows.member_data import open_data
from alphatune.serving.prediction import prepare_inputs
from alphatune.terms import MemberConfig, TaskTerms
from tests.data.columns import ROWS, feature_of, holding, member, new_inputs
from tests.data.consortium import agreed, proposed, refusal

RANDOM = np.random.default_rng(0)
CREATININE = RANDOM.normal(1, 0.2, ROWS).round(2)
AGES = RANDOM.integers(18, 90, ROWS)
INCOMES = RANDOM.lognormal(10, 1, ROWS).round()
GRADES = RANDOM.integers(1, 6, ROWS)
DAYS = (pd.Timestamp("2021-01-01") + pd.to_timedelta(RANDOM.integers(0, 900, ROWS), "D")).strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (CREATININE, [-999]),
        (CREATININE, [-1]),
        (CREATININE - 1, [-99]),
        (100 * CREATININE, [999.9]),
        (AGES, [-1]),
        (AGES, [998, 999]),
        (AGES - 18, [-9, -8, -7]),
        (GRADES, [-1]),
        (GRADES, [88, 98, 99]),
        (GRADES % 2, [9]),
        (INCOMES - 20_000, [-999]),
        (INCOMES, [9_999_999]),
    ],
)
def test_a_code_that_the_other_values_set_apart_is_certain(values, codes):
    assert find_codes(holding(values, *codes).astype(float)) == Codes(tuple(codes))


@pytest.mark.parametrize(
    ("values", "code"), [(INCOMES, 9999), (GRADES, 9), (27 * CREATININE, 99.9), (CREATININE, -1234)]
)
def test_a_code_that_could_be_real_is_doubtful(values, code):
    assert find_codes(holding(values, code).astype(float)) == Codes(doubtful=(code,))


ORDINARY = {
    "temperatures": lambda random, rows: random.normal(15, 7, rows).round(),
    "counts": lambda random, rows: random.geometric(0.4, rows) - 1,
    "ages up to 99": lambda random, rows: random.integers(18, 100, rows),
    "long tail": lambda random, rows: random.pareto(1, rows).round(),
    "mostly zero": lambda random, rows: (random.random(rows) < 0.1) * random.lognormal(8, 1, rows).round(),
    "signs": lambda random, rows: random.choice([-1, 1], rows),
    "votes": lambda random, rows: random.choice([-1, 0, 1], rows),
    "scale without a middle": lambda random, rows: random.choice([-2, -1, 1, 2], rows),
    "floors": lambda random, rows: random.integers(-1, 12, rows),
    "prices": lambda random, rows: random.choice([199, 299, 399, 999], rows),
    "saturation": lambda random, rows: random.binomial(100, 0.97, rows),
    "cylinders": lambda random, rows: random.choice([3, 4, 8], rows),
}


@pytest.mark.parametrize("column", ORDINARY)
def test_ordinary_values_are_no_codes(column):
    random = np.random.default_rng(0)
    for rows in [30, 300, 3000] * 10:
        assert find_codes(ORDINARY[column](random, rows).astype(float)) == Codes()


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (CREATININE, -999),
        (AGES, -1),
        (CREATININE, "Unknown"),
        (CREATININE, "#DIV/0!"),
        (DAYS, "9999-12-31"),
        (DAYS, "31/12/9999 23:59"),
        (DAYS, "0001-01-01"),
        (DAYS, "0000-00-00"),
        (DAYS, "1900-01-01"),
        (DAYS, "1970-01-01"),
        (DAYS, "2222-02-22"),
    ],
)
def test_a_code_is_read_as_an_empty_cell_by_every_member_and_by_the_model(values, code):
    coded, blank = (agreed(member(values), member(holding(values, gap))) for gap in (code, None))
    for name in "ab":
        assert torch.equal(coded.inputs(name), blank.inputs(name))
    assert torch.equal(new_inputs(coded, [code]), new_inputs(blank, [None]))
    assert coded.members["b"].warnings == blank.members["b"].warnings


def test_a_code_in_32_bits_meets_the_same_code_in_text():
    market = agreed(member(holding(GRADES, 99.9).astype(np.float32), beside={"z": CREATININE + AGES}))
    assert feature_of(market).missing == ("99.9",)
    assert prepare_inputs(pd.DataFrame({"x": ["99,9"], "z": 1}), market.schema).take(slice(None))[0, 1] == 1


def test_a_column_that_one_member_fills_with_a_code_harms_nobody():
    feature = feature_of(agreed(member(AGES), member(np.full(ROWS, -999))))
    assert (feature.mean, feature.scale) == pytest.approx((AGES.mean(), AGES.std()))


def test_a_rare_code_is_not_disclosed_and_is_still_read_as_missing():
    market = agreed(member(np.r_[-999, CREATININE[1:]]))
    assert feature_of(market).missing == market.profiles["a"].columns["x"].missing == ()
    assert torch.equal(new_inputs(market, [-999, 9999]), new_inputs(market, [None, None]))


def test_new_rows_do_not_make_a_value_a_code():
    market = agreed(member(AGES))
    assert torch.equal(new_inputs(market, holding(AGES, -1))[:1], new_inputs(market, [-1]))


def test_births_on_the_day_from_which_computers_count_are_real():
    births = pd.Timestamp("1970-01-01") + pd.to_timedelta(
        np.r_[0, RANDOM.integers(-9000, 9000, ROWS - 1)], "D"
    )
    years = [f"{1965 + row % 10}-01-01" for row in range(ROWS)]
    assert not any(feature_of(agreed(member(days))).flag_missing for days in (births, years))


def test_each_line_that_the_refusal_of_a_doubtful_code_gives_settles_it():
    values = holding(INCOMES, 9999)
    message = refusal(member(INCOMES + 0.5), member(values))
    assert "member b, data: column 'x' has 9999 in" in message
    as_code, as_real = (tomllib.loads(line) for line in message.split("`")[1::2])
    assert agreed(member(values, **as_code)).inputs()[:, -1].sum() == 15
    for keys in (as_real, {"missing": []}):
        assert feature_of(agreed(member(values, **keys))).mean == pytest.approx(values.mean())


def test_a_member_can_say_that_a_value_which_seems_a_certain_code_is_real():
    market = agreed(member(holding(AGES, 999), missing={"X": []}))
    assert not feature_of(market).flag_missing
    assert new_inputs(market, [999])[0, 0] > 3


@pytest.mark.parametrize(
    ("values", "code"),
    [(AGES, 17), (AGES, "Asked, no answer"), (DAYS, "2021-01-01"), (["u", "v"] * 150, "X")],
)
def test_the_model_remembers_the_codes_that_a_member_states(values, code):
    market = agreed(member(holding(values, code), missing=[code]))
    assert market.inputs()[0, -1] == 1
    assert torch.equal(new_inputs(market, [code]), new_inputs(market, [None]))


def test_a_stated_word_that_few_rows_hold_stays_with_its_owner():
    market = agreed(member(["see Dr Okafor", *AGES[1:]], missing=["see Dr Okafor"]))
    assert market.inputs()[0, -1] == 1
    assert "okafor" not in market.profiles["a"].model_dump_json().lower()


def test_a_misspelt_column_under_missing_is_refused():
    assert "no column 'y' (which the member's `missing` names)" in refusal(member(AGES, missing={"y": [0]}))


def test_one_members_code_does_not_empty_anothers_real_values():
    market = agreed(member(holding(AGES, -1)), member(GRADES - 3))
    with pytest.raises(InputError, match="member b, data: column 'x' has -1 as a value"):
        market.inputs("b")


def test_under_privacy_no_row_makes_anothers_value_a_code():
    def read(config):
        return open_data("a", config, TaskTerms(), 0, rows_apart=True).profile.columns["x"].has_missing

    assert not read(member(holding(AGES, -1)))
    assert not read(member(holding(INCOMES, 9999)))
    assert read(MemberConfig(data=member(holding(AGES, -1)).data, missing=[-1]))


def labelled(labels, seed=0):
    return pd.DataFrame({"dose": np.random.default_rng(seed).normal(size=ROWS), "label": labels})


PRESSURES = (130 + 15 * RANDOM.normal(size=ROWS)).round(1)


@pytest.mark.parametrize(
    ("labels", "code", "kind"),
    [(PRESSURES, -999, "regression"), (PRESSURES, 9999, "regression"), (GRADES % 2, 99, "classification")],
)
def test_a_code_among_labels_is_refused_by_name_unless_its_rows_are_left_out(labels, code, kind, tmp_path):
    coded = labelled(holding(labels, code))
    assert f"row 1: column 'label' has '{code}', which is a code" in refusal(coded, kind=kind)
    task = proposed(tmp_path, {"a.csv": coded, "b.csv": labelled(labels, 1)})["task"]
    assert (task["kind"], task["missing_labels"]) == (kind, "skip")
    market = agreed(coded, kind=kind, missing_labels="skip")
    assert sum(dict(market.profiles["a"].rows).values()) == ROWS - 15
    assert market.schema.target_scale < 20 and len(market.schema.classes) <= 2


def test_a_member_that_holds_the_classes_0_1_and_9_keeps_them_all():
    assert agreed(labelled(holding(GRADES % 2, 9))).schema.classes == ("0", "1", "9")


def test_a_code_is_no_length_of_time_and_no_weight():
    frame = labelled(holding(AGES, 9999)).assign(dead=GRADES % 2)
    assert "has '9999', which is a code" in refusal(frame, kind="survival", event="dead")
    assert "has '9999', which is not a weight" in refusal(frame, label="dead", weight="label")


def test_a_doubtful_code_among_labels_is_refused_though_rows_may_be_left_out():
    message = refusal(labelled(holding(INCOMES, 9999)), kind="regression", missing_labels="skip")
    assert "column 'label' has 9999 in 15 rows" in message
