"""A member's new rows are read as the market read its data."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import alphatune
from alphatune import InputError, load_model
from alphatune.records.model_card import OwnerData, read_card
from alphatune.schema import Feature
from tests.markets import command, market
from tests.serving.graphs import table_schema, untrained


def visits(seed, rows=80):
    rng = np.random.default_rng(seed)
    age, pulse = rng.normal(50, 10, rows).round(), rng.normal(70, 9, rows).round()
    return pd.DataFrame(
        {
            "age": np.where(np.arange(rows) % 9, age, np.nan),
            "pulse": pulse,
            "y": age + rng.normal(0, 5, rows) > 50,
            "visit": [f"v{seed}-{row}" for row in range(rows)],
        }
    )


def in_german(frame):
    return frame.fillna({"age": 77.7}).rename(columns={"age": "Alter"})


NEW = visits(9, 30)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    own = {"data": in_german(visits(0)), "rename": {"Alter": "age"}, "missing": [77.7], "bid": "10"}
    keys = {"task.label": "y", "rounds": 2, "appraisal.folds": 2, "personal.trees": False}
    return alphatune.run(market(keys, {"a": own, "b": visits(1)}), tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("which", ["personal", "solo", "delivered", "fedavg"])
def test_a_members_names_and_codes_apply_to_every_model_that_it_asks_for(which, result):
    expected = result.predict(NEW, which, member="a")
    assert result.predict(in_german(NEW), which, member="a").equals(expected)
    assert load_model(result.directory, which, member="a").predict(in_german(NEW)).equals(expected)


def test_they_travel_with_its_own_model_and_with_no_other(result, tmp_path):
    alone = shutil.copy(result.directory / "members/a/personal.safetensors", tmp_path)
    assert load_model(alone).predict(in_german(NEW)).equals(result.predict(NEW, member="a"))
    for name in ("model.safetensors", "members/b/personal.safetensors"):
        assert read_card(result.directory / name).owner_data == OwnerData()
    with pytest.raises(InputError, match="no column 'age'"):
        result.predict(in_german(NEW), member="b")


def test_anyone_can_give_names_and_codes(result, tmp_path, capsys):
    NEW.to_csv(plain := tmp_path / "plain.csv", index=False)
    in_german(NEW).to_csv(german := tmp_path / "german.csv", index=False)
    given = command(capsys, "predict", result.directory, german, "--rename", "Alter=age", "--missing", "77.7")
    assert given == command(capsys, "predict", result.directory, plain) and given[0] == 0
    assert result.predict(german, rename={"Alter": "age"}, missing=[77.7]).equals(result.predict(plain))
    by_column = result.predict(german, rename={"Alter": "age"}, missing={"Alter": 77.7})
    assert by_column.equals(result.predict(plain))
    with pytest.raises(InputError, match="missing: the model reads no column 'Altr'"):
        result.predict(plain, missing={"Altr": 77.7})
    assert "Alter=age" in command(capsys, "predict", result.directory, german, "--rename", "Alter")[2]


def test_rows_come_from_a_database_as_from_a_file(tmp_path, capsys):
    pytest.importorskip("sqlalchemy", reason="databases need their extra")
    model = untrained(tmp_path, table_schema(Feature(name="age", kind="number", mean=50, scale=9), id="id"))
    rows, query = NEW.assign(id=[f"{row:04}" for row in NEW.index]), "SELECT id, age FROM visits"
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    with closing(sqlite3.connect(database := tmp_path / "ward.sqlite")) as connection:
        rows.to_sql("visits", connection)
    expected = command(capsys, "predict", model.path, file)
    for source in (database, f"sqlite:///{database}"):
        assert command(capsys, "predict", model.path, source, "--query", query) == expected
        assert model.predict(source, query=query)["id"].tolist() == rows["id"].tolist()


def test_under_privacy_only_the_member_that_never_filled_a_column_may_leave_it_empty(tmp_path):
    task = {
        "label": "y",
        "id": "visit",
        "classes": {"no": False, "yes": True},
        "ranges": {"age": [0, 99], "pulse": [30, 200]},
    }
    members = {"a": visits(0).assign(pulse=np.nan), "b": visits(1)}
    keys = {
        "rounds": 1,
        "rules": {"reserve": "1"},
        "privacy": {"epsilon": 2},
        "personal": {"enabled": False},
        "appraisal": {"folds": 1, "rounds": 1},
    }
    preview = alphatune.appraise(alphatune.Market(members=members, task=task, **keys), tmp_path)
    assert preview.predict(NEW.assign(pulse=np.nan), "solo", member="a")["visit"].equals(NEW["visit"])
    with pytest.raises(InputError, match="'pulse' is empty"):
        preview.predict(NEW.assign(pulse=np.nan), "solo", member="b")
