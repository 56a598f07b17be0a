"""How numbers become inputs: ramps, and scaling that an outlier cannot spoil, limits and infinities."""

import numpy as np
import pytest
import torch

from alphatune.schema import MAX_FEATURES, Schema
from alphatune.serving.prediction import prepare_inputs
from tests.data.columns import feature_of, holding, member, new_inputs
from tests.data.consortium import agreed, patients, whole


def feature(consortium, name):
    return next(each for each in consortium.schema.features if each.name == name)


def spoilt(frame, column, row=0, value=424_242):
    frame.loc[row, column] = value
    return frame


def test_ramps_rise_one_after_another_between_the_knots_that_the_schema_records():
    schema = agreed(patients()[["age", "label"]], ramps=4).schema
    schema = Schema.model_validate_json(schema.model_dump_json())
    [age] = schema.features
    at_knots = patients(5).assign(age=age.mean + age.scale * np.array(age.knots))
    ramps = prepare_inputs(at_knots, schema).take(slice(None))[:, 1:]
    assert torch.allclose(ramps, torch.ones(5, 4).tril(-1) - 0.5, atol=1e-5)


def test_the_knots_of_a_skewed_column_crowd_where_its_rows_are():
    amounts = np.random.default_rng(0).lognormal(0, 1.5, 600)
    amount = feature(agreed(patients(600).assign(amount=amounts), ramps=10), "amount")
    between = np.histogram((amounts - amount.mean) / amount.scale, amount.knots)[0]
    assert between.max() < len(amounts) / 3


def test_ramps_disclose_nothing_more_and_a_schema_without_them_does_not_mention_them():
    plain = agreed(patients())
    assert agreed(patients(), ramps=8).profiles == plain.profiles
    assert "knots" not in plain.schema.model_dump_json()


@pytest.mark.parametrize(
    ("values", "ramps"), [([0, 1], 0), ([1, 2, 2], 0), ([-1, 1], 0), ([7.5], 0), ([0, 1, 2], 8)]
)
def test_a_column_of_two_values_gets_no_ramps(values, ramps):
    members = [patients(seed=seed, code=np.sort(np.resize(values, 60))) for seed in (0, 1)]
    assert feature(agreed(*members, ramps=8), "code").ramps == ramps


@pytest.mark.parametrize(("numbers", "ramps"), [(100, 10), (101, 0)])
def test_by_default_only_a_table_of_up_to_a_hundred_numbers_gets_ramps(numbers, ramps):
    inputs = np.random.default_rng(0).normal(size=(20, numbers))
    assert agreed((inputs, np.arange(20) % 2), ramps=None).schema.input_shape == (numbers * (1 + ramps),)


def test_a_wide_table_gets_as_many_ramps_as_the_limit_on_inputs_allows():
    inputs = np.random.default_rng(0).normal(size=(20, 800))
    schema = agreed((inputs, np.arange(20) % 2), ramps=64).schema
    assert MAX_FEATURES - 800 < schema.input_shape[0] <= MAX_FEATURES


@pytest.mark.parametrize(("scaling", "is_harmed"), [("standard", True), ("robust", False)])
def test_under_robust_scaling_an_outlier_leaves_the_others_inputs_alone(scaling, is_harmed):
    clean = agreed(whole(patients()), whole(patients(seed=1)), scaling=scaling)
    dirty = agreed(whole(patients()), whole(spoilt(patients(seed=1), "age")), scaling=scaling)
    assert ((clean.inputs("a") - dirty.inputs("a")).abs().max() > 0.1) == is_harmed


def test_under_robust_scaling_a_huge_label_is_not_learnt_and_is_still_scored():
    task = {"label": "income", "kind": "regression", "scaling": "robust"}
    market = agreed(whole(patients()), whole(spoilt(patients(seed=1), "income", value=1e9)), **task)
    assert market.schema.target_scale < 3000
    assert market.rows("b", "train").targets.max() < 3
    assert market.rows("b", "validation").targets.max() < 3
    assert market.rows("b", "test").targets.max() > 1e5


def test_robust_scaling_leaves_a_long_tail_as_it_is():
    random = np.random.default_rng(0)
    frame = patients(2000, gain=(random.random(2000) < 0.08) * random.lognormal(8, 1, 2000).round())
    assert agreed(frame, scaling="robust").schema == agreed(frame).schema


@pytest.mark.parametrize("scaling", ["standard", "robust"])
@pytest.mark.parametrize("column", ["age", "income"])
def test_the_owner_of_an_outlier_or_label_is_told_its_column_and_row(column, scaling):
    task = {"label": "income", "kind": "regression", "scaling": scaling}
    market = agreed(patients(), spoilt(patients(seed=1), column, row=6), **task)
    [warning] = market.members["b"].warnings
    assert f"member b, data, row 7: column {column!r} has '424242" in warning
    assert market.members["a"].warnings == ()
    assert "424242" not in market.profiles["b"].model_dump_json() + market.warnings


def test_under_robust_scaling_a_huge_label_among_constant_ones_is_bounded():
    task = {"label": "income", "kind": "regression", "scaling": "robust"}
    market = agreed(whole(patients()), whole(spoilt(patients(income=0.0), "income", value=1e9)), **task)
    assert market.rows("b").targets.max() == 20


def test_a_mistyped_year_is_an_outlier():
    frame = patients(seen=["1924-03-01", *(f"2024-03-{day % 28 + 1:02}" for day in range(59))])
    market = agreed(whole(frame), scaling="robust")
    assert "row 1: column 'seen'" in "".join(market.members["a"].warnings)
    assert feature(market, "seen").scale < 10


@pytest.mark.parametrize(
    ("cell", "value"),
    [("<0.5", 0.45), ("> 200", 200.5), ("<=5", 5), ("≥90", 90), ("10+", 10), ("<0,01", 0.005)],
)
def test_a_limit_is_a_number_just_beyond_it_even_where_most_cells_are_limits(cell, value):
    written, meant = (agreed(member([each] * 40 + list(range(0, 200, 10)))) for each in (cell, value))
    assert torch.equal(written.inputs(), meant.inputs())


def test_bands_are_categories():
    assert feature_of(agreed(member(["<30", "30-60", ">60"] * 20))).categories == ("30-60", "<30", ">60")


@pytest.mark.parametrize("cells", [["$67,349", "$1,651"], ["€67,349", "€1,651"], ["68,020", "980"]])
def test_a_comma_stands_between_thousands_in_a_sum_of_money_or_beside_hundreds(cells):
    assert feature_of(agreed(member(cells * 10))).mean == 34_500


@pytest.mark.parametrize("infinite", [np.inf, "inf", "Infinity", "∞", "TNTC"])
def test_infinite_cells_set_no_scale_and_are_told_from_each_other_and_from_the_rest(infinite):
    ratios = np.random.default_rng(0).lognormal(size=200)
    market = agreed(member(holding(ratios, infinite)))
    assert feature_of(market).mean == pytest.approx(np.delete(ratios, slice(0, None, 20)).mean())
    inputs = new_inputs(market, [infinite, -np.inf, "<LOD", 1e9, None])
    assert inputs.isfinite().all()
    assert inputs[:, 1:].tolist() == [[0, 1], [1, 0], [1, 0], [0, 0], [0, 0]]
