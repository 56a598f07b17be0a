"""A file of many rows that does not fit the model is refused, and every ordinary file is predicted."""

import numpy as np
import pandas as pd
import pytest
import torch

import alphatune
from alphatune import InputError
from alphatune.inputs.magnitudes import usual_magnitudes
from alphatune.schema import Feature, Schema
from alphatune.schema.usual import Usual
from tests.markets import SHARED, command, needs_shared_data
from tests.serving.graphs import table_schema, untrained


def patients(seed, rows=400):
    rng = np.random.default_rng(seed)
    is_child, sex = rng.random(rows) < 0.05, rng.choice(["f", "m"], rows)
    columns = {
        "Height": rng.normal(1.7, 0.1, rows).round(2),
        "weight": rng.normal(75, 12, rows).round(1),
        "age": np.where(is_child, rng.uniform(0.5, 5, rows), rng.uniform(18, 90, rows)).round(1),
        "celsius": rng.normal(37, 0.6, rows).round(1),
        "glucose": rng.lognormal(4.6, 0.25, rows).round(),
        "percent": rng.uniform(0, 100, rows).round(1),
        "income": rng.lognormal(10, 1, rows).round(2),
        "claims": np.where(rng.random(rows) < 0.9, 0, rng.lognormal(7, 1, rows)).round(2),
        "change": rng.normal(0, 1, rows),
        "flag": 1 * (rng.random(rows) < 0.004),
        "year": rng.integers(1997, 2001, rows),
        "births": np.where(sex == "f", rng.poisson(1.5, rows), np.nan),
        "lactate": rng.lognormal(0, 0.4, rows).round(2),
        "pulse": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(70, 9, rows).round()),
        "premium": rng.lognormal(8, 0.5, rows).round(2),
        "sex": sex,
        "ward": rng.choice(["north", "south", "west"], rows),
        "note": rng.choice(["a dry cough", "no pain at rest"], rows),
        "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D"),
    }
    return pd.DataFrame(columns).assign(label=rng.integers(2, size=rows))


def small_clinic(seed, rows=400):
    """It never measures lactate, and its premiums are a hundredth of the others'."""
    frame = patients(seed, rows)
    return frame.assign(lactate=np.nan, premium=frame["premium"] / 100)


def model_for(folder, members, **task):
    market = alphatune.Market(members=members, task=task | {"keep": "premium"}, rules={"reserve": "1"})
    return untrained(folder, alphatune.check(market).agreed.data_schema)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    members = {"a": patients(0), "b": patients(1), "c": small_clinic(2, 100)}
    return model_for(tmp_path_factory.mktemp("model"), members, text=["note"], buckets=16)


NEW, POPULATION = patients(3, 100), patients(4, 20_000)


@pytest.mark.parametrize(
    ("column", "factor", "offset"),
    [
        ("Height", 100, 0),
        ("Height", 1 / 100, 0),
        ("Height", 3.28, 0),
        ("Height", 0, 0),
        ("Height", -1, 0),
        ("weight", 2.2046, 0),
        ("weight", 1 / 2.2046, 0),
        ("weight", 1 / 1000, 0),
        ("age", 365, 0),
        ("celsius", 1.8, 32),
        ("celsius", 1, 273),
        ("glucose", 1 / 18, 0),
        ("percent", 1 / 100, 0),
        ("income", 100, 0),
        ("income", 1 / 100, 0),
        ("claims", 1000, 0),
        ("claims", 1 / 1000, 0),
        ("change", 100, 0),
        ("change", 1 / 1000, 0),
    ],
)
def test_a_column_in_another_unit_is_refused_by_its_name(column, factor, offset, model):
    rows = POPULATION[:400]
    with pytest.raises(InputError, match=f"column '{column}' lies around") as refusal:
        model.predict(rows.assign(**{column: rows[column] * factor + offset}))
    assert len(refusal.value.problems) == 1


@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [
        ("weight", np.nan, "is empty in all 100 rows"),
        ("pulse", [70, *["n/a"] * 99], "is empty in 99 of 100 rows"),
        ("ward", "", "is empty"),
        ("seen", None, "is empty"),
        ("note", "", "is empty"),
        ("ward", ["N", "S"] * 50, "does not know, such as 'N'.*'north'"),
        ("sex", [1, 2] * 50, "does not know"),
        ("Height", [1.7, 170] * 50, "170 in 50 of 100"),
    ],
)
def test_an_empty_unknown_or_mixed_column_is_refused_unless_it_is_meant(column, cells, cause, model):
    rows = NEW.assign(**{column: cells})
    for call in (model.predict, model.prepare):
        with pytest.raises(InputError, match=f"column '{column}' .*{cause}.*allow_unusual=True"):
            call(rows)
    assert len(model.predict(rows, allow_unusual=True)) == len(rows)


def test_the_command_names_every_such_column_and_its_one_option(model, tmp_path, capsys):
    NEW.assign(Height=100 * NEW["Height"], ward=None).to_csv(file := tmp_path / "new.csv", index=False)
    status, out, err = command(capsys, "predict", model.path, file)
    assert (status, out) == (2, "") and "'Height'" in err and "'ward'" in err and "--allow-unusual" in err
    status, out, _ = command(capsys, "predict", model.path, file, "--allow-unusual")
    assert status == 0 and len(out.splitlines()) == 101


