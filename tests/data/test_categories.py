"""Which columns are categories, which of their values stay apart, and how many codes are learnt from."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from alphatune.schema import MAX_CATEGORIES, MAX_FEATURES
from tests.data.columns import ROWS, coins, feature_of, member, new_inputs
from tests.data.consortium import agreed, whole

CODES = np.array([f"{'ABCDEFGHIJ'[number % 10]}{number // 10:02}.{number % 7}" for number in range(400)])


def drawn(values, rows=ROWS, seed=0):
    return np.random.default_rng(seed).choice(values, rows)


def distinct_rows(inputs):
    return len(inputs.unique(dim=0))


def test_codes_of_one_length_with_leading_zeros_are_categories_however_a_new_file_holds_them():
    market = agreed(member(drawn(["01025", "02139", "10001"])))
    assert new_inputs(market, ["01025", 2139, 10001.0]).tolist() == torch.eye(3).tolist()


def test_a_member_whose_codes_have_no_leading_zero_is_read_as_the_others_are():
    market = agreed(member(drawn(["01025", "02139"])), member(drawn(["94110", "94112", "98101"])))
    assert feature_of(market).kind == "category"
    assert distinct_rows(market.inputs("b")) == 3


def test_numbers_beside_lettered_codes_are_codes():
    assert feature_of(agreed(member(drawn(["250.1", "428", "401.9", "V12"])))).kind == "category"


@pytest.mark.parametrize(
    ("title", "cells"),
    [("amount", ["00120", "04500"]), ("x", ["0", "12", "7"]), ("x", ["0.5", "1.5"]), ("x", ["07", "120"])],
)
def test_other_numbers_with_a_leading_zero_are_quantities(title, cells):
    assert feature_of(agreed(member(drawn(cells)).data.rename(columns={"x": title}))).kind == "number"


def test_a_model_can_learn_from_many_codes_of_which_no_rare_one_is_disclosed():
    risks = dict(zip(CODES, np.random.default_rng(0).permutation(400) % 2, strict=True))
    held = [drawn(CODES, 800, seed) for seed in (1, 2)]
    market = agreed(*map(member, held))
    common = {code.lower() for codes in held for code in codes if (codes == code).sum() >= 5}
    assert set(feature_of(market).categories) == common
    inputs = torch.cat([market.inputs(name) for name in "ab"])
    model = LogisticRegression().fit(inputs, [risks[code] for code in np.concatenate(held)])
    assert model.score(new_inputs(market, CODES), list(risks.values())) > 0.95


def test_a_hashed_code_has_the_same_inputs_at_every_member_and_in_every_release():
    market = agreed(member(drawn(CODES)), member(drawn(CODES)[::-1]))
    assert torch.equal(market.inputs("a"), market.inputs("b").flip(0))
    feature = feature_of(market)
    buckets = new_inputs(market, [" z99.1"])[0, len(feature.categories) :].nonzero().flatten().tolist()
    assert (feature.buckets, buckets) == (1024, [88, 832])


def test_more_categories_than_the_limit_are_hashed():
    market = agreed(member([f"c{row // 5}" for row in range(5 * MAX_CATEGORIES + 5)]))
    assert feature_of(market).categories == ()
    assert distinct_rows(new_inputs(market, [f"c{code}" for code in range(100)])) == 100


def test_many_hashed_columns_share_the_limit_on_inputs():
    codes = [f"c{row // 2}" for row in range(2400)]
    frame = pd.DataFrame({f"x{n}": np.random.default_rng(n).permutation(codes) for n in range(7)}).assign(
        label=coins(2400)
    )
    assert MAX_FEATURES / 2 < agreed(whole(frame)).schema.input_shape[0] <= MAX_FEATURES


@pytest.mark.parametrize(("title", "repeats"), [("ref", 1), ("patient", 3), ("customer_code", 3)])
def test_identifiers_are_not_hashed(title, repeats):
    frame = member(drawn([1.5, 2.5])).data.assign(**{title: [f"K{row // repeats}" for row in range(ROWS)]})
    assert [feature.name for feature in agreed(whole(frame)).schema.features] == ["x"]


def test_a_small_member_does_not_get_a_column_hashed():
    assert not feature_of(agreed(member(drawn(CODES[:60], 1000)), member(drawn(CODES[:60], 100)))).buckets


@pytest.mark.parametrize("values", [["AA", "Aa", "aa"], ["+", "-", "NA", "None", ""], ["cCe", "cce", "CCe"]])
def test_values_that_differ_only_by_case_or_as_words_for_missing_stay_apart(values):
    market = agreed(member(drawn(values)), member(drawn(values[:1])))
    assert distinct_rows(market.inputs("a")) == distinct_rows(new_inputs(market, values)) == len(values)


@pytest.mark.parametrize(
    "members",
    [
        [["Male", "Female"], ["MALE", "FEMALE"]],
        [["Male", "Female"], ["Male", "male", "Female"]],
        [["Male", "NA"], ["Male", ""]],
        [["Male"] * 150 + ["mAle"]],
    ],
)
def test_habits_and_slips_of_spelling_are_one_value(members):
    market = agreed(*(member(np.resize(values, ROWS)) for values in members))
    assert feature_of(market).spellings == ()
    assert distinct_rows(new_inputs(market, ["Male", "MALE", "male "])) == 1
