"""How numbers become inputs: ramps, and scaling that a wild cell cannot spoil."""

import numpy as np
import pytest
import torch

from alphatune.schema import MAX_FEATURES, Schema
from alphatune.serving.prediction import prepare_inputs
from tests.data.consortium import agreed, patients, whole


def feature(consortium, name):
    return next(each for each in consortium.schema.features if each.name == name)


def spoilt(frame, column, row=0, value=999_999):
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
    members = [patients(seed=seed, code=np.resize(values, 60)) for seed in (0, 1)]
    assert feature(agreed(*members, ramps=8), "code").ramps == ramps


def test_a_wide_table_gets_as_many_ramps_as_the_limit_on_inputs_allows():
    inputs = np.random.default_rng(0).normal(size=(20, 800))
    schema = agreed((inputs, np.arange(20) % 2), ramps=64).schema
    assert MAX_FEATURES - 800 < schema.input_shape[0] <= MAX_FEATURES


@pytest.mark.parametrize(("scaling", "is_harmed"), [("standard", True), ("robust", False)])
def test_under_robust_scaling_a_wild_cell_leaves_the_others_inputs_alone(scaling, is_harmed):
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
def test_the_owner_of_a_wild_cell_or_label_is_told_its_column_and_row(column, scaling):
    task = {"label": "income", "kind": "regression", "scaling": scaling}
    market = agreed(patients(), spoilt(patients(seed=1), column, row=6), **task)
    [warning] = market.members["b"].warnings
    assert f"member b, data, row 7: column {column!r} has '999999" in warning
    assert market.members["a"].warnings == ()
    assert "999999" not in market.profiles["b"].model_dump_json() + market.warnings


def test_under_robust_scaling_a_huge_label_among_constant_ones_is_bounded():
    task = {"label": "income", "kind": "regression", "scaling": "robust"}
    market = agreed(whole(patients()), whole(spoilt(patients(income=0.0), "income", value=1e9)), **task)
    assert market.rows("b").targets.max() == 20


def test_a_date_that_stands_for_no_date_is_wild():
    frame = patients(seen=["1900-01-01", *(f"2024-03-{day % 28 + 1:02}" for day in range(59))])
    market = agreed(whole(frame), scaling="robust")
    assert "row 1: column 'seen'" in market.members["a"].warnings[0]
    assert feature(market, "seen").scale < 10