ORDINARY = {
    "the clinic's own rows": small_clinic(5),
    "men, who have no births": POPULATION.query("sex == 'm'")[:200],
    "children": POPULATION.query("age < 6"),
    "the heaviest": POPULATION.nlargest(30, "weight"),
    "the lightest": POPULATION.nsmallest(30, "weight"),
    "the richest": POPULATION.nlargest(100, "income"),
    "the poorest": POPULATION.nsmallest(100, "income"),
    "the largest claims": POPULATION.nlargest(100, "claims"),
    "no claims": POPULATION.query("claims == 0")[:200],
    "a rare flag": POPULATION.query("flag == 1"),
    "later years": NEW.assign(year=NEW["year"] + 25, seen=NEW["seen"] + pd.Timedelta(days=9_000)),
    "inflation": NEW.assign(income=2 * NEW["income"], premium=2 * NEW["premium"]),
    "one odd row": NEW[:1].assign(Height=170, ward="N", weight=np.nan),
    "a few odd rows": pd.concat([NEW, NEW[:15].assign(Height=170, ward="N", weight=np.nan)]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_predicted(name, model):
    assert len(model.predict(ORDINARY[name])) == len(ORDINARY[name])


def test_round_feet_in_metres_are_refused_and_the_low_and_the_high_flights_are_not(tmp_path):
    def flights(seed):
        rng = np.random.default_rng(seed)
        heights = np.maximum(5, rng.lognormal(5.7, 1.8, 400).round(-1)) * (rng.random(400) < 0.7)
        return pd.DataFrame(
            {"height": heights, "premium": rng.random(400), "label": rng.integers(2, size=400)}
        )

    model, rows = model_for(tmp_path, {"a": flights(0), "b": flights(1)}), flights(2)
    for heights in (rows.height * 0.3048, (rows.height * 0.3048).round(), rows.height * 30.48):
        with pytest.raises(InputError, match="column 'height'"):
            model.predict(rows.assign(height=heights))
    for ordinary in (
        rows.query("height < 300"),
        rows.query("height > 1000"),
        rows.assign(height=rows.height + 0.5),
    ):
        assert len(model.predict(ordinary)) == len(ordinary)


def test_a_row_has_one_prediction_in_any_file(model):
    rows = pd.concat([NEW[:30], ORDINARY["one odd row"]], ignore_index=True)
    together = model.predict(rows)["probability_1"]
    for row in (0, 17, 30):
        assert model.predict(rows.iloc[[row]])["probability_1"][row] == pytest.approx(together[row], abs=1e-6)


def test_a_schema_that_has_only_moments_refuses_only_what_is_beyond_doubt(tmp_path):
    features = (
        Feature(name="height", kind="number", mean=1.7, scale=0.1),
        Feature(name="lactate", kind="number", mean=1, scale=0.4, flag_missing=True),
        Feature(name="flag", kind="number", mean=0.002, scale=0.045),
    )
    model, rows = untrained(tmp_path, table_schema(*features)), NEW.assign(lactate=np.nan, flag=1)
    assert len(model.predict(rows)) == len(rows)
    for heights in (100 * rows["Height"], rows["Height"] / 100, np.nan):
        with pytest.raises(InputError, match="column 'Height'"):
            model.predict(rows.assign(Height=heights))


def test_hashed_codes_are_refused_only_if_many_differ_and_none_is_common(tmp_path):
    code = Feature(name="code", kind="category", categories=("a1", "a2"), buckets=256, usual=Usual())
    model = untrained(tmp_path, table_schema(code))
    assert len(model.predict(pd.DataFrame({"code": ["b7", "b8"] * 20}))) == 40
    with pytest.raises(InputError, match="column 'code' has a value that the model does not know"):
        model.predict(pd.DataFrame({"code": [f"z{number}" for number in range(40)]}))


def test_the_disclosed_bounds_are_round_and_not_those_of_a_few_rows_or_one_group():
    values, groups = np.linspace(51, 99, 200), np.arange(200) // 10
    assert usual_magnitudes(np.append(values, [0, 1e-3, 7e5, 8e5, np.nan])) == (50.1, 100)
    assert usual_magnitudes(np.where(groups, values, 7e5), groups) == (50.1, 100)
    assert usual_magnitudes(values[:9]) is None


def test_images_on_another_scale_are_refused_and_dark_ones_are_not(tmp_path):
    fields = {"is_image": True, "input_shape": (1, 8, 8), "channel_means": (0.5,), "channel_scales": (0.25,)}
    model = untrained(tmp_path, Schema(kind="regression", **fields))
    pixels = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
    assert len(model.predict(pixels // 3)) == 30 and len(model.predict(pixels[:3] // 16)) == 3
    with pytest.raises(InputError, match="far darker"):
        model.predict(pixels // 16)
    dim = {"channel_means": (0.03,), "channel_scales": (0.016,)}
    with pytest.raises(InputError, match="far brighter"):
        untrained(tmp_path, Schema(kind="regression", **fields | dim)).predict(pixels)


def test_arrays_on_another_scale_are_refused(tmp_path):
    inputs, labels = torch.rand(120, 2, 5, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 2
    model = model_for(tmp_path, {"a": (inputs[:40], labels), "b": (inputs[40:80], labels)})
    assert len(model.predict(2 * inputs[80:])) == 40
    for factor in (255, 1 / 255):
        with pytest.raises(InputError, match="root mean square"):
            model.predict(factor * inputs[80:])


@needs_shared_data
def test_each_hospitals_own_file_is_predicted(tmp_path):
    files = {file.stem[10:]: file for file in (SHARED / "heart_disease").glob("processed.*.data")}
    model = model_for(tmp_path, files, label="num", columns=[*"abcdefghijklm", "num"])
    assert [len(model.predict(files[name])) for name in sorted(files)] == [303, 294, 123, 200]
